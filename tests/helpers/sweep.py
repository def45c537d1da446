"""Runs random models through `-O1 --target T`, and holds the result on the real runtime to the original on LiteRT."""

import re

import numpy as np

import circleopt
from circleopt._run.runtimes import find_runtime
from helpers.random_operators import random_model


def run_on(runtime, model, sample):
    with find_runtime(runtime).start(model) as runner:
        return runner.run(sample)


def difference(got, want, model, is_hybrid):
    """How the outputs differ by more than rounding, or None."""
    for a, b, output in zip(got, want, model.outputs, strict=True):
        # A float kernel may stand in for a quantized one, and LiteRT's hybrid kernels round their input to 8 bits.
        if output.is_quantized:
            bound = 64 if b.dtype == "int16" else 2
        else:
            bound = (3e-2 if is_hybrid else 1e-4) * np.abs(b[np.isfinite(b)]).max(initial=1) if b.dtype == "f" else 0
        if a.size != b.size or not np.allclose(a.ravel().astype("d"), b.ravel().astype("d"), 0, bound, equal_nan=True):
            return f"{a.ravel()[:6]} for {b.ravel()[:6]}"
    return None


def outcome(seed, target, runtime):
    """One of "invalid", "refused", "right", "wrong" and "failed", and a description."""
    if (drawn := random_model(seed)) is None:
        return "invalid", ""
    name, model, sample = drawn
    is_hybrid = name.startswith("float32") and any(tensor.is_quantized for tensor in model.main.tensors)
    try:
        want = run_on("litert", model, sample)
        ours = circleopt.Interpreter(model).run(sample)
    except circleopt.Error:
        return "invalid", name
    # LiteRT has faults too, and a discontinuity can magnify rounding. Such a model has no right answer to go by.
    if difference(ours, want, model, is_hybrid):
        return "invalid", name
    try:
        lowered = circleopt.optimize(model, level=1, target=target).model
    except circleopt.Error as error:
        refusal = re.search(r"cannot run this model: (.*)", str(error))
        return ("refused", f"{name}: {refusal[1]}") if refusal else ("failed", f"{name}: {error}")
    try:
        dialect = "circle" if target == "onert-micro" else "tflite"
        got = run_on(runtime, circleopt.load(lowered.to_bytes(dialect)), sample)
    except circleopt.Error as error:
        return "failed", f"{name}: {error}"
    fault = difference(got, want, model, is_hybrid)
    return ("wrong", f"{name}: {fault}") if fault else ("right", name)
