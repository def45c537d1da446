"""Recurrent models on each target, against LiteRT, TFLite Micro, NumPy and the recorded outputs."""

import json

import numpy as np
import pytest

import circleopt
from circleopt import Error, optimize
from helpers import RES
from helpers.deployed import RUNTIMES, assert_close, counts, on_litert, recorded
from helpers.oracle import const, draw, escaped, given, one_op

CORPUS = sorted((RES / "rnn").glob("*.tflite"))
MICROS = ["tflite-micro", "onert-micro"]


def load(name):
    return circleopt.load(RES / "rnn" / f"{name}.tflite")


def gru_in_numpy(x, w, bw, u, bu, h, sequence):
    h, states = h.reshape(x.shape[1], -1).astype("d"), []
    for row in x:
        a, c = (np.split(v @ m.T + (0 if b is None else b.ravel()), 3, 1) for v, m, b in ((row, w, bw), (h, u, bu)))
        z, r = (1 / (1 + np.exp(-a[k] - c[k])) for k in (0, 1))
        h = z * h + (1 - z) * np.tanh(a[2] + r * c[2])
        states.append(h)
    return (np.reshape(states, (len(x), *h.shape)) if sequence else h[None]).astype("float32")


def gru(steps, batch, sequence, units=4, unknown="", weights=const, bias=True):
    """The model, and for any sizes a sample with its answer. `unknown` holds T, B or both."""
    rng = np.random.default_rng(0)
    w, u = (draw(rng, (3 * units, n)) / np.float32(n) ** 0.5 for n in (3, units))
    bw, bu = (draw(rng, (3 * units,)), draw(rng, (1, 3 * units))) if bias else (None, None)
    t, b = -1 if "T" in unknown else steps, -1 if "B" in unknown else batch
    fixed = [None if array is None else weights(array) for array in (w, bw, u, bu)]
    x, h = draw(rng, (steps, batch, 3)), draw(rng, (1, batch, units))
    operands = [given(x, declared=[t, b, 3]), *fixed, given(h, declared=[1, b, units])]
    model, sample = one_op("GRU", operands, return_sequences=sequence)

    def case(steps=steps, batch=batch):
        x, h = draw(rng, (steps, batch, 3)), draw(rng, (1, batch, units))
        return [x, *sample[1:-1], h], [gru_in_numpy(x, w, bw, u, bu, h, sequence)]

    return model, case


def check(model, target, cases):
    samples, answers = zip(*cases, strict=True)
    assert_close(RUNTIMES[target](model, samples), answers)


@pytest.mark.parametrize("target", RUNTIMES)
@pytest.mark.parametrize("path", CORPUS, ids=lambda path: path.stem)
def test_converted_models_keep_their_recorded_outputs(path, target):
    facts = json.loads(path.with_suffix(".json").read_text())
    model, (samples, answers) = circleopt.load(path), recorded(path)
    passes = {"tflite": ["fuse_gru", "lower_tensor_list"], "onert-micro": ["fuse_gru"], "tflite-micro": []}[target]
    refusal = ""
    if target in MICROS and "any_" in path.stem:
        refusal = "unknown"
    elif target == "onert-micro" and "stateful" in path.stem:
        refusal = "VAR_HANDLE has no kernel"
    if refusal:
        with pytest.raises(Error, match=refusal):
            optimize(model, passes, target=target)
        return
    lowered = optimize(model, passes, target=target).model
    if target == "tflite-micro" or (facts["kind"] == "gru" and not facts["other_loops"] and "any_" not in path.stem):
        assert not counts(lowered)["WHILE"]
    assert_close(RUNTIMES[target](lowered, samples), answers, facts["tolerance"])


@pytest.mark.parametrize("target", RUNTIMES)
@pytest.mark.parametrize("path", sorted((RES / "gru-kernel").glob("*.circle")), ids=lambda path: path.stem)
def test_circle_files_give_what_onert_micro_gave(path, target):
    samples, answers = recorded(path)
    assert_close(RUNTIMES[target](optimize(circleopt.load(path), target=target).model, samples), answers)


