"""Run passes over the model IN, and write it to OUT, whose suffix (.circle or .tflite) chooses the format.

Shapes are inferred and dead subgraphs removed whatever the flags. A failure leaves OUT as it was, and IN may be OUT.

examples:
  circleopt optimize --fuse_gru --verify kws.tflite kws.circle
  circleopt optimize -O1 --target tflite-micro kws.tflite kws_micro.tflite
"""

from __future__ import annotations

import os
import warnings

from .. import _core
from .._core import Error
from .._optimize.memory import Budget
from .._optimize.optimizer import apply_within
from .._optimize.pass_flags import add_pass_flags, excluded_passes, selected_passes
from .._optimize.pipeline import TARGETS, Pipeline
from .._optimize.report import count_line
from .._support.wording import plural
from .terminal import complain, paint, print_json, print_lines, warn

TYPE_CHECKING = False
if TYPE_CHECKING:
    from argparse import Namespace

    from .._optimize.report import Report
    from .parser import Parser


def add_arguments(parser: Parser) -> None:
    parser.usage = "%(prog)s [--PASS ...] [-O1] [--target TARGET] [--verify] [--explain] [--strict] IN OUT"
    add = parser.add_argument
    add("input", metavar="IN", nargs="?", help="a .circle or .tflite file")
    add("output", metavar="OUT", nargs="?", help="the file to write")
    add("-O1", "--O1", action="store_true", help="all passes that are safe to deploy (marked * below)")
    add("--target", help=f"what will run OUT: {', '.join(TARGETS)} (default: by OUT's suffix)")
    parser.add_memory_limits()
    add("--verify", action="store_true", help="run both models, and write nothing if values differ")
    parser.add_samples("inputs for --verify")
    parser.add_tolerance()
    parser.add_runtime("what runs OUT for --verify (default: the target's own runtime, if it is installed)")
    add("--explain", action="store_true", help="give the reason for every declined candidate")
    add("--strict", action="store_true", help="fail, and write nothing, if a loop is declined")
    parser.add_json()
    add("--config", metavar="FILE", help="read flags and paths from the [one-optimize] section of a onecc file")
    add("-V", "--verbose", action="store_true", help="list every change and every declined candidate")
    add("--mute_warnings", action="store_true", help="print no warnings")
    add(
        "--disable_validation",
        action="store_true",
        help="has no effect: an operator that breaks its shape rule never stops circleopt, and is left as it is",
    )
    add_pass_flags(parser)
    for path in parser.values_of("--config")[-1:]:
        from .config import apply_config

        apply_config(parser, path)


def run(args: Namespace) -> int:
    if not args.input or not args.output:
        raise Error(f"both IN and OUT are needed; see {args.program} --help")
    if not args.verify and any(x is not None for x in (args.samples, args.tolerance, args.runtime, args.timeout)):
        raise Error("--samples, --tolerance, --runtime and --timeout are for --verify")
    if args.mute_warnings:
        warnings.simplefilter("ignore")
    for note in getattr(args, "config_notes", ()):
        warnings.warn(note, stacklevel=1)
    file_format = _format_of(args)
    passes, options = selected_passes(args)
    pipeline = Pipeline(passes, int(args.O1), options, args.target or file_format, excluded_passes(args))
    if pipeline.target not in TARGETS:
        raise Error(f"no model file is written for --target {pipeline.target}: use circleopt compile")
    if file_format == "tflite" and pipeline.format == "circle":
        raise Error(f"--target {pipeline.target} needs an OUT that ends in .circle")

    original = _core.load(args.input)
    size_before = os.path.getsize(args.input)
    budget = Budget(args.arena_limit, args.flash_limit)
    model, report, pipeline = apply_within(pipeline, original, budget, may_edit=not args.verify, file_bytes=size_before)
    failure = None
    content = None
    if args.strict and report.declined_loops:
        loops = {(event.subgraph, event.tensor) for event in report.declined_loops}
        failure = f"--strict: {plural(len(loops), 'loop')} declined"
    elif args.verify:
        from .._optimize.verification import VerificationError, verify_result

        content = model.to_bytes(file_format)
        try:
            verify_result(
                original, content, pipeline, report, args.samples, args.tolerance, args.seed, args.runtime, args.timeout
            )
        except VerificationError as error:
            failure = str(error)

    if failure:
        sizes = None
    elif content is None:
        sizes = size_before, model.save(args.output, file_format)
    else:  # the very bytes that were verified
        _core.write_contents(args.output, content)
        sizes = size_before, len(content)
    _core.keep_until_exit(model)
    _show(args, report, sizes, failure)
    if failure:
        complain(f"{failure}; nothing was written")
    return 1 if failure else 0


def _format_of(args: Namespace) -> str:
    if args.program == "circle2circle" and not args.output.lower().endswith(".tflite"):
        return "circle"  # ONE's scripts name their outputs freely
    return _core.format_of_path(args.output)


def _show(args: Namespace, report: Report, sizes: tuple[int, int] | None, failure: str | None) -> None:
    if not args.mute_warnings:
        for event in report.warnings:
            warn(str(event))
    if args.json:
        size = {"before": sizes[0], "after": sizes[1]} if sizes else None
        print_json({"ok": not failure, "error": failure, **report.to_dict(), "bytes": size})
        return
    print_lines(report.change_lines(every=args.verbose))
    declined = report.declined if args.explain or args.verbose else report.declined_loops
    print_lines(paint(str(event), "yellow") for event in declined)
    print_lines(report.count_lines())
    if sizes:
        print(count_line("bytes", *sizes))
    if report.memory:
        print_lines(report.memory.lines(with_file=False))
    if report.comparison is not None and not failure:
        print(paint(report.verdict(), "green" if report.comparison.ok else "yellow"))
