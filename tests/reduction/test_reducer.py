"""The reducer, in Python and as a command."""

import json
import os
import shlex
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import circleopt
from circleopt import Error, Interpreter, TensorSpec, reduce
from circleopt._run.litert import LiteRT
from circleopt.reduction import CommandFails, DiffersFromLiteRT, PassesChangeValues, recording
from circleopt.reduction.verdicts import against_litert
from helpers.small_models import endless_loop, floats, make, named, two_signatures

SAMPLES = [floats(1, 2), floats(3, 4), floats(5, 60)]

both_modes = pytest.mark.parametrize("mode", ["bisect", "linear"])


def codes(model):
    return [op.code for op in model.operators]


def has(*wanted):
    return lambda model, _: set(wanted) <= set(codes(model))


def exceeds(code, bound):
    """An operator of that kind computes a large value."""

    def fails(model, sample):
        seen = []
        Interpreter(model).trace(sample, lambda t, value: seen.append(t.producer.code == code and value.max() > bound))
        return any(seen)

    return fails


def branches():
    """tanh(-((x + 1) * |x - 10|)), and beside it sin(x)."""

    def layers(b, x):
        left, right = named(b.op("ADD", x, 1.0), "left"), named(b.op("ABS", b.op("SUB", x, 10.0)), "right")
        return [b.op("TANH", b.op("NEG", b.op("MUL", left, right))), b.op("SIN", x)]

    return make(layers, x=[2])


def chain(*operators):
    def layers(b, x):
        for code in operators:
            x = b.op(code, x)
        return x

    return make(layers, x=[2])


def loop(body_of):
    """Three times, v = body_of(v)."""
    model = circleopt.Model()
    condition, body = model.add_subgraph("condition"), model.add_subgraph("body")
    b = condition.builder()
    condition.outputs = [b.op("LESS", b.input("i", [], "int32"), 3)]
    b.input("v", [2])
    b = body.builder()
    body.outputs = [b.op("ADD", b.input("i", [], "int32"), 1), body_of(b, b.input("v", [2]))]
    b = model.main.builder()
    state = [b.constant(0), b.op("ABS", b.input("x", [2]))]
    model.main.outputs = [b.op("NEG", b.op_n("WHILE", *state, outputs=state, callees=[condition, body])[1])]
    return model


@both_modes
@pytest.mark.parametrize("room", [2**20, 0], ids=["kept", "run_again"])
def test_cut_branches_become_inputs_with_each_samples_own_values(mode, room, monkeypatch):
    """The fault shows on the last sample alone, and needs that sample's values of both branches."""
    monkeypatch.setattr(recording, "_MAXIMUM_BYTES_KEPT", room)
    model = branches()
    before = model.to_bytes()
    result = reduce(model, (sample for sample in SAMPLES), exceeds("MUL", 3000), mode=mode)
    assert codes(result.model) == ["MUL"] and result.failing == 2 and not result.interrupted
    assert [tensor.name for tensor in result.model.main.tensors if tensor.is_input] == ["left", "right"]
    assert not any(tensor.is_constant for tensor in result.model.main.tensors)
    np.testing.assert_array_equal(result.samples, [[x + 1, abs(x - 10)] for x in SAMPLES])
    assert model.to_bytes() == before


@both_modes
def test_every_candidate_is_valid_and_gets_true_values(mode):
    model = branches()
    truth = [{"x": x, **Interpreter(model).tensors(x)} for x in SAMPLES]

    def fails(candidate, sample):
        candidate = circleopt.load(candidate.to_bytes())
        values = zip(candidate.inputs + candidate.outputs, sample + Interpreter(candidate).run(sample), strict=True)
        matches = [[np.array_equal(value, known[tensor.name]) for known in truth] for tensor, value in values]
        assert np.all(matches, axis=0).any()
        sample[0][:] = np.nan  # a check may spoil what it is given
        return has("SUB", "TANH")(candidate, sample)

    assert codes(reduce(model, SAMPLES, fails, mode=mode).model) == ["SUB", "TANH"]


def test_a_model_that_does_not_fail_is_an_error():
    with pytest.raises(Error, match="does not fail to begin with, on any of the 3 samples"):
        reduce(branches(), SAMPLES, has("EXP"))
    with pytest.raises(Error, match="there are no samples"):
        reduce(branches(), iter([]), has("MUL"))


