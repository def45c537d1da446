"""Run MODEL on samples, in order, and print or save what it computes.

A streaming model takes whole clips: it is fed a few frames at a time, and gives what its original would.

examples:
  circleopt run kws.circle clip.npy
  circleopt run kws.circle --samples clips/ --output scores.npz
"""

from argparse import Namespace
from collections.abc import Iterable

import numpy as np

from .._core import Error, Model, load, printable
from .._model.arrays import Array
from .._run.array_files import save_arrays
from .._run.clips import Clips, clip_entry
from .._run.generation import generate_samples
from .._run.interpreter import Interpreter
from .._run.samples import count_samples, iterate_samples
from .._support.progress import progress
from .._support.wording import plural
from .parser import Parser, at_least
from .terminal import print_json, warn

Results = list[list[tuple[str, Array]]]


def add_arguments(parser: Parser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a .circle or .tflite file")
    add("source", metavar="SAMPLES", nargs="?", help="the same as --samples")
    parser.add_samples()
    add("--signature", metavar="KEY", help="the signature to run (default: subgraph 0)")
    add("--tensor", action="append", metavar="NAME", help="give this tensor in place of the outputs; may be repeated")
    add("-o", "--output", metavar="FILE", help="write a .npz file, with keys NAME or, for several samples, N/NAME")
    add("--threads", type=at_least(1), default=1, metavar="N", help="cores that a run may use (default: 1)")
    parser.add_json()


def run(args: Namespace) -> int:
    if args.output and not args.output.lower().endswith(".npz"):
        raise Error("--output needs a name that ends in .npz")
    if args.source and args.samples:
        raise Error("the samples were given twice")
    source = args.source or args.samples
    model = load(args.model)
    entry = clip_entry(model, args.signature)
    interpreter = Interpreter(model, args.threads)
    clips = Clips.of(model)
    if clips and args.tensor:
        raise Error("--tensor is not for a streaming model, whose tensors take another value in each call")
    samples, total = _samples(model, clips, source, args)
    if source is None and entry.inputs:
        warn("no --samples were given, so the input is a generated one")

    def results_of(sample: list[Array]) -> list[tuple[str, Array]]:
        if args.tensor:
            return list(interpreter.tensors(sample, args.tensor, args.signature).items())
        outputs = clips.run(interpreter.run, sample) if clips else interpreter.run(sample, args.signature)
        return list(zip(entry.output_names, outputs, strict=True))

    results = [results_of(sample) for sample in progress(samples, "running", total)]
    if args.output:
        save_arrays(args.output, results)
    if args.json:
        print_json({"samples": [[_described(name, array) for name, array in result] for result in results]})
    elif args.output:
        print(f"wrote the results of {plural(len(results), 'sample')} to {printable(args.output)}")
    else:
        _print(results)
    return 0


def _samples(
    model: Model, clips: Clips | None, source: str | None, args: Namespace
) -> tuple[Iterable[list[Array]], int | None]:
    """The samples, and their number if it is known."""
    if source is None:
        return clips.generate(1, args.seed) if clips else generate_samples(model, 1, args.seed, args.signature), 1
    if clips:
        return clips.load(source), clips.count(source)
    return iterate_samples(source, model, args.signature), count_samples(source, model, args.signature)


def _described(name: str, array: Array) -> dict[str, object]:
    return {"name": name, "dtype": str(array.dtype), "shape": array.shape, "values": array.tolist()}


def _print(results: Results) -> None:
    for number, result in enumerate(results):
        for name, array in result:
            print(
                f"{f'sample {number}, ' if len(results) > 1 else ''}{printable(name)}: {array.dtype}{list(array.shape)}"
            )
            print(np.array2string(array, max_line_width=110, precision=6, threshold=200))
