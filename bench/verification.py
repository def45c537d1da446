"""Counts the false alarms of --verify, and the planted mistakes that it finds, over folders of models.

    python bench/verification.py [FOLDER ...] [--targets T,T] [--quantize int8]
    python bench/verification.py --images 1000

A false alarm is a failed verification of -O1. A planted mistake multiplies the result of one operator, drawn at random,
by 1.001, or by 1.25 in a quantized model. One bound on the whole output, `--tolerance`, is judged beside the default.
`--images` instead measures the peak memory of verifying a small image model on that many samples of 224 x 224 x 3.
"""

import argparse
import random
import subprocess
import sys
import tempfile
import time
import warnings
from collections import Counter
from pathlib import Path

import numpy as np

import circleopt

RES = Path(__file__).resolve().parents[1] / "res"
PLANTED_IN = ("TANH", "LOGISTIC", "FULLY_CONNECTED", "CONV_2D", "DEPTHWISE_CONV_2D", "UNIDIRECTIONAL_SEQUENCE_LSTM")


def verdict(model: circleopt.Model, target: str) -> tuple[str, str]:
    """What verification says of -O1 for a target, and the details."""
    try:
        circleopt.optimize(model, level=1, target=target)
    except circleopt.Error:
        return "refused by the target", ""
    try:
        report = circleopt.optimize(model, level=1, target=target, verify=True).report
    except circleopt.VerificationError as error:
        return "alarm", str(error)
    except circleopt.Error as error:
        return "cannot be run", str(error)
    assert report.comparison is not None
    doubts = [event.message for event in report.warnings if "LiteRT" in event.message]
    return ("verified, with a warning", doubts[0]) if doubts else ("verified", "")


def with_mistake(model: circleopt.Model, seed: str, factor: float) -> circleopt.Model | None:
    """A copy in which one operator's result is multiplied by `factor`."""
    wrong = model.copy()
    sites = [op for op in wrong.operators if op.code in PLANTED_IN and op.outputs[0].type == "FLOAT32"]
    if not sites:
        return None
    site = random.Random(seed).choice(sites)
    builder = site.subgraph.builder(before=site)
    result = builder.copy(site, *site.inputs)[0]
    site.outputs[0].replace_with(builder.op("MUL", result, factor))
    site.erase()
    return wrong


def count_mistake(model: circleopt.Model, name: str, counts: Counter[str]) -> None:
    is_quantized = any(tensor.is_quantized for subgraph in model.subgraphs for tensor in subgraph.tensors)
    factor, tolerance = (1.25, 0.05) if is_quantized else (1.001, 1e-4)
    wrong = with_mistake(model, name, factor)
    if wrong is None or circleopt.compare(model, wrong, tolerance=0).ok:  # it changes no output at all
        return
    counts[f"mistakes of x{factor}: planted"] += 1
    counts[f"mistakes of x{factor}: found"] += not circleopt.compare(model, wrong).ok
    found = not circleopt.compare(model, wrong, tolerance=tolerance).ok
    counts[f"mistakes of x{factor}: found by --tolerance {tolerance}"] += found


def measure_memory(count: int) -> None:
    shape = (1, 224, 224, 3)
    generator = np.random.default_rng(0)
    b = circleopt.Builder()
    features = b.op("CONV_2D", b.input("x", shape), generator.normal(size=(8, 3, 3, 3)), None, stride_h=4, stride_w=4)
    model = b.build(b.op("MEAN", b.op("RELU", features), np.int32([1, 2])))
    # The child reports its own peak: the one that the kernel keeps for it starts from that of this process.
    report_peak = "print(next(line for line in open('/proc/self/status') if 'VmHWM' in line), end='')"
    command = [sys.executable, "-c", f"from circleopt.cli import main; main(); {report_peak}"]
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder, "in.tflite"))
        images = np.lib.format.open_memmap(Path(folder, "images.npy"), "w+", np.float32, (count, *shape))
        for image in images:
            image[:] = generator.random(shape, np.float32)
        print(f"{count:,} images take {images.nbytes / 1e6:.0f} MB", flush=True)
        arguments = ["optimize", "-O1", "--verify", "--samples", "images.npy", "in.tflite", "out.circle"]
        subprocess.run([*command, *arguments], cwd=folder, check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="*", type=Path, default=[RES / "rnn"])
    parser.add_argument("--targets", default="circle,tflite,tflite-micro,tflite-delegate")
    parser.add_argument("--quantize", metavar="ACTIVATIONS", help="quantize each model first, on generated samples")
    parser.add_argument("--images", type=int, metavar="N", help="measure the memory that N samples take")
    args = parser.parse_args()
    if args.images:
        measure_memory(args.images)
        return
    warnings.simplefilter("ignore")
    counts: Counter[str] = Counter()
    start = time.monotonic()
    for path in sorted(path for folder in args.folders for path in folder.glob("*.tflite")):
        try:
            model = circleopt.load(path)
            if args.quantize:
                model = circleopt.quantize(model, circleopt.generate_samples(model, 10), args.quantize)
            count_mistake(model, path.name, counts)
        except circleopt.Error as error:
            print(f"{path.name}: {error}")
            counts["models that cannot be run or quantized"] += 1
            continue
        for target in args.targets.split(","):
            kind, details = verdict(model, target)
            counts[f"{target}: {kind}"] += 1
            if details:
                print(f"{path.name}, {target}: {kind}: {details}", flush=True)
    for what, count in sorted(counts.items()):
        print(f"{count:5}  {what}")
    print(f"{time.monotonic() - start:.0f} s")


if __name__ == "__main__":
    main()