def test_bisection_takes_few_checks():
    model = chain(*["NEG"] * 150, "SIN", *["NEG"] * 105)
    bisected, linear = (reduce(model, SAMPLES[:1], has("SIN"), mode=mode) for mode in ("bisect", "linear"))
    assert codes(bisected.model) == codes(linear.model) == ["SIN"]
    assert bisected.checks <= 18 and linear.checks > 100


@both_modes
def test_a_fault_that_comes_and_goes_along_the_chain(mode):
    def last_is_negative(model, sample):
        return Interpreter(model).run(sample)[0].max() < 0

    result = reduce(chain("ABS", "NEG", *["ABS"] * 9, "NEG"), SAMPLES, last_is_negative, mode=mode)
    assert codes(result.model) == ["NEG"]


def test_a_path_between_two_operators_is_shortened():
    def is_connected(model, sample):
        return has("SIN", "EXP")(model, sample) and len(model.inputs) == 1

    assert codes(reduce(chain("ABS", "SIN", "NEG", "COS", "EXP", "NEG"), SAMPLES, is_connected).model) == ["SIN", "EXP"]


def test_unknown_dimensions_keep_each_samples_size():
    model = make(lambda b, x: b.op("NEG", b.op("EXP", b.op("ABS", x))), x=[None, 2])
    result = reduce(model, [{"x": -np.ones((rows, 2))} for rows in (1, 3)], has("EXP"))
    assert result.model.inputs[0].shape == (-1, 2) and [x.sum() for (x,) in result.samples] == [2, 6]


@both_modes
def test_it_goes_into_a_loop_to_the_last_iteration_of_the_last_sample(mode):
    model = loop(lambda b, v: b.op("ABS", b.op("MUL", b.op("NEG", v), 2.0)))
    result = reduce(model, [-x for x in SAMPLES], exceeds("ABS", 400), mode=mode)
    assert codes(result.model) == ["ABS"] and len(result.model.subgraphs) == 1 and result.failing == 2
    np.testing.assert_array_equal(result.samples, [[-8 * x] for x in SAMPLES])


def test_it_goes_into_the_branch_that_one_sample_takes():
    model = circleopt.Model()
    arms = [model.add_subgraph("then"), model.add_subgraph("else")]
    for arm, code in zip(arms, ["SQUARE", "SIN"], strict=True):
        arm.outputs = [arm.builder().op(code, arm.builder().op("NEG", arm.builder().input("v", [2])))]
    b = model.main.builder()
    x = b.input("x", [2])
    model.main.outputs = b.op_n("IF", b.op("GREATER", b.op("SUM", x, [0]), 10.0), x, outputs=[x], callees=arms)
    result = reduce(model, SAMPLES, exceeds("SQUARE", 100))
    assert codes(result.model) == ["SQUARE"]
    np.testing.assert_array_equal(result.samples, [[-SAMPLES[2]]])


def test_a_loop_that_the_fault_needs_is_thinned_and_still_ends():
    def fails(model, sample):
        Interpreter(model).run(sample)
        return has("WHILE", "SIN")(model, sample)

    model = loop(lambda b, v: b.op("COS", b.op("SIN", b.op("ADD", b.op("NEG", v), v))))
    assert sorted(codes(reduce(model, SAMPLES, fails).model)) == ["ADD", "LESS", "SIN", "WHILE"]


def test_no_edit_makes_a_loop_grow():
    """Without its SLICE, this loop would double its value each time."""

    def body(b, v):
        v.shape = (-1,)
        rest = b.op("SLICE", b.concat([v, v], 0), [0], b.op("SHAPE", v, out_type="INT32"))
        return b.op("SIN", b.op("SPLIT", 0, rest, num_splits=1))

    def fails(model, sample):
        assert all(value.size <= 4 for value in Interpreter(model).tensors(sample).values())
        return has("WHILE", "CONCATENATION")(model, sample)

    assert "SLICE" in codes(reduce(loop(body), SAMPLES, fails).model)


