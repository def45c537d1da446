"""Runs models on TFLite Micro over test.npy, and prints the accuracy, the flash and the arena of each.

It needs the package tflite-micro, and Matplotlib for --picture.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import speech
from numpy.typing import NDArray
from tflite_micro.python.tflite_micro import runtime

import circleopt

ARENA_MARGIN = 1.05  # over the estimate, so every run also checks it


def stored(values: NDArray[Any], tensor: circleopt.Tensor) -> NDArray[Any]:
    """Real values as the tensor holds them."""
    if not tensor.is_quantized:
        return values.astype(tensor.dtype)
    limits, quantization = np.iinfo(tensor.dtype), tensor.quantization
    steps = np.round(values / quantization.scale[0]) + quantization.zero_point[0]
    return steps.clip(limits.min, limits.max).astype(tensor.dtype)


class Spotter:
    """A model of whole clips or a streaming one, on TFLite Micro."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.model = circleopt.load(path)
        self.footprint = circleopt.footprint(self.model)
        arena = int(ARENA_MARGIN * self.footprint.host_arena_bytes)
        self.interpreter = runtime.Interpreter.from_file(str(path), arena_size=arena)

    def scores(self, clip: speech.Floats) -> speech.Floats:
        """The scores of the classes after each call. A model of whole clips has one call, and no states."""
        features, *state_inputs = self.model.inputs
        states = [stored(np.zeros(tensor.shape), tensor) for tensor in state_inputs]
        rows = []
        for frames in stored(clip, features).reshape(-1, *features.shape):
            for position, value in enumerate([frames, *states]):
                self.interpreter.set_input(value, position)
            self.interpreter.invoke()
            row, *states = (self.interpreter.get_output(position).copy() for position in range(1 + len(states)))
            rows.append(row[0])
        output, scores = self.model.outputs[0], np.array(rows, np.float32)
        if output.is_quantized:
            return (scores - output.quantization.zero_point[0]) * output.quantization.scale[0]
        return scores


def draw(spotters: list[Spotter], clip: speech.Floats, label: int, path: Path) -> None:
    """The memory of each model, and what the last one makes of a clip while it hears it."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 3.8), layout="constrained")
    axes = figure.subplot_mosaic([["memory", "clip"], ["memory", "scores"]])
    places = np.arange(len(spotters))
    files = [spotter.path.stat().st_size / 1000 for spotter in spotters]
    arenas = [spotter.footprint.arena_bytes / 1000 for spotter in spotters]
    for offset, name, sizes in (-0.2, "file", files), (0.2, "arena on a 32-bit device", arenas):
        axes["memory"].bar_label(axes["memory"].barh(places + offset, sizes, 0.4, label=name), fmt="%.0f", padding=2)
    axes["memory"].set_yticks(places, [spotter.path.name for spotter in spotters])
    axes["memory"].set(xlabel="kB", title="Memory on TFLite Micro", ylim=(len(spotters) - 0.4, -0.6), xmargin=0.1)
    axes["memory"].legend(loc="lower right")

    seconds = speech.FRAMES * speech.HOP / speech.RATE
    axes["clip"].imshow(clip.T, origin="lower", aspect="auto", extent=(0, seconds, 0, speech.BANDS))
    axes["clip"].set(ylabel="mel band", xticks=[], title=f'{spotters[-1].path.name} hears "{speech.CLASSES[label]}"')
    scores = spotters[-1].scores(clip)
    times = np.linspace(0, seconds, len(scores) + 1)[1:]
    axes["scores"].plot(times, np.delete(scores, label, 1), color="0.75")
    axes["scores"].plot(times, scores[:, label], ".-", color="C2", label=speech.CLASSES[label])
    axes["scores"].set(xlabel="seconds", ylabel="score at each call", xlim=(0, seconds))
    axes["scores"].legend(loc="best")
    figure.savefig(path, dpi=90)


def main() -> None:
    """Prints a Markdown table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--picture", type=Path, metavar="FILE", help="also draw the memory, and the last model at work")
    args = parser.parse_args()
    clips, labels = np.load("test.npy"), np.load("labels.npy")
    spotters = list(map(Spotter, args.models))
    print("| Model | Accuracy | File | Arena, 32-bit | Arena, 64-bit |\n|---|--:|--:|--:|--:|")
    for spotter in spotters:
        accuracy = np.mean([spotter.scores(clip)[-1].argmax() for clip in clips] == labels)
        sizes = spotter.path.stat().st_size, spotter.footprint.arena_bytes, spotter.footprint.host_arena_bytes
        print(f"| {spotter.path.name} | {accuracy:.1%} | " + " | ".join(f"{size:,}" for size in sizes) + " |")
    if args.picture:
        label = speech.CLASSES.index("yes")
        clip = next(clip for clip in clips[labels == label] if spotters[-1].scores(clip)[-1, label] > 0.9)
        draw(spotters, clip, label, args.picture)


if __name__ == "__main__":
    main()
