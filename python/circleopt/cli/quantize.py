"""Quantize the float model IN to TFLite's integer specification, and write it to OUT.

A recurrent layer computes in 16 bits; with --unroll_while it is unrolled first, and computes in the activations' type.
Every operator that stays in float is listed, with the reason.

examples:
  circleopt quantize --samples clips/ kws.tflite kws_int8.tflite
  circleopt quantize --samples clips/ --target tflite-micro --optimize_for memory --verify kws.tflite kws_micro.tflite
  circleopt quantize --samples clips/ --target tflite-micro --stream --io-type int8 kws.tflite kws_stream.tflite
  circleopt quantize --activations float32 kws.tflite kws_small.tflite
"""

import os
from argparse import Namespace

from .._core import Error, format_of_path, format_of_target, load, printable
from .._optimize.pass_flags import add_pass_flags, selected_passes
from .._optimize.pipeline import TARGETS
from .._optimize.report import count_line
from .._optimize.verification import VerificationError
from .._support.wording import plural
from ..quantization import QuantizationReport, quantize_with_report
from ..quantization.feeding import CalibrationSamples
from .parser import Parser
from .terminal import complain, paint, print_json, print_lines, warn

_FLAGS_OF_OPTIMIZE = (
    "dynamic_batch_to_single_batch",
    "frames",
    "input_shape",
    "optimize_for",
    "remove_other_signatures",
    "stream",
    "time_axis",
    "unroll_limit",
    "unroll_while",
)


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
    add("--target", help=f"what will run OUT: {', '.join(TARGETS)} (default: LiteRT, and TFLite Micro if it can)")
    parser.add_memory_limits()
    add("--verify", action="store_true", help="run OUT on the first samples, and write nothing if it loses the signal")
    parser.add_tolerance("a signal-to-noise ratio of 20 dB is enough")
    parser.add_runtime("what runs OUT for --verify (default: the target's own runtime, if it is installed)")
    add("--strict", action="store_true", help="fail, and write nothing, if an operator is left in float")
    parser.add_json()
    add_pass_flags(parser, _FLAGS_OF_OPTIMIZE)


def parse_state(words: list[str]) -> dict[str, str]:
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
    if args.target and file_format == "tflite" and format_of_target(args.target.lower()) == "circle":
        raise Error(f"--target {printable(args.target)} needs an OUT that ends in .circle")
    if not args.verify and any(value is not None for value in (args.tolerance, args.runtime, args.timeout)):
        raise Error("--tolerance, --runtime and --timeout are for --verify")
    model, size_before = load(args.input), os.path.getsize(args.input)
    passes, options = selected_passes(args)
    try:
        quantized, report = quantize_with_report(
            model,
            _samples(args.samples, [signature.key for signature in model.signatures]),
            args.activations,
            input_type=args.input_type or args.io_type,
            output_type=args.output_type or args.io_type,
            state=parse_state(args.state),
            smooth=args.smooth,
            keep_float=args.keep_float,
            target=args.target,
            passes=passes,
            options=options,
            verify=args.verify,
            tolerance=args.tolerance,
            runtime=args.runtime,
            timeout=args.timeout,
            arena_limit=args.arena_limit,
            flash_limit=args.flash_limit,
        )
    except VerificationError as error:
        return _finish(args, None, None, str(error))
    if args.strict and report.float_operators:
        return _finish(args, report, None, f"--strict: {plural(len(report.float_operators), 'operator')} left in float")
    return _finish(args, report, (size_before, quantized.save(args.output, file_format)), None)


def _finish(
    args: Namespace, report: QuantizationReport | None, sizes: tuple[int, int] | None, failure: str | None
) -> int:
    for warning in report.warnings if report else ():
        warn(warning)
    for warning in report.memory.warnings if report and report.memory else ():
        warn(f"memory: {warning}")
    if args.json:
        size = {"before": sizes[0], "after": sizes[1]} if sizes else None
        print_json({"ok": not failure, "error": failure, **(report.to_dict() if report else {}), "bytes": size})
    elif report:
        print_lines([*(paint(line, "yellow") for line in report.remarks()), report.summary()])
        if report.snr_db is not None:
            print(f"{'signal':<10} {report.snr_db:.1f} dB above the noise, on the first samples")
        print_lines([count_line("bytes", *sizes)] if sizes else [])
        print_lines(report.memory.lines(with_file=False) if report.memory else [])
        if report.comparison:
            print(paint(f"{'verified':<10} on {report.comparison.runtimes[1]}: {report.comparison.summary()}", "green"))
    if failure:
        complain(f"{failure}; nothing was written")
    return 1 if failure else 0
