"""Compile MODEL to C99 in FOLDER: no interpreter, no heap, and only the kernels that it uses.

It runs -O1, and streams and quantizes if asked. NAME.h declares NAME_reset(arena) and NAME_run(arena, inputs, outputs).

examples:
  circleopt compile --verify kws.tflite firmware/model
  circleopt compile --stream --activations int8 --samples clips/ --io-type int8 --name kws kws.tflite firmware/kws
"""

from argparse import Namespace

from .._compare.error_plot import check_plot_path
from .._compile.compiler import compile
from .._core import load, printable
from .._optimize.pass_flags import add_pass_flags, selected_passes
from .._optimize.verification import VerificationError
from .._support.wording import plural
from .parser import Parser
from .quantize import parse_state
from .terminal import complain, print_json, warn

_PASS_FLAGS = ("stream", "frames", "time_axis", "input_shape", "dynamic_batch_to_single_batch", "unroll_limit")


def add_arguments(parser: Parser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a .circle or .tflite file")
    add("folder", metavar="FOLDER", help="where to write; it is made if need be")
    add("--name", default="model", help="of the files, and the prefix of all public names in them (default: model)")
    add("--activations", metavar="TYPE", help="quantize: to int8 or int16, or with float32 the weights alone")
    add("--io-type", default="float32", metavar="TYPE", help="float32 (the default), the activations' type, or uint8")
    add("--input-type", metavar="TYPE", help="as --io-type, for the inputs alone")
    add("--output-type", metavar="TYPE", help="as --io-type, for the outputs alone")
    add("--keep-float", action="append", default=[], metavar="NAME", help="an operator code, or the name of a result")
    add("--state", action="append", default=[], metavar="INPUT=OUTPUT", help="a state that the caller feeds back")
    add(
        "--optimize_for",
        metavar="speed|memory",
        help="memory (the default) runs any layers frame by frame where that shrinks the arena; "
        "speed only those around a recurrent layer",
    )
    add("--verify", action="store_true", help="build with $CC or cc, and write nothing if values differ from MODEL's")
    parser.add_samples("typical inputs, for quantization and for --verify")
    parser.add_tolerance()
    add("--plot", metavar="FILE", help="draw the arena over time, as .png, .svg or .pdf")
    parser.add_json()
    add_pass_flags(parser, _PASS_FLAGS)


def run(args: Namespace) -> int:
    if args.plot:
        check_plot_path(args.plot)
    passes, options = selected_passes(args)
    try:
        compiled = compile(
            load(args.model),
            args.folder,
            args.name,
            passes=passes,
            options=options,
            optimize_for=args.optimize_for,
            activations=args.activations,
            samples=args.samples,
            input_type=args.input_type or args.io_type,
            output_type=args.output_type or args.io_type,
            keep_float=args.keep_float,
            state=parse_state(args.state),
            verify=args.verify,
            tolerance=args.tolerance,
            seed=args.seed,
        )
    except VerificationError as error:
        if args.json and error.report:
            print_json({"ok": False, "error": str(error), **error.report.to_dict()})
        complain(f"{error}; nothing was written")
        return 1
    for event in compiled.report.warnings:
        warn(str(event))
    if args.plot:
        compiled.plot(args.plot)
    if args.json:
        print_json({"ok": True, "error": None, **compiled.to_dict()})
    else:
        print(compiled)
        print(f"wrote {plural(len(compiled.files), 'file')} to {printable(args.folder)}")
    return 0
