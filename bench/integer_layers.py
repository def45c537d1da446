"""The file, the arena and the signal-to-noise ratio of recurrent models that are quantized for TFLite Micro.

    python bench/integer_layers.py MODEL...

The arena is the smallest in which the `tflite-micro` package starts. Each model is calibrated on 100 samples of normal
noise, and that package runs it on 50 others.
"""

import argparse
from pathlib import Path

import numpy as np

import circleopt
from arena import smallest_arena

FORMS = [("int8", "memory"), ("int8", "speed"), ("int16", "memory")]


def row(name: str, form: str, model: circleopt.Model, snr: str) -> str:
    arena = smallest_arena(model, circleopt.footprint(model).host_arena_bytes)
    return f"| {name} | {form} | {len(model.to_bytes('tflite')):,} | {arena or 0:,} | {snr} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="+", type=Path, metavar="MODEL", help="a float model of one input")
    print("| Model | Form | File (bytes) | Arena (bytes) | SNR (dB) |")
    print("|---|---|--:|--:|--:|")
    for path in parser.parse_args().models:
        model = circleopt.load(path)
        samples = np.random.default_rng(0).normal(size=(150, *model.inputs[0].shape)).astype(np.float32)
        looped = circleopt.optimize(model, level=1, target="tflite-micro", options={"optimize_for": "memory"}).model
        print(row(path.stem, "float, loop", looped, ""))
        for dtype, goal in FORMS:
            options = {"optimize_for": goal}
            quantized = circleopt.quantize(model, samples[:100], dtype, target="tflite-micro", options=options)
            comparison = circleopt.compare(model, quantized, samples[100:], runtime=("circleopt", "tflite-micro"))
            form = f"{dtype}, {'loop' if goal == 'memory' else 'unrolled'}"
            print(row("", form, quantized, f"{comparison.outputs[0].snr_db:.1f}"), flush=True)


if __name__ == "__main__":
    main()