@pytest.mark.parametrize("target", RUNTIMES)
@pytest.mark.parametrize("sequence", [False, True])
@pytest.mark.parametrize(("steps", "batch"), [(1, 1), (1, 3), (2, 1), (13, 1), (12, 7)])
@pytest.mark.parametrize("more", [{}, {"bias": False}, {"weights": given}], ids=["plain", "no_bias", "given_weights"])
def test_static_sizes(steps, batch, sequence, more, target):
    model, case = gru(steps, batch, sequence, **more)
    lowered = optimize(model, target=target).model
    assert not counts(lowered)["WHILE"]
    check(lowered, target, [case(), case()])


# onert-micro has no empty tensors, so it cannot give an empty sequence.
@pytest.mark.parametrize(("sequence", "target"), [(False, "tflite"), (True, "tflite"), (False, "onert-micro")])
def test_no_steps(sequence, target):
    model, case = gru(0, 2, sequence)
    check(optimize(model, target=target).model, target, [case()])


@pytest.mark.parametrize("kernels", ["BUILTIN", "BUILTIN_WITHOUT_DEFAULT_DELEGATES"])
@pytest.mark.parametrize("weights", [const, given])
@pytest.mark.parametrize("sequence", [False, True])
@pytest.mark.parametrize("unknown", ["", "T", "B", "TB"])
def test_loops_serve_any_size(unknown, sequence, weights, kernels):
    model, case = gru(11, 2, sequence, unknown=unknown, weights=weights)
    lowered = optimize(model, target="tflite", options={"unroll_limit": 0}).model
    assert counts(lowered)["WHILE"] == (3 if sequence and "T" in unknown else 1)
    sizes = [(11, 2), (1, 1), (32, 3), (33, 3), (70, 1), (0, 2), (11, 2)]
    cases = [case(t if "T" in unknown else 11, b if "B" in unknown else 2) for t, b in sizes]
    samples, answers = zip(*cases, strict=True)
    assert_close(on_litert(lowered, samples, kernels), answers)
    runner = circleopt.Interpreter(lowered)
    assert_close([runner.run(sample) for sample in samples], answers)


def test_no_step_carries_the_whole_sequence():
    lowered = optimize(gru(400, 1, True, units=130)[0], target="tflite").model
    (body,) = (graph for graph in lowered.subgraphs if any(op.code == "TANH" for op in graph.operators))
    assert max(np.prod(tensor.shape) for op in body.operators for tensor in op.outputs) <= 400 * 130 / 4


@pytest.mark.parametrize(
    ("sizes", "passes", "loops"),
    [
        ({"units": 16}, [], 0),
        ({"units": 256}, [], 1),
        ({"units": 256}, ["unroll_while"], 0),
        ({"units": 256, "unknown": "B"}, [], 1),
        ({"units": 256, "unknown": "B"}, ["unroll_while"], 0),
    ],
)
def test_the_form_is_chosen_by_size(sizes, passes, loops):
    model, case = gru(6, 2, False, **sizes)
    lowered = optimize(model, passes, target="tflite").model
    assert counts(lowered)["WHILE"] == loops
    assert counts(lowered)["FULLY_CONNECTED"] == 2 + 2 * (1 if loops else 6)
    check(lowered, "tflite", [case()])


def test_the_growth_limit_gives_a_reason():
    model, limit = gru(50, 1, True)[0], {"unroll_limit": 60}
    (event,) = optimize(model, ["unroll_while"], target="tflite", options=limit).report.declined_loops
    assert "--unroll_limit is 60" in event.message
    for target in MICROS:
        with pytest.raises(Error, match="--unroll_limit is 60"):
            optimize(model, target=target, options=limit)


