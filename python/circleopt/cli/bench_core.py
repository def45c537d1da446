"""`circleopt bench --core`: instructions, flash and RAM of generated C on an emulated Cortex-M."""

import tempfile
from argparse import Namespace
from dataclasses import asdict
from pathlib import Path

from .._board.cost import Cost, measure_folder
from .._board.emulator import missing_tools
from .._compile.compiler import compile
from .._core import Error, load
from .._support.table import table
from .._support.wording import plural
from .terminal import complain, print_json, print_lines

_CAVEAT = "Instructions are not cycles: QEMU models no pipeline, cache or flash wait state."


def count_instructions(args: Namespace) -> int:
    """Prints a row for each model, and fails if one gives wrong values on the core."""
    if problem := missing_tools():
        raise Error(problem)
    rows: list[tuple[str, Cost]] = []
    for path in filter(None, (args.a, args.b)):
        costs = _costs(path, args.core)
        rows += [(path if len(costs) == 1 else f"{path}: {cost.name}", cost) for cost in costs]
    if args.json:
        runs = [{"model": label, **asdict(cost)} for label, cost in rows]
        print_json({"core": args.core, "note": _CAVEAT, "runs": runs})
    else:
        header = ["model", "instructions", "per multiply-add", "flash", "arena", "stack"]
        print_lines(table([header, *([label, *_cells(cost)] for label, cost in rows)], "<>>>>>"))
        print(f"One call on an emulated {args.core}, built with -O2. Sizes are in bytes, and flash includes the code.")
        print(_CAVEAT)
    for label, cost in rows:
        if cost.wrong_values:
            complain(f"'{label}': its self-test finds {plural(cost.wrong_values, 'wrong value')} on the {args.core}")
    return int(any(cost.wrong_values for _, cost in rows))


def _costs(path: str, core: str) -> list[Cost]:
    if Path(path).is_dir():
        return measure_folder(Path(path), core)
    with tempfile.TemporaryDirectory(prefix="circleopt-") as folder:
        compile(load(path), folder)
        return measure_folder(Path(folder), core)


def _cells(cost: Cost) -> list[str]:
    per_multiply_add = f"{cost.instructions / cost.multiply_adds:.2f}" if cost.multiply_adds else ""
    sizes = (f"{size:,}" for size in (cost.flash_bytes, cost.arena_bytes, cost.stack_bytes))
    return [f"{cost.instructions:,}", per_multiply_add, *sizes]
