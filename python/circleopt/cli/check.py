"""Check MODEL against the rules in RULE_FILE. The exit status is 1 if one fails.

A rule is a line such as:
  RULE "NO_LOOP" $(op_count WHILE) '=' 0

The functions are verify_file_format, op_count NAME, all_op_count, const_count WORD, op_version NAME,
tensor_shape NAME, tensor_dtype NAME, conv2d_weight_not_constant, file_size and subgraph_count.
"""

from __future__ import annotations

from pathlib import Path

from ..rules import check
from .terminal import paint, print_json, print_lines, warn

TYPE_CHECKING = False
if TYPE_CHECKING:
    from argparse import Namespace

    from .parser import Parser


def add_arguments(parser: Parser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a .circle or .tflite file")
    parser.add_argument("rules", metavar="RULE_FILE")
    parser.add_json()


def run(args: Namespace) -> int:
    result = check(args.model, Path(args.rules))
    for message in result.warnings:
        warn(message)
    if args.json:
        print_json(result.to_dict())
    else:
        print_lines(str(verdict) if verdict.ok else paint(str(verdict), "red") for verdict in result.verdicts)
        print(result.summary())
    return 0 if result.ok else 1
