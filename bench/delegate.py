"""Time LiteRT with our delegate, beside LiteRT on the original model and beside ONNX Runtime's operator in float.

Every time is that of a call from Python on one thread, inputs and outputs included. Outputs are compared before
anything is timed. It needs the extra `bench` and a C++ compiler, and TensorFlow if no folder is given.
"""

import argparse
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from statistics import geometric_mean

import circleopt
from circleopt._core import simd_variants
from layers import Layer, random_layer, read_layer
from measure import Peak, describe_machine, print_table, side_by_side
from runtimes import Array, Run, agreeing, on_circleopt, on_delegate, on_litert, on_onnxruntime, sample

SIZES = "Steps x batch x inputs, units"
VARIANTS = [variant for variant in simd_variants() if variant != "reference"]
# Inputs and units.
STREAMING = [(9, 32), (13, 37), (40, 64), (128, 128)]
# Batch, inputs and units. Odd sizes stand between the round ones on either side.
ODD = [(1, 16, 32), (1, 13, 37), (1, 16, 48), (4, 32, 96), (7, 29, 101), (8, 32, 112)]


@dataclass(frozen=True)
class Case:
    name: str
    layer: Layer
    original: bytes
    optimized: bytes
    inputs: list[Array]

    @property
    def family(self) -> str:
        return self.layer.kind + (", int8 weights" if self.layer.has_int8_weights else "")

    def jobs(self) -> dict[str, Run]:
        """The delegate with each variant, and the other runtimes."""
        original = on_litert(self.original, self.inputs)
        jobs = {variant: on_delegate(self.optimized, self.inputs, variant=variant) for variant in VARIANTS}
        jobs["interpreter"] = on_circleopt(
            circleopt.optimize(circleopt.load(self.original), level=1).model, self.inputs
        )
        jobs["onnx"] = on_onnxruntime(self.layer, self.inputs[0])
        # With int8 weights a layer rounds its inputs to 8 bits, which ONNX Runtime's float operator does not.
        tolerance = 5e-2 if self.layer.has_int8_weights else 1e-4
        checked = {name: agreeing(f"{self.name} ({name})", job, original, tolerance) for name, job in jobs.items()}
        return checked | {"original": original}


Times = dict[str, float]


def written_for(target: str, model: circleopt.Model) -> bytes:
    return circleopt.optimize(model, level=1, target=target).model.to_bytes("tflite")


def load_cases(folders: list[Path]) -> list[Case]:
    cases = []
    for path in (path for folder in folders for path in sorted(folder.glob("*.tflite"))):
        try:
            model = circleopt.load(path)
            layer = read_layer(model)
            cases.append(
                Case(path.stem, layer, path.read_bytes(), written_for("tflite-delegate", model), sample(model))
            )
        except circleopt.Error as error:
            print(f"skipped {path.name}: {error}", file=sys.stderr)
    return cases


def micros(seconds: float) -> str:
    return f"{seconds * 1e6:,.1f}"


def mean_ratio(results: list[tuple[Case, Times]], other: str, ours: str) -> str:
    return f"{geometric_mean(times[other] / times[ours] for _, times in results):.2f}"


def print_models(families: dict[str, list[tuple[Case, Times]]], peak: Peak) -> None:
    best, others = VARIANTS[0], ["original", "onnx", "interpreter"]
    rows, peak_rates = [], []
    for family, results in families.items():
        for case, times in results:
            peak_rates.append(peak.operations / times["peak"])
            share = case.layer.operations / times[best] / peak_rates[-1]
            ratios = [f"{times[other] / times[best]:.2f}" for other in others]
            rows.append([case.name, case.layer.sizes, micros(times[best]), f"{share:.0%}", *ratios])
        rows.append([f"**{family}: geometric mean**", "", "", "", *(mean_ratio(results, x, best) for x in others)])
    header = ["Model", SIZES, "Delegate, us", "Share of the peak", "Original / delegate", "ORT / delegate"]
    title = f"Variant {best}. The peak is {geometric_mean(peak_rates) / 1e9:.0f} GFLOP/s of float32 multiply-adds"
    print_table(title, [*header, "Our interpreter / delegate"], rows)


