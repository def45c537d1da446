"""Runtimes other than our interpreter: they get the written bytes, and their crashes and hangs are findings."""

import json
import os
import shlex
import sys

import numpy as np
import pytest

import circleopt
from circleopt import Error, VerificationError, compare, optimize, register_rule
from circleopt._run.runtimes import RUNTIMES, find_runtime
from circleopt._support.worker import Worker
from circleopt.pattern import op
from helpers import RES, ROOT, fake_runtimes
from helpers.capped import SANITIZED, capped
from helpers.deployed import assert_close, recorded
from helpers.small_models import chain, make

EXAMPLE = ROOT / "examples/runner/run_model.py"


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(sys.path))
    chain().save("in.tflite")


def command(*words):
    return "command:" + shlex.join([sys.executable, *map(str, words)])


def installed(name):
    if reason := RUNTIMES[name].missing():
        pytest.skip(reason)
    return name


@pytest.mark.parametrize("name", [*RUNTIMES, command(EXAMPLE)], ids=lambda name: name.partition(":")[0])
def test_each_runtime_computes_the_recorded_values_and_keeps_state(name):
    path = RES / "rnn/keras3_stateful.tflite"
    samples, outputs = recorded(path)
    model = optimize(circleopt.load(path), level=1, target="tflite-micro").model
    with find_runtime(installed(name) if name in RUNTIMES else name).start(model) as runner:
        assert_close([*runner.run_each(samples[:2]), runner.run(samples[2])], outputs)
        runner.reset()
        assert_close([runner.run(samples[0])], outputs[:1])


@pytest.mark.parametrize(
    ("target", "needed", "title"),
    [
        ("tflite", "litert", "LiteRT and LiteRT with XNNPACK"),
        ("tflite-micro", "tflite-micro", "TFLite Micro"),
        ("onert-micro", "circleopt", "circleopt's interpreter"),
    ],
)
def test_verify_says_which_runtime_it_used(cli, target, needed, title):
    installed(needed)
    done = cli(
        "optimize", "--verify", "--target", target, "in.tflite", f"out.{circleopt._core.format_of_target(target)}"
    )
    assert (done.status, done.err) == (0, "") and f"verified   on {title}:" in done.out


def test_verify_says_when_the_targets_runtime_is_missing(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "tflite_micro", None)
    words = ["optimize", "--verify", "--target", "tflite-micro", "in.tflite", "out.tflite"]
    done = cli(*words)
    assert done.status == 0 and "pip install tflite-micro" in done.err and "on circleopt's interpreter" in done.out
    assert cli(*words, "--runtime", "tflite-micro").status == 2


def test_the_runtime_is_given_the_bytes_that_are_written(cli):
    keep = (
        "import runpy, shutil, sys; shutil.copy(sys.argv[2], 'seen'); runpy.run_path(sys.argv.pop(1), {}, '__main__')"
    )
    runtime = command("-c", keep, EXAMPLE)
    assert cli("optimize", "-O1", "--verify", "--runtime", runtime, "in.tflite", "out.circle").status == 0
    with open("seen", "rb") as seen, open("out.circle", "rb") as written:
        assert seen.read() == written.read()
    foreign = RES / "rnn/keras3_last.tflite"  # saving it again would give other bytes
    assert cli("compare", foreign, foreign, "--runtime", f"circleopt,{runtime}").status == 0
    with open("seen", "rb") as seen:
        assert seen.read() == foreign.read_bytes() != circleopt.load(foreign).to_bytes()


@pytest.mark.parametrize(
    ("fake", "message"),
    [
        (fake_runtimes.crashing, "TFLite Micro dies of signal 11"),
        (fake_runtimes.hanging, "TFLite Micro does not end within 0.5 s"),
        (fake_runtimes.always_five, "right in our interpreter"),
    ],
)
def test_a_fault_of_the_runtime_is_a_finding(cli, monkeypatch, fake, message):
    fake_runtimes.install(monkeypatch, "tflite-micro", fake)
    patience = ["--timeout", "0.5"] if fake is fake_runtimes.hanging else []
    done = cli("optimize", "--verify", "--target", "tflite-micro", *patience, "in.tflite", "out.tflite")
    assert done.status == 1 and "verification failed on TFLite Micro" in done.err and message in done.err
    assert not os.path.exists("out.tflite")


