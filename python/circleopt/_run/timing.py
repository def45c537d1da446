"""Timing runs so that they can be compared."""

import statistics
import time
from collections.abc import Callable, Sequence

from .._model.arrays import Array
from .._support.progress import progress
from .interpreter import Interpreter

_ROUNDS = 15


def time_side_by_side(calls: Sequence[Callable[[], object]], seconds: float) -> list[list[float]]:
    """Seconds per call, for each call and round. The calls take turns, so that a busy spell slows all alike."""
    for call in calls:  # the first plans and packs
        call()
    once = [max(_time(call, 1), 1e-7) for call in calls]
    rounds = max(3, min(_ROUNDS, int(seconds / max(once))))
    repeats = [max(1, int(seconds / rounds / taken)) for taken in once]
    times = [list(map(_time, calls, repeats)) for _ in progress(range(rounds), "timing")]
    return [list(column) for column in zip(*times, strict=True)]


def _time(call: Callable[[], object], repeats: int) -> float:
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    return (time.perf_counter() - start) / repeats


def time_by_operator(
    interpreter: Interpreter, sample: list[Array], signature: str | None, runs: int
) -> list[tuple[str, float, int]]:
    """For each kind of operator, its seconds and its calls in one run, the slowest first."""
    profiles = [interpreter.profile(sample, signature) for _ in range(runs)]
    totals: dict[str, tuple[float, int]] = {}
    for op, (_, calls) in profiles[-1].items():
        seconds = statistics.median(profile[op][0] for profile in profiles if op in profile)
        before = totals.get(op.code, (0.0, 0))
        totals[op.code] = before[0] + seconds, before[1] + calls
    return sorted(((code, *total) for code, total in totals.items()), key=lambda row: -row[1])