@pytest.mark.parametrize("limit", [0, 20000])
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_shared_weights_are_stored_once_and_stay_narrow(dtype, limit):
    rng = np.random.default_rng(1)
    w, u = ((draw(rng, (192, 64)) / 8).astype(dtype) for _ in range(2))
    lines = [f'operand {{ name: "{name}" type: FLOAT32 shape {{ dim: [3, 1, 64] }} }}' for name in "xy"]
    lines += ['operand { name: "h" type: FLOAT32 shape { dim: [1, 64] } filler { tag: "constant" arg: "0" } }']
    for name, array in (("w", w), ("u", u)):
        stored = name if dtype == "float32" else f"{name}16"
        filler = f'filler {{ tag: "bytes" arg: "{escaped(array)}" }}'
        lines += [f'operand {{ name: "{stored}" type: {dtype.upper()} shape {{ dim: [192, 64] }} {filler} }}']
        lines += [f'operation {{ type: "Dequantize" input: "{stored}" output: "{name}" }}'] * (stored != name)
    lines += [f'operation {{ type: "GRU" input: ["{x}", "w", "", "u", "", "h"] output: "{x}_h" }}' for x in "xy"]
    model = circleopt.chef("\n".join([*lines, 'input: ["x", "y"] output: ["x_h", "y_h"]']))
    lowered = optimize(model, target="tflite", options={"unroll_limit": limit}).model
    assert len(lowered.to_bytes("tflite")) < w.nbytes + u.nbytes + 16_000
    sample = [draw(rng, (3, 1, 64)) for _ in range(2)]
    check(lowered, "tflite", [(sample, [gru_in_numpy(x, w, None, u, None, np.zeros(64), False) for x in sample])])


@pytest.mark.parametrize("target", [None, "circle"])
def test_circle_warns_of_what_ones_kernels_get_wrong(target):
    for sizes, cause in (((3, 1, True), "sequence"), ((3, 2, False), "batch of 2")):
        (warning,) = optimize(gru(*sizes)[0], target=target).report.warnings
        assert cause in warning.message and "--target onert-micro" in warning.message
    assert not optimize(gru(3, 1, False)[0], target=target).report.warnings


@pytest.mark.parametrize("target", [None, "circle", *RUNTIMES])
@pytest.mark.parametrize("name", ["keras3_batch_sequence", "tfkeras_batch", "keras3_stacked", "torch_sequence"])
def test_o1_is_safe_and_settled(name, target):
    samples, answers = recorded(RES / "rnn" / f"{name}.tflite")
    dialect = "tflite" if "tflite" in str(target) else "circle"
    first = optimize(load(name), level=1, target=target)
    assert not [event for event in first.report.warnings if event.pass_name != "memory"]
    once = first.model.to_bytes(dialect)
    assert optimize(circleopt.load(once), level=1, target=target).model.to_bytes(dialect) == once
    if target in RUNTIMES:
        assert_close(RUNTIMES[target](first.model, samples), answers)
    else:
        grus = [op for op in circleopt.load(once).operators if op.code == "GRU"]
        assert grus and all(op.inputs[0].shape[1] == 1 and not op.options["return_sequences"] for op in grus)
        assert_close(on_litert(first.model, samples), answers)


def test_o1_is_settled_after_unrolling_for_onert_micro():
    once = optimize(load("keras3_masked"), level=1, target="onert-micro").model.to_bytes("circle")
    assert optimize(circleopt.load(once), level=1, target="onert-micro").model.to_bytes("circle") == once
    samples, answers = recorded(RES / "rnn/keras3_masked.tflite")
    assert_close(RUNTIMES["onert-micro"](circleopt.load(once), samples), answers)


def test_naming_fuse_gru_keeps_the_general_form():
    assert counts(optimize(load("keras3_batch_sequence"), ["fuse_gru"], level=1).model)["GRU"] == 1


