"""Time the model A, or A and B side by side, on one input, and show the time by operator.

Each model runs in circleopt's interpreter, and a TFLite model also on LiteRT (with its default delegate) if that is
installed. A model with layers that our delegate may take gets a row for that too. A time is the median over rounds in
which the runs take turns. Speed is relative to the first row.

With --core, it counts the instructions of generated C under QEMU instead, and gives its flash and RAM. A and B are then
models, which are compiled as they are, or folders that `circleopt compile` wrote. Instructions are not cycles.

examples:
  circleopt bench kws.tflite kws.circle
  circleopt bench --core cortex-m4 kws.tflite firmware/kws
"""

import statistics
from argparse import Namespace
from functools import partial
from typing import Any

from .._board.emulator import CORES
from .._core import Error, Model, load, printable, read_contents
from .._model.arrays import Array
from .._run.generation import generate_samples
from .._run.runner import InterpreterRunner, Runner
from .._run.runtimes import INTERPRETER, RUNTIMES, Runtime, find_runtime, in_this_process
from .._run.samples import iterate_samples
from .._run.timing import time_by_operator, time_side_by_side
from .._support.table import table
from .bench_core import count_instructions
from .parser import Parser, at_least
from .terminal import print_json, print_lines, warn

_MAXIMUM_PROFILES = 25
_LONGEST_SECONDS = 3600
_TIMING_DEFAULTS = {"samples": None, "seed": 0, "signature": None, "runtime": None, "threads": 1, "seconds": 1.0}
_DELEGATED = ("STABLEHLO_COMPOSITE", "UNIDIRECTIONAL_SEQUENCE_LSTM")


def add_arguments(parser: Parser) -> None:
    add = parser.add_argument
    add("a", metavar="A", help="a .circle or .tflite file")
    add("b", metavar="B", nargs="?", help="a model with the same inputs")
    parser.add_samples("the first of these is the input")
    add("--signature", metavar="KEY", help="the signature to run (default: subgraph 0)")
    add("--runtime", choices=list(RUNTIMES), help="use this runtime alone; here litert has its default delegate")
    add("--threads", type=at_least(1), default=1, metavar="N", help="cores that a run may use (default: 1)")
    add("--seconds", type=float, default=1.0, metavar="X", help="time to spend on each row (default: 1)")
    add("--core", choices=CORES, help="count instructions on this emulated core")
    parser.add_json()


def run(args: Namespace) -> int:
    if args.core:
        if given := [name for name, default in _TIMING_DEFAULTS.items() if getattr(args, name) != default]:
            raise Error(f"--{given[0]} is for timing, and does not go with --core")
        return count_instructions(args)
    if not 0 < args.seconds <= _LONGEST_SECONDS:
        raise Error(f"--seconds must be above 0, and at most {_LONGEST_SECONDS}")
    models = [(path, load(path)) for path in (args.a, args.b) if path]
    # The second model may have had its shapes fixed, and then its input suits both.
    source = args.samples or generate_samples(models[-1][1], 1, args.seed, args.signature)
    rows: list[dict[str, Any]] = []
    runs = []
    for path, model in models:
        sample = next(iterate_samples(source, model, args.signature))
        for runtime in _runtimes(model, args.runtime):
            try:
                runner = _start(runtime, path, model, sample, args)
            except Error as error:
                if args.runtime or runtime == INTERPRETER.name:
                    raise Error(f"'{path}': {error}") from None
                warn(f"'{path}' is not timed: {error}")
                continue
            rows.append({"model": path, "runtime": runtime, "input_shapes": [array.shape for array in sample]})
            runs.append((runner, sample))

    calls = [partial(runner.run, sample, args.signature) for runner, sample in runs]
    for row, (runner, sample), times in zip(rows, runs, time_side_by_side(calls, args.seconds), strict=True):
        row.update(seconds=statistics.median(times), fastest=min(times), slowest=max(times))
        row["speed"] = rows[0]["seconds"] / row["seconds"]
        if isinstance(runner, InterpreterRunner):
            count = max(1, min(_MAXIMUM_PROFILES, int(args.seconds / row["seconds"] / 4)))
            costs = time_by_operator(runner.interpreter, sample, args.signature, count)
            row["operators"] = [{"code": code, "seconds": seconds, "calls": n} for code, seconds, n in costs]
    if args.json:
        print_json({"threads": args.threads, "runs": rows})
    else:
        _print(rows)
    return 0


def _runtimes(model: Model, asked: str | None) -> list[str]:
    if asked:
        return [asked]
    if model.format != "tflite" or RUNTIMES["litert"].missing():
        return [INTERPRETER.name]
    may_gain = any(op.code in _DELEGATED for graph in model.subgraphs for op in graph.operators)
    return ["litert", *(["litert-delegate"] if may_gain else []), INTERPRETER.name]


def _start(name: str, path: str, model: Model, sample: list[Array], args: Namespace) -> Runner:
    """A runner in this process, so that no pipe is timed. A trial in a child process first shows that this is safe."""
    runtime: Runtime = find_runtime("litert-xnnpack" if name == "litert" else name)
    content = None if runtime is INTERPRETER else read_contents(path)
    with runtime.start(model, content, args.threads) as trial:
        trial.run(sample, args.signature)
    return in_this_process(runtime).start(model, content, args.threads)


def _duration(seconds: float) -> str:
    unit, size = ("s", 1) if seconds >= 1 else ("ms", 1e-3) if seconds >= 1e-3 else ("us", 1e-6)
    return f"{seconds / size:.2f} {unit}"


def _print(rows: list[dict[str, Any]]) -> None:
    cells = [
        (
            r["model"],
            r["runtime"],
            *(_duration(r[key]) for key in ("seconds", "fastest", "slowest")),
            f"{r['speed']:.2f}x",
        )
        for r in rows
    ]
    print_lines(table([("model", "runtime", "median", "fastest", "slowest", "speed"), *cells], "<<>>>>"))
    for row in rows:
        if operators := row.get("operators"):
            total = sum(op["seconds"] for op in operators) or 1
            costs = [
                (op["code"], f"{op['calls']:,}", _duration(op["seconds"]), f"{op['seconds'] / total:.1%}")
                for op in operators
            ]
            print(f"\n{printable(row['model'])} in circleopt, by operator")
            print_lines(table([("operator", "calls", "time", "share"), *costs], "<>>>", "  "))
