"""Build the model OUT from the text recipe IN. OUT's suffix (.circle or .tflite) chooses the format.

With --reverse, write the model IN as the recipe OUT, or to standard output if OUT is -.

examples:
  circleopt chef test.recipe test.tflite
  circleopt chef --reverse --gaussian-above 100 kws.tflite kws.recipe
"""

from __future__ import annotations

import sys
from pathlib import Path

from .. import _core
from .._core import Error
from ..recipes import chef, to_recipe
from .parser import at_least

TYPE_CHECKING = False
if TYPE_CHECKING:
    from argparse import Namespace

    from .parser import Parser


def add_arguments(parser: Parser) -> None:
    add = parser.add_argument
    add("input", metavar="IN", help="a recipe; with --reverse, a model")
    add("output", metavar="OUT", help="the file to write")
    add("--seed", type=at_least(0), metavar="N", help="seed of the gaussian fillers (default: 0)")
    add("--reverse", action="store_true", help="make a recipe that builds the same model, bit for bit")
    add(
        "--gaussian-above",
        type=at_least(0),
        metavar="N",
        help="with --reverse: give float and quantized constants of more than N elements a gaussian filler",
    )


def run(args: Namespace) -> int:
    if args.reverse:
        _reverse(args)
    else:
        if args.gaussian_above is not None:
            raise Error("--gaussian-above is for --reverse")
        chef(Path(args.input), args.seed or 0).save(args.output)
    return 0


def _reverse(args: Namespace) -> None:
    if args.seed is not None:
        raise Error("--seed is for building a model, not for --reverse")
    if args.output.lower().endswith((".circle", ".tflite")):
        raise Error(f"with --reverse OUT is a recipe, and '{args.output}' is named like a model")
    recipe = to_recipe(_core.load(args.input), gaussian_above=args.gaussian_above).encode()
    if args.output == "-":
        sys.stdout.buffer.write(recipe)
    else:
        _core.write_contents(args.output, recipe)
