"""Whatever the graph, each runtime computes of the quantized model what our interpreter does.

The quantizer's last check runs in our interpreter, so its warning of a lost signal then holds for the runtimes too.
CIRCLEOPT_SWEEP sets the number of graphs.
"""

import os

import numpy as np
import pytest

from circleopt._run.runtimes import find_runtime
from circleopt.quantization import quantize_with_report
from helpers.quantized import ratio_db
from helpers.random_networks import RandomNetwork

SWEEP = int(os.environ.get("CIRCLEOPT_SWEEP", 60))
RUNTIMES = ("litert", "litert-xnnpack", "tflite-micro")


def outputs_on(runtime, model, samples):
    """A runtime that aborts does so in a child process, and fails only this test."""
    with find_runtime(runtime).start(model) as runner:
        return [np.array(column) for column in zip(*runner.run_each(samples), strict=True)]


def faults_of(seed, runtimes=RUNTIMES, target=None):
    """The outputs that a runtime computes clearly worse than our interpreter, and the report."""
    network = RandomNetwork(seed)
    samples = network.samples(6)
    dtype = "int16" if seed % 2 and target != "onert-micro" else "int8"
    quantized, report = quantize_with_report(network.model, samples, dtype, target=target)
    wanted = outputs_on("circleopt", network.model, samples)
    if not all(np.isfinite(want).all() for want in wanted):
        return [], report
    ours = outputs_on("circleopt", quantized, samples)
    faults = []
    for runtime in runtimes:
        for at, (want, expected, got) in enumerate(
            zip(wanted, ours, outputs_on(runtime, quantized, samples), strict=True)
        ):
            with np.errstate(all="ignore"):
                is_close = (
                    ratio_db(want, got) >= min(ratio_db(want, expected) - 6, 30) or np.abs(got - want).max() < 1e-7
                )
            if not is_close:
                faults.append(
                    f"{runtime}, output {at}: {ratio_db(want, got):.1f} dB, ours {ratio_db(want, expected):.1f}"
                )
    return faults, report


@pytest.fixture(scope="module")
def sweep():
    pytest.importorskip("ai_edge_litert")
    pytest.importorskip("tflite_micro")
    return [faults_of(seed) for seed in range(SWEEP)]


def test_no_runtime_computes_a_graph_wrongly(sweep):
    assert {seed: faults for seed, (faults, _) in enumerate(sweep) if faults} == {}


def test_that_is_not_reached_by_giving_up(sweep):
    reports = [report for _, report in sweep]
    assert sum(len(report.float_operators) for report in reports) < 0.2 * sum(report.quantized for report in reports)
    assert sum(bool(report.warnings) for report in reports) < 0.15 * len(reports)
