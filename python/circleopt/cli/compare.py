"""Run the models A and B on the same inputs, and report how far B is from A. The exit status is 1 if they differ.

Every signature is compared, and state carries from sample to sample. Without --samples, inputs are generated.

examples:
  circleopt compare kws.tflite kws.circle
  circleopt compare float.tflite int8.tflite --samples clips/ --labels labels.txt
  circleopt compare kws.tflite kws_micro.tflite --runtime circleopt,tflite-micro
"""

from argparse import Namespace

from .._compare.compare import compare
from .._compare.error_plot import check_plot_path
from .._core import Model, load, read_contents
from .._run.generation import DEFAULT_COUNT
from .._run.runtimes import COMMAND_PREFIX, INTERPRETER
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
    add("--labels", metavar="FILE", help="report accuracy against these classes: a .npy file, or a number a line")
    parser.add_runtime("what runs both models (default: circleopt), or one for each, as in circleopt,litert")
    parser.add_json()


def run(args: Namespace) -> int:
    if args.plot:
        check_plot_path(args.plot)
    first, second = _runtimes(args.runtime or INTERPRETER.name)
    comparison = compare(
        _read(args.a, first),
        _read(args.b, second),
        args.samples,
        tolerance=args.tolerance,
        seed=args.seed,
        count=args.count,
        signature=args.signature,
        layers=args.layers or bool(args.plot),
        runtime=(first, second),
        reset=args.reset,
        labels=args.labels,
        timeout=args.timeout,
    )
    if args.json:
        print_json(comparison.to_dict())
    else:
        *details, verdict = str(comparison).split("\n")
        print_lines([*details, paint(verdict, "green" if comparison.ok else "red")])
    if args.plot and not comparison.problem:
        comparison.plot(args.plot)
    return 0 if comparison.ok else 1


def _runtimes(given: str) -> tuple[str, str]:
    first, comma, second = given.partition(",")
    return (first, second) if comma and not given.startswith(COMMAND_PREFIX) else (given, given)


def _read(path: str, runtime: str) -> Model | bytes:
    """Another runtime must get the file as it is, and not as we would save it."""
    model = load(path)
    return model if runtime == INTERPRETER.name else read_contents(path)
