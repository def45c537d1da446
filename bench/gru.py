"""Time the fused GRU beside LiteRT on the original loop, and beside ONNX Runtime's GRU operator.

Every time is that of a call from Python, inputs and outputs included. Outputs are compared before anything is timed.
It needs the extra `bench` and a C++ compiler, and TensorFlow if no folder is given.
"""

import argparse
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np

import circleopt
from circleopt._core import simd_variants
from gru_models import Sizes, gru_cell, gru_operator, sizes_of
from measure import Peak, describe_machine, print_table, side_by_side
from runtimes import Array, Run, agreeing, on_circleopt, on_litert, on_onnxruntime, sample

SIZES = "steps x batch x inputs, units"
STREAMING = [Sizes(1, 1, inputs, units, False) for inputs, units in [(9, 32), (13, 37), (40, 64), (128, 128)]]
# Odd sizes stand between the round ones on either side.
ODD = [
    Sizes(100, batch, inputs, units, True)
    for batch, inputs, units in [(1, 16, 32), (1, 13, 37), (1, 16, 48), (4, 32, 96), (7, 29, 101), (8, 32, 112)]
]


class Case(NamedTuple):
    name: str
    sizes: Sizes
    fused: circleopt.Model
    inputs: list[Array]
    litert: Run
    onnxruntime: Run

    def ours(self, threads: int = 1, variant: str | None = None) -> Run:
        return agreeing(self.name, on_circleopt(self.fused, self.inputs, threads, variant), self.litert)


def load_case(path: Path) -> Case:
    fused = circleopt.optimize(circleopt.load(path), ["fuse_gru"]).model
    grus = [op for op in fused.operators if op.code == "GRU"]
    if len(grus) != 1:
        raise circleopt.Error(f"it fuses into {len(grus)} GRUs, and the benchmark needs one")
    if not all(isinstance(dim, int) and dim > 0 for t in [*fused.inputs, grus[0].inputs[0]] for dim in t.shape):
        raise circleopt.Error("the benchmark needs static shapes")
    inputs = sample(fused)
    x = np.random.default_rng(0).uniform(-1, 1, grus[0].inputs[0].shape).astype(np.float32)
    litert = on_litert(path.read_bytes(), inputs)
    return Case(path.stem, sizes_of(grus[0]), fused, inputs, litert, on_onnxruntime(grus[0], x))


def micros(seconds: float) -> str:
    return f"{seconds * 1e6:.1f}"


def with_means(rows: list[list[str]], ratios: list[list[float]]) -> list[list[str]]:
    """The rows with their ratios on the right, and the geometric means below."""
    means = [geometric_mean(column) for column in zip(*ratios, strict=True)]
    rows = [*rows, ["geometric mean", *[""] * (len(rows[0]) - 1)]]
    return [row + [f"{ratio:.2f}" for ratio in more] for row, more in zip(rows, [*ratios, means], strict=True)]


def compare_runtimes(cases: list[Case], peak: Peak, seconds: float) -> None:
    rows, ratios = [], []
    for case in cases:
        jobs = {"ours": case.ours(), "litert": case.litert, "onnx": case.onnxruntime, "peak": peak}
        ours, litert, onnx, peak_time = side_by_side(jobs, seconds).values()
        rate, peak_rate = case.sizes.operations / ours, peak.operations / peak_time
        share = f"{rate / peak_rate:.0%} of {peak_rate / 1e9:.0f}"
        rows.append([case.name, str(case.sizes), micros(ours), micros(litert), micros(onnx), share])
        ratios.append([litert / ours, onnx / ours])
    header = ["model", SIZES, "ours", "LiteRT", "ORT", "FMA peak, GFLOP/s", "LiteRT / ours", "ORT / ours"]
    print_table("One thread, microseconds a call", header, with_means(rows, ratios))


