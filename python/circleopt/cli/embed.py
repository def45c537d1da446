"""Write MODEL as NAME.h and NAME.cc in FOLDER, for a TFLite Micro project.

They hold the model as an aligned array, a resolver with just its operators, the size of its arena, and the scales of
its inputs and outputs. For a streaming model they also keep its states from call to call.

examples:
  circleopt embed kws_int8.tflite firmware/model --name kws
"""

from argparse import Namespace

from .._core import load, printable
from .._embed.embedding import arena_bytes, as_embedded, embed
from .._optimize.memory import footprint
from .parser import Parser
from .terminal import print_json, print_lines


def add_arguments(parser: Parser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a model that TFLite Micro runs, as --target tflite-micro gives")
    add("folder", metavar="FOLDER", help="where to write; it is made if need be")
    add("--name", default="model", help="of the files, and the prefix of all names in them (default: model)")
    parser.add_json()


def run(args: Namespace) -> int:
    model = as_embedded(load(args.model))
    paths = embed(model, args.folder, args.name)
    size = footprint(model)
    arena = arena_bytes(size.arena_bytes)
    if args.json:
        print_json({"files": list(map(str, paths)), "file_bytes": size.file_bytes, "arena_bytes": arena})
    else:
        print_lines(f"wrote {printable(str(path))}" for path in paths)
        print(f"the model takes {size.file_bytes:,} bytes of flash, and an arena of {arena:,} on a 32-bit device")
    return 0
