"""The search for the smallest case that fails."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from .._core import Error, Model
from .._model.arrays import Array
from .._model.entries import find_entry
from .._model.nesting import METADATA
from .._run.generation import generate_samples
from .._run.samples import Samples, load_samples
from .._support.progress import Progress
from .._support.wording import plural
from .bypassing import Bypasses
from .case import Case
from .cutting import Cutter, Piece, copy_interface

MODES = ("bisect", "linear")

Check = Callable[[Model, list[Array]], object]


@dataclass(frozen=True, repr=False)
class Reduction:
    """What `reduce` found."""

    model: Model
    """The smallest model that showed the fault."""
    samples: list[list[Array]]
    """What each of the given samples brings to the model's inputs, in order."""
    failing: int
    """The position in `samples` of one that shows the fault."""
    checks: int
    """How often `fails` was called."""
    interrupted: bool = False
    """Ctrl-C ended the search, so a smaller model may fail too."""

    def __repr__(self) -> str:
        return (
            f"<Reduction to {plural(len(self.model.operators), 'operator')}, failing on sample {self.failing}"
            f"{', interrupted' * self.interrupted}>"
        )


def reduce(
    model: Model,
    samples: Samples | None,
    fails: Check,
    *,
    mode: str = "bisect",
    signature: str | None = None,
    on_progress: Callable[[Reduction], object] | None = None,
) -> Reduction:
    """A minimal part of `model` for which `fails(candidate, sample)` is true on some sample, and its inputs.

    `samples` of None are generated. `mode` is "bisect" or "linear". `on_progress` is given each result that is the best
    so far, the model itself first. Ctrl-C returns the last of those, marked as `interrupted`.
    """
    if mode not in MODES:
        raise Error(f"the mode is {' or '.join(MODES)}, not {mode!r}")
    if not callable(fails):
        raise Error(f"`fails` must be a function of a model and a sample, not {type(fails).__name__}")
    entry = find_entry(model, signature)
    start = model.copy()
    if entry.subgraph is not model.main:
        start = entry.subgraph.extract()
        copy_interface(model, start, entry.inputs, entry.outputs, signature)
    case = Case(start, generate_samples(start) if samples is None else load_samples(samples, start))
    with Progress("reducing", len(start.operators)) as bar:
        search = _Search(case, fails, mode == "bisect", bar, on_progress)
        try:
            search.run()
            result = search.result()
        except KeyboardInterrupt:
            if not search.has_failed:
                raise
            result = replace(search.result(), interrupted=True)
    if result.interrupted:
        warnings.warn("interrupted: the result is the smallest so far, and may not be minimal", stacklevel=2)
    if search.case.has_stand_ins:
        warnings.warn("the interpreter cannot compute some values at a cut, so made-up ones stand in", stacklevel=2)
    if METADATA in model.metadata and METADATA not in result.model.metadata:
        warnings.warn("the reduced model has other outputs, so their nesting was dropped", stacklevel=2)
    return result


class _Search:
    def __init__(
        self, case: Case, fails: Check, bisects: bool, bar: Progress, on_progress: Callable[[Reduction], object] | None
    ) -> None:
        self._best = case, 0  # with the sample that fails: one value, so that an interruption cannot part them
        self._fails, self._bisects, self._bar, self._on_progress = fails, bisects, bar, on_progress
        self._checks = 0
        self.has_failed = False

    @property
    def case(self) -> Case:
        return self._best[0]

    def result(self) -> Reduction:
        case, failing = self._best
        return Reduction(case.model.copy(), [_copied(sample) for sample in case.samples], failing, self._checks)

    def run(self) -> None:
        if not self.attempt(self.case):
            count = len(self.case.samples)
            which = "the sample" if count == 1 else f"any of the {count} samples"
            raise Error(f"the model does not fail to begin with, on {which}, so there is nothing to reduce")
        _Cuts(self, self._bisects).run()
        while self._enter_subgraph() or self._bypass():
            _Cuts(self, self._bisects).run()

    def attempt(self, case: Case) -> bool:
        """Takes `case` as the best if it fails on any sample. The one that failed last time is tried first."""
        failing = self._first_failing(case, sorted(range(len(case.samples)), key=lambda n: n != self._best[1]))
        if failing is not None:
            self._accept(case, failing)
        return failing is not None

    def _first_failing(self, case: Case, order: Iterable[int]) -> int | None:
        for number in order:
            self._checks += 1
            self._bar.advance(0, f"check {self._checks}")
            if self._fails(case.model.copy(), _copied(case.samples[number])):  # it may edit what it is given
                return number
        return None

    def _accept(self, case: Case, failing: int) -> None:
        removed = self.case.size[0] - case.size[0]
        self._best, self.has_failed = (case, failing), True
        self._bar.advance(removed)
        if self._on_progress:
            self._on_progress(self.result())

    def _enter_subgraph(self) -> bool:
        """Tries each subgraph as a model of its own, on every call that every sample makes of it."""
        # A miss costs a check for each call, so a loop's body comes before its condition.
        for graph in sorted(self.case.model.subgraphs[1:], key=lambda graph: -len(graph.operators)):
            cutter = Cutter(self.case, graph)
            piece = cutter.whole()
            try:
                case, origins = cutter.cut(piece)
            except Error:
                continue
            if not piece.operators or not piece.outputs or case.size >= self.case.size:
                continue
            failing = self._first_failing(case, sorted(range(len(origins)), key=lambda n: origins[n] != self._best[1]))
            if failing is not None:
                kept = _one_call_each(origins, failing)
                self._accept(replace(case, samples=[case.samples[number] for number in kept]), kept.index(failing))
                return True
        return False

    def _bypass(self) -> bool:
        before, bypasses, number = self.case, Bypasses(self.case), 0
        while number < len(bypasses):
            case = bypasses.apply(number)
            if case and self.attempt(case):
                bypasses = Bypasses(case)
            else:
                number += 1
        return self.case is not before