def test_only_what_the_last_request_printed_is_quoted():
    worker = Worker()
    worker.host(os.write, 2, b"long ago")
    worker.host(os.write, 2, b"now")
    assert worker.printed() == "; it printed 'now'"
    worker.close()


def test_a_pass_that_is_wrong_only_on_the_runtime_is_named(monkeypatch, own_passes):
    @register_rule(op("NEG", op("NEG", "x")))
    def drop_negations(match, b):
        return match["x"]

    fake_runtimes.install(monkeypatch, "litert", fake_runtimes.wrong_without_neg)
    model = make(lambda b, x: b.op("TANH", b.op("NEG", b.op("NEG", x))), x=[4])
    with pytest.raises(VerificationError, match=r"on LiteRT: .*the pass at fault is drop_negations"):
        optimize(model, [drop_negations], target="tflite", verify=True, runtime="litert")


def test_what_litert_also_computes_for_the_original_is_a_warning(monkeypatch):
    for name in ("litert", "litert-xnnpack"):
        fake_runtimes.install(monkeypatch, name, fake_runtimes.always_five)
    report = optimize(chain(), target="tflite", verify=True).report
    assert "the same values for the result as for the original" in report.warnings[0].message
    assert "on circleopt's interpreter" in report.verdict()


def test_flex_operators_that_stay_are_verified_in_the_interpreter():
    installed("litert")
    model = circleopt.load(RES / "rnn/keras3_any_batch.tflite")
    assert any("Flex" in operator.code for operator in model.operators)
    report = optimize(model, target="tflite", verify=True).report
    assert report.comparison.ok


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("import sys; print('no board', file=sys.stderr); sys.exit(3)", "exits with status 3; it printed 'no board'"),
        ("pass", "did not write output_0_0.bin"),
        ("import sys; open(sys.argv[2] + '/output_0_0.bin', 'wb').write(b'12345')", "5 bytes to output_0_0.bin"),
        ("import time; time.sleep(600)", "does not end within"),
    ],
)
def test_a_command_that_fails(code, message):
    timeout = 0.2 if "sleep" in code else None
    comparison = compare(chain(), chain(), count=1, runtime=("circleopt", command("-c", code)), timeout=timeout)
    assert not comparison.ok and message in comparison.summary()


def test_the_files_of_the_exchange_keep_their_format():
    code = "import shutil, sys; shutil.copytree(sys.argv[1], 'kept')"
    model = circleopt.load(RES / "stored/lowered.tflite")
    samples, _ = recorded(RES / "stored/recorded.npz")
    compare(model, model, samples, runtime=("circleopt", command("-c", code, "{folder}")))
    with open("kept/manifest.json") as manifest:
        assert json.load(manifest) == json.loads((RES / "stored/exchange_manifest_v1.json").read_text())
    assert np.fromfile("kept/input_2_1.bin", "<f4").tolist() == samples[2][1].ravel().tolist()


def test_a_command_that_does_not_exist_is_bad_usage():
    with pytest.raises(Error, match="no such program"):
        compare(chain(), chain(), runtime="command:./nowhere")


def test_a_runtime_out_of_memory_blames_no_pass(cli, monkeypatch):
    fake_runtimes.install(monkeypatch, "litert", fake_runtimes.short_of_memory)
    done = cli("optimize", "--verify", "--runtime", "litert", "in.tflite", "out.tflite")
    assert (done.status, done.err) == (2, "error: out of memory\n")


@pytest.mark.skipif(SANITIZED, reason="not applicable: the sanitizer allows no cap on memory")
def test_the_interpreter_out_of_memory_is_no_failed_comparison(tmp_path):
    def tiled(times):
        return make(lambda b, x: b.op("REDUCE_MAX", b.op("TILE", x, np.int32([times])), [0]), x=[1 << 10])

    tiled(1).save("small.circle")
    tiled(500_000).save("large.circle")
    done = capped("sys.exit(main(['compare', 'small.circle', 'large.circle']))", tmp_path)
    assert (done.returncode, done.stderr) == (2, "error: out of memory\n")