@pytest.mark.parametrize("sizes", [(9, 1, True), (5, 3, True), (1, 3, True), (5, 8, False)])
def test_a_chain_is_lowered_as_one_gru(sizes):
    model, case = gru(*sizes)
    chained = circleopt.load(optimize(model, level=1).model.to_bytes("circle"))
    assert counts(chained)["GRU"] > 1
    lowered = circleopt.load(chained.to_bytes("tflite"))
    assert counts(lowered)["FULLY_CONNECTED"] == 2 + 2 * sizes[0]
    check(lowered, "tflite", [case()])


@pytest.mark.parametrize("target", MICROS)
def test_unknown_dimensions_are_named_with_their_flag(target):
    with pytest.raises(Error, match=r"dimension 0 unknown \(--dynamic_batch_to_single_batch or --input_shape"):
        optimize(load("keras3_any_batch"), target=target)
    with pytest.raises(Error, match=r"dimension 1 unknown \(--input_shape \S+=1,N,"):
        optimize(load("keras3_any_length"), target=target)


@pytest.mark.parametrize("target", MICROS)
@pytest.mark.parametrize("path", [path for path in CORPUS if "any_" in path.stem], ids=lambda path: path.stem)
def test_the_named_flag_fixes_them(path, target):
    model, (samples, answers) = circleopt.load(path), recorded(path)
    shape = {model.main.inputs[0].name: samples[-1][0].shape}
    lowered = optimize(model, target=target, options={"input_shape": shape}).model
    assert_close(RUNTIMES[target](lowered, samples[-1:]), answers[-1:])


def test_the_target_alone_removes_tensor_lists():
    result = optimize(load("keras3_any_batch"), target="tflite")
    assert not result.report.warnings
    samples, answers = recorded(RES / "rnn/keras3_any_batch.tflite")
    assert_close(on_litert(result.model, samples), answers)


def test_tflite_micro_warns_of_a_second_signature():
    graph = (
        'operand { name: "x" shape { dim: 2 } } operation { type: "Abs" input: "x" output: "y" } input: "x" output: "y"'
    )
    model = circleopt.chef(f'{graph} graph {{ {graph} }} signature_def {{ signature_key: "other" subgraph_index: 1 }}')
    assert "subgraph 0 alone" in optimize(model, target="tflite-micro").report.warnings[0].message


@pytest.mark.parametrize(("kind", "operands"), [("Sum", '["x", "axis"]'), ("AddN", '["x", "x"]')])
def test_a_signature_that_crashes_tflite_micro_is_refused_or_removed(kind, operands):
    graph = f"""
        operand {{ name: "x" shape {{ dim: [2, 3] }} }}
        operand {{ name: "axis" type: INT32 shape {{ dim: 1 }} filler {{ tag: "explicit" arg: 0 }} }}
        operation {{ type: "{kind}" input: {operands} output: "y" }} input: "x" output: "y"
    """
    model = circleopt.chef(f'{graph} graph {{ {graph} }} signature_def {{ signature_key: "other" subgraph_index: 1 }}')
    with pytest.raises(circleopt.Error, match=r"of another signature \(--remove_other_signatures"):
        optimize(model, target="tflite-micro")
    assert "--remove_other_signatures" in circleopt.inspect(model)["targets"]["tflite-micro"]["flags"]
    for target in ("tflite-micro", "tflite"):
        alone = optimize(model, ["remove_other_signatures"], target=target, verify=True).model
        assert (len(alone.subgraphs), alone.signatures) == (1, [])


def test_onert_micro_unrolls_a_loop_whose_body_it_cannot_run():
    path = RES / "rnn/flax_bidirectional.tflite"
    lowered, (samples, answers) = optimize(circleopt.load(path), target="onert-micro").model, recorded(path)
    assert not counts(lowered)["WHILE"]
    assert_close(RUNTIMES["onert-micro"](lowered, samples), answers)