@pytest.mark.parametrize("name", ["keras3_batch_sequence", "tfkeras_stateful", "keras3_lstm"])
def test_converted_models(res, name):
    def fails(model, sample):
        LiteRT(model).run(sample)
        return exceeds("TANH", -1)(model, sample)

    result = reduce(circleopt.load(res / f"rnn/{name}.tflite"), res / f"rnn/{name}.npz", fails)
    assert codes(result.model) == ["TANH"] and len({x.tobytes() for (x,) in result.samples}) == 3


def test_a_model_that_the_interpreter_cannot_run():
    def layers(b, x):
        unknown = b.op("CUSTOM(Unknown)", b.op("NEG", x), like=TensorSpec("float32", [2]))
        return b.op("ABS", b.op("SIN", unknown))

    result = reduce(make(layers, x=[2]), SAMPLES, has("CUSTOM(Unknown)"))
    assert codes(result.model) == ["CUSTOM(Unknown)"]
    np.testing.assert_array_equal(result.samples, [[-x] for x in SAMPLES])
    with pytest.warns(UserWarning, match="made-up ones stand in"):
        assert codes(reduce(make(layers, x=[2]), SAMPLES, has("SIN")).model) == ["SIN"]


def test_another_signature():
    result = reduce(two_signatures(), [{"vector": [1, 2, 3]}], has("MUL"), signature="scale")
    assert Interpreter(result.model)(vector=[1, 2, 3])["scaled"].tolist() == [3, 6, 9]


def test_an_interruption_at_any_check_leaves_the_best_so_far():
    fails, sizes = exceeds("MUL", 3000), []
    for last in range(3, reduce(branches(), SAMPLES, fails).checks):
        answers = []

        def interrupting(model, sample, answers=answers, last=last):
            if len(answers) == last:
                raise KeyboardInterrupt
            answers.append((fails(model, sample), len(model.operators)))
            return answers[-1][0]

        with pytest.warns(UserWarning, match="interrupted"):
            result = reduce(branches(), SAMPLES, interrupting)
        assert result.interrupted and fails(result.model, result.samples[result.failing])
        sizes.append(len(result.model.operators))
        assert sizes[-1] == min(size for failed, size in answers if failed)
    assert sizes[0] > sizes[-1]


# The command line, and checks in other processes


@pytest.fixture
def files(tmp_path):
    """IN, OUT and the flag for the samples."""
    branches().save(tmp_path / "in.tflite")
    np.save(tmp_path / "samples.npy", np.stack(SAMPLES))
    return tmp_path / "in.tflite", tmp_path / "out.tflite", "--samples", tmp_path / "samples.npy"


def python(source, *words):
    return shlex.join([sys.executable, "-c", f"import os, sys, time\n{source}", *map(str, words)])


def written(output):
    model = circleopt.load(output)
    assert circleopt.chef(output.with_suffix(".recipe")).to_bytes() == model.to_bytes()
    return model, circleopt.load_samples(output.with_suffix(".samples.npz"), model)


def test_a_command_as_the_check(cli, files):
    source = """import circleopt
model = circleopt.load(sys.argv[1])
(sample,) = circleopt.load_samples(sys.argv[2], model)
values = circleopt.Interpreter(model).tensors(sample)
sys.exit(any(value.max() > 3000 for name, value in values.items() if name.startswith("mul")))"""
    done = cli("reduce", *files, "--check", python(source), "--json")
    assert done.status == 0 and json.loads(done.out)["fault"] == "the command exits with status 1"
    model, samples = written(files[1])
    assert codes(model) == ["MUL"]
    np.testing.assert_array_equal(samples, [[x + 1, abs(x - 10)] for x in SAMPLES])


def test_the_command_meets_no_shell(cli, files, tmp_path):
    witness = tmp_path / "witness"
    command = f"{python('print(sys.argv[1:])')} --model={{model}} $HOME ; touch {witness}"
    done = cli("reduce", *files, "--check", command, "--fail-text", ".tflite', '$HOME', ';', 'touch'")
    assert done.status == 0 and len(written(files[1])[0].operators) == 1 and not witness.exists()


def test_a_check_holds_to_the_first_kind_of_fault():
    """Without the tensor `left` the command fails in another way, which is not the fault."""
    check = CommandFails(python("os._exit(3) if b'left' in open(sys.argv[1], 'rb').read() else os._exit(4)"))
    result = reduce(branches(), SAMPLES[:1], check)
    assert check.fault == "the command exits with status 3"
    assert len(result.model.operators) == 1 and "left" in [tensor.name for tensor in result.model.main.tensors]


