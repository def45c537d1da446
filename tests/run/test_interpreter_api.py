"""How the interpreter is called: arrays in and out, threads, signatures, limits and Ctrl-C."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import circleopt
from circleopt import Error, Interpreter
from helpers.small_models import chain, difference, endless_loop, floats, make, two_signatures

P, Q = floats([5, 7]), floats([1, 2])


@pytest.mark.parametrize(
    "inputs",
    [
        [P, Q],
        (P, Q),
        {"q": Q, "p": P},
        [P.astype("f8"), Q.astype(">f4")],
        [[[5, 7]], floats([1, 9, 2])[:, ::2]],
        [np.frombuffer(b"x" + P.tobytes(), "f4", offset=1).reshape(1, 2), Q],
    ],
)
def test_forms_of_inputs(inputs):
    (y,) = Interpreter(difference()).run(inputs)
    assert (y.dtype, y.tolist()) == (np.float32, [[4, 5]])


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (P, "takes 2 inputs, but was given 1"),
        ({"p": P}, "'q' is missing"),
        ({"p": P, "q": Q, "r": Q}, "no input 'r'; it has 'p', 'q'"),
        ([P, floats(1, 2)], r"'q' has the shape \[1, 2\], but was given \[2\]"),
        ([P, None], "'q' takes FLOAT32, but was given NoneType"),
        ([P, [[1], [2, 3]]], "'q' is not an array"),
        ([P, [["a", "b"]]], "'q' takes FLOAT32"),
        ([P, [[1e300, 0]]], "cannot hold"),
    ],
)
def test_wrong_inputs_name_the_cause(inputs, message):
    with pytest.raises(Error, match=message):
        Interpreter(difference()).run(inputs)


def test_integers_are_never_rounded_or_wrapped():
    interpreter = Interpreter(make(lambda b, x: b.identity(x), x=([1], "int8")))
    assert interpreter.run(np.array([-3.0]))[0].tolist() == [-3]
    for value in (0.5, 128, np.nan):
        with pytest.raises(Error, match="cannot hold"):
            interpreter.run(np.array([value]))


def test_strings():
    interpreter = Interpreter(make(lambda b, x: b.op("GATHER", x, [1, 0]), x=([2], "STRING")))
    assert interpreter.run([["é", b"a\0"]])[0].tolist() == [b"a\0", "é".encode()]


def test_outputs_are_the_callers_own():
    interpreter = Interpreter(make(lambda b, x: [x, b.op("NEG", x)], x=[2]))
    x = floats(1, 2)
    same, negated = interpreter.run(x)
    interpreter.run(floats(8, 9))
    same += 1
    assert (x.tolist(), negated.tolist()) == ([1, 2], [-1, -2])


def test_later_edits_do_not_reach_an_interpreter():
    model = difference()
    interpreter = Interpreter(model)
    model.operators[0].set_input(1, model.inputs[0])
    model.operators[0].erase()
    assert interpreter.run([P, Q])[0].tolist() == [[4, 5]]


def test_any_signature_runs():
    interpreter = Interpreter(two_signatures())
    assert interpreter.run({"value": floats(1, 2)})[0].tolist() == [-1, -2]
    assert interpreter.run({"vector": floats(1, 2, 3)}, signature="scale")[0].tolist() == [3, 6, 9]
    with pytest.raises(Error, match="it has 'negate', 'scale'"):
        interpreter.run([], signature="other")


def test_intermediate_tensors():
    interpreter, x = Interpreter(chain()), floats([1, 2, 3])
    assert list(interpreter.tensors(x)) == ["scaled", "squashed", "y"]
    assert interpreter.tensors(x, ["scaled"])["scaled"].tolist() == [[2, 4, 6]]
    with pytest.raises(Error, match="did you mean 'scaled'"):
        interpreter.tensors(x, ["scale"])


def test_a_trace_gives_the_callers_tensors_at_every_step_of_a_loop(res):
    model = circleopt.load(res / "models/keyword.tflite")
    tanh = next(op for op in model.operators if op.code == "TANH")
    seen, x = [], np.ones((1, 49, 40), np.float32)
    interpreter = Interpreter(model)
    interpreter.trace(x, lambda *pair: seen.append(pair), tensors=[tanh.inputs[0], tanh.output])
    assert [tensor for tensor, _ in seen] == [tanh.inputs[0], tanh.output] * 49
    assert np.allclose(np.tanh(seen[-2][1]), seen[-1][1], atol=1e-6)
    assert interpreter.profile(x)[tanh][1] == 49


def test_an_observer_may_fail_but_not_reenter():
    interpreter, x = Interpreter(chain()), floats([0, 0, 0])
    with pytest.raises(ZeroDivisionError):
        interpreter.trace(x, lambda *_: 1 / 0)
    with pytest.raises(Error, match="within its own run"):
        interpreter.trace(x, lambda *_: interpreter.run(x))
    assert interpreter.run(x)[0].tolist() == [[1, 1, 1]]


def test_state_lasts_until_a_reset(res):
    interpreter = Interpreter(circleopt.load(res / "rnn/keras3_stateful.tflite"))
    (sample,) = circleopt.generate_samples(interpreter.model, 1)
    first, second = interpreter.run(sample), interpreter.run(sample)
    interpreter.reset()
    assert not np.array_equal(first, second)
    assert np.array_equal(first, interpreter.run(sample))


def test_threads_may_share_an_interpreter():
    interpreter = Interpreter(chain(shape=(None,)))
    inputs = [np.full(1 + 97 * i % 3000, i / 300, np.float32) for i in range(300)]
    with ThreadPoolExecutor(4) as pool:
        for x, (y,) in zip(inputs, pool.map(interpreter.run, inputs), strict=True):
            np.testing.assert_allclose(y, np.tanh(2 * x) + 1, atol=1e-5)


@pytest.fixture
def ctrl_c():
    """A shell starts background jobs with SIGINT ignored, and Python then installs no handler."""
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, inherited)


def test_ctrl_c_stops_a_run_that_has_let_go_of_the_gil(ctrl_c):
    circleopt.limits.loop_iterations = 10**8
    interpreter = Interpreter(endless_loop())
    threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt) as stop:
        interpreter.run(np.float32(1))
    assert stop.value.__context__ is None  # and not the limit, with the signal noticed afterwards
    circleopt.limits.loop_iterations = 10
    with pytest.raises(Error, match="`loop_iterations`, 10"):
        interpreter.run(np.float32(1))


@pytest.mark.parametrize("value", [0, -1, 10**30])
def test_a_limit_must_be_sane(value):
    with pytest.raises(Error, match="must be from 1"):
        circleopt.limits.rank = value


@pytest.mark.parametrize("arguments", [{"threads": 0}, {"variant": "mmx"}])
def test_bad_settings(arguments):
    with pytest.raises(Error):
        Interpreter(chain(), **arguments)


def test_operators_follow_a_shape_that_the_data_decides():
    model = circleopt.Model()
    builder = model.main.builder()
    places = builder.op("WHERE", builder.input("mask", [4], "bool"))
    model.main.outputs = [builder.op("MUL", places, places)]
    interpreter = circleopt.Interpreter(model)
    for mask in ([1, 0, 1, 0], [0, 1, 0, 1], [1, 1, 1, 1], [0, 0, 0, 0], [0, 0, 1, 1]):
        np.testing.assert_array_equal(interpreter.run([np.array(mask, bool)])[0], np.argwhere(mask) ** 2)
