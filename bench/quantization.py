"""Signal-to-noise ratio and size beside TensorFlow's converter, and what smoothing gains.

    python bench/quantization.py [--tensorflow PYTHON] [--cache FOLDER]

Both quantizers get the same float model and the same 100 samples. LiteRT runs every model on 200 others. The exit
status is 1 if circleopt is more than 1 dB worse on any.
"""

import argparse
import subprocess
import sys
from pathlib import Path

import numpy as np

import circleopt
from circleopt._run.litert import LiteRT
from circleopt.quantization import quantize_with_report

MODES = ("int8", "int16", "dynamic")
ALLOWED_LOSS_DB = 1.0


def outputs_of(model, samples):
    runtime = LiteRT(model)
    return np.array([runtime.run([sample])[0] for sample in samples], np.float64)


def snr_db(want, model, samples):
    return 10 * np.log10(np.sum(want**2) / np.sum((outputs_of(model, samples) - want) ** 2))


def tensorflow_result(path, want, samples):
    """The ratio, or None, and the two cells."""
    if not path.exists():
        return None, path.with_suffix(".failed").read_text(), ""
    try:
        ratio = snr_db(want, circleopt.load(path), samples)
    except circleopt.Error:
        return None, "does not run", ""
    return ratio, f"{ratio:.1f}", f"{path.stat().st_size:,}"


def beside_tensorflow(folder):
    """Prints a table, and returns the largest loss in decibels."""
    print("| Model | Float bytes | Activations | SNR (dB) | TensorFlow's | Bytes | TensorFlow's | Left in float |")
    print("|---|--:|---|--:|--:|--:|--:|--:|")
    losses = []
    for path in sorted(folder.glob("*.npz")):
        source, samples = path.with_suffix(".tflite"), dict(np.load(path))
        model = circleopt.load(source)
        want = outputs_of(model, samples["test"])
        for mode in MODES:
            quantized, report = quantize_with_report(model, samples["calibration"], mode)
            ours = snr_db(want, quantized, samples["test"])
            theirs, ratio, size = tensorflow_result(path.with_suffix(f".{mode}.tflite"), want, samples["test"])
            losses += [] if theirs is None else [theirs - ours]
            name = f"{path.stem} | {source.stat().st_size:,}" if mode == MODES[0] else " | "
            our_size, left = len(quantized.to_bytes("tflite")), len(report.float_operators)
            print(f"| {name} | {mode} | {ours:.1f} | {ratio} | {our_size:,} | {size} | {left} |", flush=True)
    return max(losses)


def with_outliers(place, strength):
    """Two layers of 64 units. Three channels of the input, or of the hidden layer, are `strength` times the others."""
    rng = np.random.default_rng(0)
    gains = np.ones(64)
    gains[[3, 20, 41]] = strength
    at_input, at_hidden = (gains if place == name else np.ones(64) for name in ("input", "hidden"))
    model = circleopt.Model()
    b = model.main.builder()
    x = b.input("x", [1, 64])
    first = rng.normal(0, 1 / 8, (64, 64)) * at_hidden[:, None] / at_input
    x = b.op("FULLY_CONNECTED", x, first, None, fused_activation_function="RELU")
    model.main.outputs = [b.op("FULLY_CONNECTED", x, rng.normal(0, 1 / 8, (16, 64)) / at_hidden, None)]
    return model, (rng.normal(size=(300, 1, 64)) * at_input).astype(np.float32)


def gain_of_smoothing():
    print("| Outliers in | Strength | SNR (dB) | With `smooth=0.5` |")
    print("|---|--:|--:|--:|")
    for place, strength in [("none", 1), ("hidden", 10), ("hidden", 50), ("input", 10), ("input", 50)]:
        model, samples = with_outliers(place, strength)
        want = outputs_of(model, samples[100:])
        plain, smoothed = (circleopt.quantize(model, samples[:100], smooth=alpha) for alpha in (None, 0.5))
        ratios = " | ".join(f"{snr_db(want, quantized, samples[100:]):.1f}" for quantized in (plain, smoothed))
        print(f"| {place} | {strength} | {ratios} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tensorflow", default=sys.executable, metavar="PYTHON", help="a Python that has TensorFlow")
    parser.add_argument("--cache", type=Path, default=Path("build/quantization"), help="keeps the converted models")
    args = parser.parse_args()
    version = args.cache / "version.txt"
    if not version.exists():
        script = Path(__file__).with_name("quantization_models.py")
        if subprocess.run([args.tensorflow, script, args.cache], stdout=sys.stderr, check=False).returncode:
            parser.error("the models could not be converted; --tensorflow names a Python that has TensorFlow")
    loss = beside_tensorflow(args.cache)
    print(f"\nThe largest loss to TensorFlow {version.read_text()} is {loss:.2f} dB.\n")
    gain_of_smoothing()
    return int(loss > ALLOWED_LOSS_DB)


if __name__ == "__main__":
    sys.exit(main())