def compare_variants(cases: list[Case], seconds: float) -> None:
    variants = [variant for variant in simd_variants() if variant != "reference"]
    ratios = []
    for case in cases:
        jobs = {variant: case.ours(variant=variant) for variant in variants}
        times = side_by_side({**jobs, "onnx": case.onnxruntime}, seconds)
        ratios.append([times["onnx"] / times[variant] for variant in variants])
    title = "Each variant: ORT / ours, with ORT on the processor's best instructions throughout"
    print_table(title, ["model", *variants], with_means([[case.name] for case in cases], ratios))


def compare_threads(cases: list[Case], threads: int, seconds: float) -> None:
    rows = []
    for case in cases:
        one, several = side_by_side({"one": case.ours(), "several": case.ours(threads)}, seconds).values()
        rows.append([case.name, micros(one), micros(several), f"{one / several:.2f}"])
    print_table("Threads, microseconds a call", ["model", "threads=1", f"threads={threads}", "speed-up"], rows)


def compare_streaming(seconds: float) -> None:
    rows = []
    for sizes in STREAMING:
        model = gru_operator(sizes, state_is_input=True)
        inputs = sample(model)
        cell = on_litert(gru_cell(sizes).to_bytes("tflite"), inputs)
        jobs = {"ours": agreeing(str(sizes), on_circleopt(model, inputs), cell), "litert": cell}
        ours, litert = side_by_side(jobs, seconds).values()
        rows.append([str(sizes), micros(ours), micros(litert), f"{litert / ours:.2f}"])
    title = "One streaming step, with the state passed in and out, microseconds a call"
    print_table(title, [SIZES, "ours", "LiteRT", "LiteRT / ours"], rows)


def compare_odd_sizes(seconds: float) -> None:
    rows = []
    for sizes in ODD:
        model = gru_operator(sizes)
        inputs = sample(model)
        other = on_onnxruntime(model.operators[0], inputs[0])
        jobs = {"ours": agreeing(str(sizes), on_circleopt(model, inputs), other), "onnx": other}
        ours, onnx = side_by_side(jobs, seconds).values()
        rate = sizes.operations / ours / 1e9
        rows.append([str(sizes), micros(ours), micros(onnx), f"{rate:.0f}", f"{onnx / ours:.2f}"])
    print_table("Odd sizes, microseconds a call", [SIZES, "ours", "ORT", "our GFLOP/s", "ORT / ours"], rows)


def load_cases(folder: Path) -> list[Case]:
    cases = []
    for path in sorted(folder.glob("*.tflite")):
        try:
            cases.append(load_case(path))
        except (circleopt.Error, RuntimeError) as error:  # LiteRT raises the second.
            print(f"skipped {path.name}: {error}", file=sys.stderr)
    return cases


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help=".tflite models of one GRU each (default: make six)")
    parser.add_argument("--seconds", type=float, default=0.5, help="time spent on each figure (default: 0.5)")
    parser.add_argument("--threads", type=int, default=2, help="to compare with one thread (default: 2)")
    args = parser.parse_args()
    if args.threads < 1 or not 0 < args.seconds < 3600:
        parser.error("--threads must be at least 1, and --seconds between 0 and 3600")

    with tempfile.TemporaryDirectory() as scratch:
        if args.folder is None:
            # In a process of its own, so that TensorFlow's threads are gone when the timing starts.
            command = [sys.executable, str(Path(__file__).with_name("keras_models.py")), scratch]
            made = subprocess.run(command, capture_output=True, text=True, check=False)
            if made.returncode:
                parser.exit(2, made.stderr)
        cases = load_cases(args.folder or Path(scratch))
        if not cases:
            parser.error(f"{args.folder} holds no .tflite model of one GRU")
        peak = Peak(simd_variants()[0], Path(scratch))

    print(describe_machine())
    print(
        f"variant {simd_variants()[0]}, LiteRT {version('ai-edge-litert')}, ONNX Runtime (ORT) {version('onnxruntime')}"
    )
    compare_runtimes(cases, peak, args.seconds)
    compare_streaming(args.seconds)
    compare_odd_sizes(args.seconds)
    compare_variants(cases, args.seconds)
    compare_threads(cases, args.threads, args.seconds)


if __name__ == "__main__":
    main()
