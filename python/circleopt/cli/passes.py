"""List the passes, with their flags and settings. A star marks those in -O1."""

from __future__ import annotations

from .. import _core
from .._optimize.pass_flags import add_plugin_flag
from .._optimize.pass_reference import as_dict, as_markdown, as_text
from .terminal import print_json, print_lines

TYPE_CHECKING = False
if TYPE_CHECKING:
    from argparse import Namespace

    from .parser import Parser


def add_arguments(parser: Parser) -> None:
    parser.add_argument("word", metavar="WORD", nargs="?", default="", help="only those whose flags or help hold WORD")
    add_plugin_flag(parser)
    parser.add_json()
    parser.add_argument("--markdown", action="store_true", help="print the reference page of the manual")


def run(args: Namespace) -> int:
    word = args.word.lower().replace("-", "_")
    found = [info for info in _core.passes() if word in " ".join(as_text(info)).lower().replace("-", "_")]
    if not found and word:
        hint = _core.suggestion(word, [info.name for info in _core.passes()])
        raise _core.Error(f"no pass mentions '{args.word}'{hint}")
    if args.json:
        print_json([as_dict(info) for info in found])
    elif args.markdown:
        print(as_markdown(found), end="")
    else:
        print_lines(line for info in found for line in as_text(info))
    return 0
