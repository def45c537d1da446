"""Run the models A and B on the same inputs, and report how far B is from A. The exit status is 1 if they differ.

Every signature is compared, and state carries from sample to sample. Without --samples, inputs are generated.

examples:
  circleopt compare kws.tflite kws.circle
  circleopt compare float.tflite int8.tflite --samples clips/ --layers
"""

from argparse import Namespace

from .._compare.comparison import compare
from .._compare.error_plot import check_plot_path
from .._core import load
from .._run.generation import DEFAULT_COUNT
from .parser import Parser, at_least
from .terminal import paint, print_json, print_lines


def add_arguments(parser: Parser) -> None:
    add = parser.add_argument
    add("a", metavar="A", help="the model that is taken to be right")
    add("b", metavar="B", help="the model to check")
    parser.add_samples()
    add(
        "--count",
        type=at_least(1),
        default=DEFAULT_COUNT,
        metavar="N",
        help="samples to generate (default: %(default)s)",
    )
    parser.add_tolerance()
    add("--layers", action="store_true", help="also compare each tensor that both compute under one name")
    add("--plot", metavar="FILE", help="draw the error by layer, as .png, .svg or .pdf (needs Matplotlib)")
    add("--signature", metavar="KEY", help="compare this signature alone")
    add("--reset", action="store_true", help="forget the models' state before each sample")
    add("--runtime", default="circleopt", help="circleopt (the default), litert, or one for each: litert,circleopt")
    parser.add_json()


def run(args: Namespace) -> int:
    if args.plot:
        check_plot_path(args.plot)
    first, comma, second = args.runtime.partition(",")
    comparison = compare(
        load(args.a),
        load(args.b),
        args.samples,
        tolerance=args.tolerance,
        seed=args.seed,
        count=args.count,
        signature=args.signature,
        layers=args.layers or bool(args.plot),
        runtime=(first, second) if comma else first,
        reset=args.reset,
    )
    if args.json:
        print_json(comparison.to_dict())
    else:
        *details, verdict = str(comparison).split("\n")
        print_lines([*details, paint(verdict, "green" if comparison.ok else "red")])
    if args.plot and not comparison.problem:
        comparison.plot(args.plot)
    return 0 if comparison.ok else 1
