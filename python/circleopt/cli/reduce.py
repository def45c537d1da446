"""Shrink the model IN to a minimal one that still shows a fault, and write it to OUT with its recipe and samples.

The fault is one of: a command fails (--check), the values differ from LiteRT's (--litert), or passes change the values
(their flags, -O1 or --target). OUT holds the best result so far at all times, so Ctrl-C loses nothing.

examples:
  circleopt reduce big.tflite small.tflite --litert
  circleopt reduce big.tflite small.tflite --fuse_gru --samples clips/
  circleopt reduce big.circle small.circle --check "./run_on_board {model} {sample}"
"""

import signal
import threading
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .._core import Error, format_of_path, load, printable, write_contents
from .._optimize.pass_flags import add_pass_flags, selected_passes
from .._optimize.pipeline import TARGETS
from .._optimize.report import count_line
from .._run.generation import generate_samples
from .._support.wording import quoted_path
from ..recipes import to_recipe
from ..reduction import MODES, CommandFails, DiffersFromLiteRT, PassesChangeValues, Reduction, reduce
from ..reduction.case import save_samples
from ..reduction.checks import DEFAULT_TIMEOUT, Check
from . import INTERRUPTED
from .parser import Parser
from .terminal import print_json, print_lines


def add_arguments(parser: Parser) -> None:
    parser.usage = "%(prog)s IN OUT (--check COMMAND | --litert | --PASS ...) [--samples PATH] [--mode MODE]"
    add = parser.add_argument
    add("input", metavar="IN", help="a .circle or .tflite file that shows the fault")
    add("output", metavar="OUT", help="NAME.circle or NAME.tflite; NAME.recipe and NAME.samples.npz go beside it")
    add(
        "--check",
        metavar="COMMAND",
        help="the fault shows if this exits with a status other than 0. It is run without a shell, with paths in the "
        "place of {model} and {sample}, or with both appended",
    )
    add("--fail-text", metavar="TEXT", help="with --check: the fault shows if the command prints this")
    add("--litert", action="store_true", help="the fault shows if LiteRT and the interpreter differ")
    add("-O1", "--O1", action="store_true", help="the fault shows if the passes of -O1 change the values")
    add("--target", help=f"lower for this target after the passes: {', '.join(TARGETS)}")
    parser.add_samples()
    parser.add_tolerance()
    add("--mode", choices=MODES, default=MODES[0], help="how cuts are searched for (default: %(default)s)")
    add("--signature", metavar="KEY", help="the signature to reduce (default: subgraph 0)")
    add(
        "--timeout",
        type=float,
        default=DEFAULT_TIMEOUT,
        metavar="SECONDS",
        help="a check that takes longer hangs (default: %(default)g)",
    )
    parser.add_json()
    add_pass_flags(parser)


def run(args: Namespace) -> int:
    file_format = format_of_path(args.output)
    files = _Files(Path(args.output), [args.input, args.samples])
    with _check_of(args, file_format) as check, _terminating_as_ctrl_c():
        model = load(args.input)
        if model.format != file_format:  # so that what is checked is what is written
            model = load(model.to_bytes(file_format))
        samples = args.samples or generate_samples(model, seed=args.seed, signature=args.signature)
        try:
            result = reduce(model, samples, check, mode=args.mode, signature=args.signature, on_progress=files.update)
        finally:
            files.finish()
    counts = len(model.operators), len(result.model.operators)
    if args.json:
        print_json(
            {
                "fault": check.fault,
                "operators": {"before": counts[0], "after": counts[1]},
                "failing": result.failing,
                "checks": result.checks,
                "interrupted": result.interrupted,
                **{name: str(path) for name, path in files.paths.items()},
            }
        )
    else:
        print_lines(
            [
                f"{check.fault}, on sample {result.failing}",
                f"{count_line('operators', *counts)}, after {result.checks} checks",
                *(f"wrote {printable(str(path))}" for path in files.paths.values()),
            ]
        )
    return INTERRUPTED if result.interrupted else 0


def _check_of(args: Namespace, file_format: str) -> Check:
    passes, options = selected_passes(args)
    has_passes = bool(passes or options or args.O1 or args.target)
    if (args.check is not None) + args.litert + has_passes != 1:
        raise Error(f"name the fault with one of --check COMMAND, --litert, or passes; see {args.program} --help")
    if args.check is not None:
        if args.tolerance is not None:
            raise Error("--tolerance is for --litert and for passes")
        return CommandFails(args.check, text=args.fail_text, format=file_format, timeout=args.timeout)
    if args.fail_text is not None:
        raise Error("--fail-text is for --check")
    if args.litert:
        return DiffersFromLiteRT(tolerance=args.tolerance, timeout=args.timeout)
    return PassesChangeValues(
        passes,
        level=int(args.O1),
        options=options,
        target=args.target,
        plugins=args.plugin or (),
        tolerance=args.tolerance,
        timeout=args.timeout,
    )


class _Files:
    """The model and its samples are written at each step. The recipe of a large model is slow, so it comes last."""

    def __init__(self, output: Path, sources: list[str | None]) -> None:
        self.paths = {
            "model": output,
            "recipe": output.with_suffix(".recipe"),
            "samples": output.with_suffix(".samples.npz"),
        }
        self._best: Reduction | None = None
        for path in self.paths.values():
            if any(source and Path(source).resolve() == path.resolve() for source in sources):
                raise Error(f"{quoted_path(path)} would be overwritten: choose another OUT")

    def update(self, best: Reduction) -> None:
        self._best = best
        best.model.save(self.paths["model"])
        save_samples(self.paths["samples"], best.samples)
        self.paths["recipe"].unlink(missing_ok=True)  # it is another model's

    def finish(self) -> None:
        if self._best:
            self.update(self._best)  # it may have been interrupted
            write_contents(self.paths["recipe"], to_recipe(self._best.model).encode())


@contextmanager
def _terminating_as_ctrl_c() -> Iterator[None]:
    """So that `timeout` or `kill` also leaves all three files, and no check running."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