def _copied(sample: list[Array]) -> list[Array]:
    return [array.copy() for array in sample]


def _one_call_each(origins: list[int], failing: int) -> list[int]:
    """For each sample, its call in the same iteration as the one that fails, or its last if it has fewer."""
    iteration = failing - origins.index(origins[failing])
    calls: dict[int, list[int]] = {}
    for number, origin in enumerate(origins):
        calls.setdefault(origin, []).append(number)
    return [numbers[min(iteration, len(numbers) - 1)] for numbers in calls.values()]


class _Cuts:
    """Cuts subgraph 0 until no cut is left that keeps the fault."""

    def __init__(self, search: _Search, bisects: bool) -> None:
        self._search, self._bisects = search, bisects
        self._start_over()

    def _start_over(self) -> None:
        self._base = self._search.case
        self._cutter = Cutter(self._base, self._base.model.main)
        self._piece = self._cutter.whole()
        self._tried: set[Piece] = set()

    def run(self) -> None:
        self._attempt(self._piece)  # it sheds unused inputs and subgraphs
        bisecting = [self._bisect_end, self._bisect_start, self._remove_halves] if self._bisects else []
        # Bisection is misled by a fault that comes and goes, so what it leaves is scanned too.
        steps = [*bisecting, self._scan_ends, self._remove_outputs, self._remove_each]
        before = None
        while self._search.case is not before:
            before = self._search.case
            for step in steps:
                step()
                if self._cutter.recorder.runs_for_each_cut and self._search.case is not self._base:
                    self._start_over()  # the smaller model is quicker to run

    def _attempt(self, piece: Piece) -> bool:
        if not piece.operators or not piece.outputs or piece.size > self._piece.size or piece in self._tried:
            return False
        self._tried.add(piece)
        try:
            case, _ = self._cutter.cut(piece)
        except Error:
            return False
        if case.size >= self._search.case.size or not self._search.attempt(case):
            return False
        self._piece = piece
        return True

    def _keep(self, operators: Sequence[int]) -> bool:
        """One more output may show a fault that later operators hide, or hide one by stopping a fusion: try both."""
        pieces = [self._cutter.keeping(operators, self._piece.outputs, exposes) for exposes in (False, True)]
        return any(map(self._attempt, pieces))

    def _bisect_end(self) -> None:
        self._bisect(lambda operators, count: operators[:count])

    def _bisect_start(self) -> None:
        self._bisect(lambda operators, count: operators[-count:])

    def _bisect(self, end: Callable[[Sequence[int], int], Sequence[int]]) -> None:
        operators = self._piece.operators
        too_few, enough = 0, len(operators)
        while enough - too_few > 1:
            count = (too_few + enough) // 2
            too_few, enough = (too_few, count) if self._keep(end(operators, count)) else (count, enough)

    def _scan_ends(self) -> None:
        """Tries each cut of the end, then of the start, from the one that leaves least; then each operator alone."""
        piece = self._piece
        for count, last in enumerate(piece.operators, 1):
            branch = self._cutter.giving(self._cutter.results[last], piece)
            if self._attempt(branch) or self._keep(piece.operators[:count]):
                break
        operators = self._piece.operators
        any(self._keep(operators[-count:]) for count in range(1, len(operators)))
        any(self._keep([position]) for position in self._piece.operators)

    def _remove_outputs(self) -> None:
        for position in reversed(range(len(self._piece.outputs))):
            outputs = self._piece.outputs
            self._attempt(self._cutter.giving(outputs[:position] + outputs[position + 1 :], self._piece))

    def _remove_halves(self) -> None:
        length = len(self._piece.operators)
        while (length := length // 2) > 1:
            self._remove_each(length)

    def _remove_each(self, length: int = 1) -> None:
        """Removes runs of so many operators from anywhere: this is what cuts across branches."""
        for end in range(len(self._piece.operators), 0, -length):
            operators = self._piece.operators
            self._keep(operators[: max(end - length, 0)] + operators[end:])
