"""Quantize the float model IN to TFLite's integer specification, and write it to OUT.

Recurrent layers are lowered first. Every operator that stays in float is listed, with the reason.

examples:
  circleopt quantize --samples clips/ kws.tflite kws_int8.tflite
  circleopt quantize --samples frames.npy --state h_in=h_out --io-type int8 step.tflite step_int8.tflite
  circleopt quantize --activations float32 kws.tflite kws_small.tflite
"""

import os
from argparse import Namespace

from .._core import Error, format_of_path, load, printable
from .._optimize.report import count_line
from .._support.wording import plural
from ..quantization import quantize_with_report
from ..quantization.feeding import CalibrationSamples
from .parser import Parser
from .terminal import complain, paint, print_json, print_lines


def add_arguments(parser: Parser) -> None:
    add = parser.add_argument
    add("input", metavar="IN", help="a float .circle or .tflite file")
    add("output", metavar="OUT", help="the file to write")
    add(
        "--samples",
        action="append",
        metavar="[KEY=]PATH",
        help="typical inputs: a .npz or .npy file, or a folder of them; with KEY, for that signature (may be repeated)",
    )
    add(
        "--activations",
        default="int8",
        metavar="TYPE",
        help="int8 (the default) or int16; for weights alone, float32 or dynamic (LiteRT only)",
    )
    add("--io-type", default="float32", metavar="TYPE", help="float32 (the default), the activations' type, or uint8")
    add("--input-type", metavar="TYPE", help="as --io-type, for the inputs alone")
    add("--output-type", metavar="TYPE", help="as --io-type, for the outputs alone")
    add("--state", action="append", default=[], metavar="INPUT=OUTPUT", help="a streaming state (may be repeated)")
    add("--smooth", type=float, metavar="ALPHA", help="apply SmoothQuant first; 0.5 is usual")
    add("--keep-float", action="append", default=[], metavar="NAME", help="an operator code, or the name of a result")
    add("--target", help="tflite for LiteRT alone, or tflite-micro to fail unless that runs OUT too")
    add("--strict", action="store_true", help="fail, and write nothing, if an operator is left in float")
    parser.add_json()


def _state(words: list[str]) -> dict[str, str]:
    for word in words:
        if "=" not in word:
            raise Error(f"--state takes INPUT=OUTPUT, not '{printable(word)}'")
    return dict(word.split("=", 1) for word in words)


def _samples(words: list[str] | None, keys: list[str]) -> CalibrationSamples | None:
    if not words:
        return None
    keyed = {key: path for key, _, path in (word.partition("=") for word in words) if path and key in keys}
    if len(keyed) == len(words):
        return keyed
    if len(words) > 1:
        raise Error(f"several --samples must each be KEY=PATH for another signature: {', '.join(map(printable, keys))}")
    return words[0]


def run(args: Namespace) -> int:
    file_format = format_of_path(args.output)
    model, size_before = load(args.input), os.path.getsize(args.input)
    quantized, report = quantize_with_report(
        model,
        _samples(args.samples, [signature.key for signature in model.signatures]),
        args.activations,
        input_type=args.input_type or args.io_type,
        output_type=args.output_type or args.io_type,
        state=_state(args.state),
        smooth=args.smooth,
        keep_float=args.keep_float,
        target=args.target,
    )
    left = len(report.float_operators)
    failure = f"--strict: {plural(left, 'operator')} left in float" if args.strict and left else None
    size = None if failure else quantized.save(args.output, file_format)
    if args.json:
        sizes = None if size is None else {"before": size_before, "after": size}
        print_json({"ok": not failure, "error": failure, **report.to_dict(), "bytes": sizes})
    else:
        *remarks, summary = str(report).split("\n")
        print_lines([*(paint(line, "yellow") for line in remarks), summary])
        print_lines([] if size is None else [count_line("bytes", size_before, size)])
    if failure:
        complain(f"{failure}; nothing was written")
    return 1 if failure else 0