def print_variants(families: dict[str, list[tuple[Case, Times]]]) -> None:
    rows = [
        [family, *(", ".join(mean_ratio(results, other, ours) for other in ["original", "onnx"]) for ours in VARIANTS)]
        for family, results in families.items()
    ]
    title = "Each variant: original / delegate, ORT / delegate. LiteRT and ORT keep the processor's best instructions"
    print_table(title, ["Geometric mean", *VARIANTS], rows)


def compare_streaming(seconds: float) -> None:
    rows = []
    for layer in (random_layer(kind, 1, 1, *sizes) for kind in ["GRU", "LSTM"] for sizes in STREAMING):
        model = layer.model(passes_state=True)
        inputs = sample(model)
        builtins = on_litert(written_for("tflite", model), inputs)
        delegate = agreeing(layer.sizes, on_delegate(written_for("tflite-delegate", model), inputs), builtins)
        ours, theirs = side_by_side({"delegate": delegate, "builtins": builtins}, seconds).values()
        rows.append([layer.kind, layer.sizes, micros(ours), micros(theirs), f"{theirs / ours:.2f}"])
    title = "One streaming step, with the states passed in and out, beside the step in builtins on unmodified LiteRT"
    print_table(title, ["Cell", SIZES, "Delegate, us", "Builtins, us", "Builtins / delegate"], rows)


def compare_odd_sizes(seconds: float) -> None:
    rows = []
    for layer in (random_layer("GRU", 100, *sizes) for sizes in ODD):
        model = layer.model()
        inputs = sample(model)
        onnx = on_onnxruntime(layer, inputs[0])
        delegate = agreeing(layer.sizes, on_delegate(written_for("tflite-delegate", model), inputs), onnx)
        ours, theirs = side_by_side({"delegate": delegate, "onnx": onnx}, seconds).values()
        rows.append([layer.sizes, micros(ours), f"{layer.operations / ours / 1e9:.0f}", f"{theirs / ours:.2f}"])
    print_table("A GRU of odd sizes", [SIZES, "Delegate, us", "GFLOP/s", "ORT / delegate"], rows)


def compare_threads(cases: list[Case], threads: int, seconds: float) -> None:
    rows = []
    for case in cases:
        one, several = (on_delegate(case.optimized, case.inputs, count) for count in (1, threads))
        times = side_by_side({"one": one, "several": agreeing(case.name, several, one)}, seconds)
        rows.append([case.name, *map(micros, times.values()), f"{times['one'] / times['several']:.2f}"])
    print_table("Threads", ["Model", "1 thread, us", f"{threads} threads, us", "Speed-up"], rows)


def make_models(folder: Path) -> Path:
    """In a process of its own, so that TensorFlow's threads are gone when the timing starts."""
    command = [sys.executable, str(Path(__file__).with_name("keras_models.py")), str(folder)]
    made = subprocess.run(command, capture_output=True, text=True, check=False)
    if made.returncode:
        sys.exit(made.stderr)
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path, help="of .tflite models of one layer each (default: make 13)")
    parser.add_argument("--seconds", type=float, default=0.3, help="time spent on each figure (default: 0.3)")
    parser.add_argument("--threads", type=int, default=2, help="to compare with one thread (default: 2)")
    args = parser.parse_args()
    if args.threads < 1 or not 0 < args.seconds < 3600:
        parser.error("--threads must be at least 1, and --seconds between 0 and 3600")

    with tempfile.TemporaryDirectory() as scratch:
        cases = load_cases(args.folders or [make_models(Path(scratch))])
        if not cases:
            parser.error("there is no .tflite model of one GRU or LSTM to time")
        peak = Peak(VARIANTS[0], Path(scratch))

    print(f"{describe_machine()}, LiteRT {version('ai-edge-litert')}, ONNX Runtime (ORT) {version('onnxruntime')}")
    print(f"The delegate's library has {Path(circleopt.delegate_path()).stat().st_size / 1e3:.0f} kB.")
    families: dict[str, list[tuple[Case, Times]]] = {}
    for case in cases:
        times = side_by_side(case.jobs() | {"peak": peak}, args.seconds)
        families.setdefault(case.family, []).append((case, times))
    print_models(families, peak)
    print_variants(families)
    compare_streaming(args.seconds)
    compare_odd_sizes(args.seconds)
    compare_threads([case for case in cases if case.family == cases[0].family], args.threads, args.seconds)


if __name__ == "__main__":
    main()