def test_a_command_that_hangs_is_stopped():
    check = CommandFails(python("time.sleep(600)"), timeout=0.2)
    assert check(branches(), SAMPLES[:1]) and check.fault == "the command does not end within 0.2 s"


PLUGIN = """
import os, circleopt
from circleopt import pattern

@circleopt.register_rule(pattern.op("ABS", "x"))
def careless(match, b):
    "Takes every number to be positive."
    return {}
"""


@pytest.mark.parametrize(
    ("rewrite", "fault"),
    [("b.identity(match['x'])", "the passes change the values"), ("os._exit(7)", "the run exits with status 7")],
)
def test_passes_as_the_check(cli, files, tmp_path, own_passes, rewrite, fault):
    (tmp_path / "plugin.py").write_text(PLUGIN.format(rewrite))
    chain("NEG", "ABS", "SIN").save(files[0])
    done = cli("reduce", *files, "--plugin", tmp_path / "plugin.py", "--careless")
    assert done.status == 0 and done.out.startswith(fault)
    model, samples = written(files[1])
    assert codes(model) == ["ABS"]
    np.testing.assert_array_equal(samples, [[-x] for x in SAMPLES])


def test_litert_as_the_check(cli, files):
    """With no tolerance, the two differ in the last bits of a long sum, and in nothing that is exact."""
    weights = np.random.default_rng(0).standard_normal((64, 500))

    def layers(b, x):
        return b.op("NEG", b.op("FULLY_CONNECTED", b.op("ABS", x), weights, None))

    make(layers, x=[1, 500]).save(files[0])
    done = cli("reduce", *files[:2], "--litert", "--tolerance", 0)
    assert done.status == 0 and done.out.startswith("the values differ from LiteRT's")
    assert codes(written(files[1])[0]) == ["FULLY_CONNECTED"]


def test_an_empty_output_is_no_refusal_by_litert():
    model = make(lambda b, x, size: b.op("SLICE", x, [0], size), x=[2], size=([1], "int32"))
    assert against_litert(model, [SAMPLES[0], np.zeros(1, np.int32)], None) is None


def test_a_run_that_hangs_is_a_fault_and_nan_on_both_sides_is_none():
    circleopt.limits.loop_iterations = 2**60
    with DiffersFromLiteRT(timeout=0.3) as check:
        assert check(endless_loop(), [np.float32(1)]) and check.fault == "the run does not end within 0.3 s"
    with PassesChangeValues(level=1) as check:
        assert not check(chain("NEG", "LOG"), SAMPLES[:1])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--litert"], "does not fail to begin with"),
        (["--check", python("pass")], "does not fail to begin with"),
        ([], "name the fault with one of"),
        (["--litert", "-O1"], "name the fault with one of"),
        (["--check", "./no-such-program"], "cannot run './no-such-program'"),
        (["--check", "'open"], "no closing quotation"),
        (["--litert", "--timeout", "0"], "timeout must be above 0"),
        (["--target", "abacus"], "there is no target"),
    ],
)
def test_bad_usage_writes_nothing(cli, files, words, message):
    done = cli("reduce", *files, *words)
    assert done.status == 2 and message in done.err
    assert not list(files[1].parent.glob("out.*"))


def test_the_original_is_never_overwritten(cli, files):
    done = cli("reduce", files[0], files[0], "--check", python("sys.exit(1)"))
    assert done.status == 2 and "would be overwritten" in done.err


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_command_leaves_the_best_so_far(files, tmp_path, number):
    """The check fails twice, and then waits to be interrupted, which must not count as a third failure."""
    log = tmp_path / "log"
    source = "open(sys.argv[1], 'a').write('.')\ntime.sleep(600) if os.path.getsize(sys.argv[1]) > 2 else sys.exit(1)"
    words = [sys.executable, "-m", "circleopt", "reduce", *files, "--check", python(source, log)]
    with subprocess.Popen(
        words, start_new_session=True, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as process:
        while process.poll() is None and not (log.exists() and log.stat().st_size > 2):
            time.sleep(0.02)
        os.killpg(process.pid, number)  # as a terminal does
    assert process.returncode == 130
    model, samples = written(files[1])
    assert len(model.operators) == 3 and len(samples) == 3
