"""res/stored has a file of each thing that users keep. Every release must open them, and none is ever written anew.

The models come from res/rnn/keras3_given_state.tflite, and recorded.npz has its recorded outputs.
"""

import pickle
from pathlib import Path

import numpy as np
import pytest

import circleopt
from circleopt.testing import run_case
from helpers.deployed import assert_close, counts, recorded

STORED = Path(__file__).resolve().parents[2] / "res" / "stored"
SAMPLES, OUTPUTS = recorded(STORED / "recorded.npz")


def constants(model):
    return [tensor.numpy() for subgraph in model.subgraphs for tensor in subgraph.tensors if tensor.is_constant]


@pytest.mark.parametrize(
    ("name", "read", "tolerance"),
    [
        ("fused.circle", circleopt.load, 1e-5),
        ("fused.recipe", circleopt.chef, 1e-5),
        ("lowered.tflite", circleopt.load, 1e-5),
        ("int8.tflite", circleopt.load, 0.02),
    ],
)
def test_a_model_computes_what_was_recorded(name, read, tolerance):
    model = read(STORED / name)
    interpreter = circleopt.Interpreter(model)
    assert_close([interpreter.run(sample) for sample in SAMPLES], OUTPUTS, tolerance)
    assert list(model.signatures[0].inputs) == ["h", "x"]


def test_a_reversed_recipe_builds_the_whole_model():
    assert circleopt.chef(STORED / "fused.recipe").to_bytes() == circleopt.load(STORED / "fused.circle").to_bytes()


def test_a_seed_gives_the_same_weights():
    built, stored = circleopt.chef(STORED / "case/test.recipe", seed=7), circleopt.load(STORED / "seed_7.tflite")
    for got, want in zip(constants(built), constants(stored), strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-6)


def test_profile_data_is_taken_up_again():
    model = circleopt.load(STORED / "fused.circle")
    result = circleopt.optimize(model, ["generate_profile_data"])
    assert not result.report.changed
    for name in ("ONE_source_table", "ONE_op_table"):
        assert result.model.metadata[name] == model.metadata[name]


def test_the_reducers_samples_are_read():
    samples = circleopt.load_samples(STORED / "case/test.npz", circleopt.load(STORED / "fused.circle"))
    assert_close(samples, SAMPLES, 0)


def test_a_pickled_result_opens_whole():
    result = pickle.loads((STORED / "result.pickle").read_bytes())
    assert isinstance(result, circleopt.Result) and counts(result.model)["GRU"] == 1
    comparison = result.report.comparison
    assert comparison.ok and comparison.to_dict()["samples"] == 5 and "the models agree" in str(comparison)
    assert "fuse_gru" in str(result.report) and "largest difference" in result.report.verdict()


def test_a_case_passes():
    run_case(STORED / "case")


def test_a_configuration_file_is_read(cli, tmp_path):
    done = cli("optimize", "--config", STORED / "onecc.cfg", STORED / "seed_7.tflite", tmp_path / "out.circle")
    assert done.status == 0 and "largest difference" in done.out
    assert counts(circleopt.load(tmp_path / "out.circle"))["GRU"] == 1
