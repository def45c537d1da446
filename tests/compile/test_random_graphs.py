"""Seeded random graphs: their generated C, under the address sanitizer, against the interpreter.

CIRCLEOPT_RANDOM_GRAPHS=200 tries more of them than the few that every run does.
"""

import os

import numpy as np
import pytest

import circleopt
from helpers.causal import Network, random_ending, random_layer
from helpers.compiled import assert_calls_agree, interpret, run_compiled

SEEDS = range(int(os.environ.get("CIRCLEOPT_RANDOM_GRAPHS", 3)))


def random_operator(net, x, earlier):
    """Gives the planner choices: views, operators that may work in place, and tensors that are needed twice."""
    (batch, frames, channels), pick = x.shape, net.pick
    alike = [tensor for tensor in earlier if tensor.shape[:2] == x.shape[:2]]
    match pick("unary", "binary", "broadcast", "own row", "join", "split", "reverse", "transpose", "backward", "dense"):
        case "unary":
            return net.op(pick("TANH", "LOGISTIC", "RELU", "ABS", "SOFTMAX"), x)
        case "binary":
            return net.op(pick("ADD", "SUB", "MUL"), pick(*(y for y in alike if y.shape == x.shape)), x)
        case "broadcast":
            return net.op(pick("ADD", "MUL"), x, net.weights(pick(1, batch), pick(1, frames), pick(1, channels)))
        case "own row":
            row = pick(0, frames - 1)
            return net.op("SUB", x, net.crop(x, row, row + 1))
        case "join":
            other = pick(*alike)
            return net.op("CONCATENATION", x, other, axis=pick(1, 2) if other.shape == x.shape and frames < 40 else 2)
        case "split" if channels % 2 == 0:
            return net.op("MUL", *net.op("SPLIT", 2, x, num_splits=2))
        case "reverse":
            return net.op("REVERSE_V2", x, [pick(0, 1, 1, 2)])
        case "transpose" if channels >= 2:
            return net.op("TRANSPOSE", x, pick([0, 2, 1], [0, 2, 1], [2, 1, 0]))
        case "backward":
            return net.recurrent(x, pick("RNN", "GRU", "LSTM"), pick(None, "repeat", "zero"), backward=True)[0]
    return net.dense(x, pick(2, 4, 5, 9))


def random_graph(seed, length):
    rng = np.random.default_rng(seed)
    net = Network(int(rng.integers(12, 30)), batch=int(rng.choice([1, 1, 2])), seed=seed)
    tensors, ends = [net.x], []
    for _ in range(length):
        x = tensors[-1]
        if rng.random() < 0.15:
            ends.append(x)
            x = net.pick(*tensors)
        tensors.append(random_layer(net, x) if rng.random() < 0.4 else random_operator(net, x, tensors))
    return net.build(*(random_ending(net, x) for x in [*ends, tensors[-1]]))


def normal_samples(model, count):
    rng = np.random.default_rng(0)
    return [[rng.normal(size=model.inputs[0].shape).astype(np.float32)] for _ in range(count)]


@pytest.mark.parametrize("seed", SEEDS)
def test_float(seed, tmp_path):
    model = random_graph(seed, length=[30, 8][seed % 2])
    samples = normal_samples(model, 2)
    assert_calls_agree(run_compiled(circleopt.compile(model, tmp_path), samples), interpret(model, samples), 1e-4)


@pytest.mark.parametrize("seed", SEEDS)
def test_integers_are_the_interpreters_bits(seed, tmp_path):
    numbers = ["int8", "int16"][seed % 2]
    model = random_graph(1000 + seed, length=14)
    types = {"activations": numbers, "input_type": numbers, "output_type": numbers}
    compiled = circleopt.compile(model, tmp_path, samples=normal_samples(model, 4), **types)
    samples = circleopt.generate_samples(compiled.model, 2)
    assert_calls_agree(run_compiled(compiled, samples), interpret(compiled.model, samples))
