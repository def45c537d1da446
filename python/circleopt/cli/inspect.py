"""Show MODEL: by default a summary of its interface, operators and recurrent layers, and a command for each target.

examples:
  circleopt inspect kws.tflite
  circleopt inspect kws.tflite --graph | less
  circleopt inspect kws.tflite --picture kws.svg
"""

import os
from argparse import Namespace
from typing import Any

from .._core import Model, load, printable
from .._inspect.picture import draw
from .._inspect.summary import graph_data, summarize, summary_lines
from .parser import Parser
from .terminal import print_json, print_lines


def add_arguments(parser: Parser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a .circle or .tflite file")
    add("--graph", action="store_true", help="print every operator of every subgraph; with --json, add them")
    add("--picture", metavar="FILE", help="draw it, loop bodies included: .dot, or with Graphviz .svg, .png or .pdf")
    parser.add_json()


def run(args: Namespace) -> int:
    model = load(args.model)
    if args.picture:
        draw(model, args.picture)
    if args.json:
        summary = _summarize_file(model, args.model)
        indices = {subgraph: index for index, subgraph in enumerate(model.subgraphs)}
        for subgraph, index in indices.items() if args.graph else ():
            summary["subgraphs"][index].update(graph_data(subgraph, indices))
        print_json(summary)
    elif args.graph:
        print(model, end="")
    elif args.picture:
        print(f"wrote {printable(args.picture)}")
    else:
        print_lines(summary_lines(_summarize_file(model, args.model)))
    return 0


def _summarize_file(model: Model, path: str) -> dict[str, Any]:
    """A model knows only the size at which we would save it, which is not quite that of another program's file."""
    summary = summarize(model, path)
    for target in summary["targets"].values():
        for as_it_is in target["memory"][:1]:
            as_it_is["file_bytes"] = os.path.getsize(path) or as_it_is["file_bytes"]
    return summary
