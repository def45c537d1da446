"""The rounding noise of a model: how far its outputs move when each operator rounds a little differently.

A probe is a run of the interpreter with random rounding errors (cpp/interpreter/rounding_noise.h). Probes are run only
on demand, so two models that give the same bits cost none.
"""

from collections.abc import Iterator
from contextlib import suppress

from .._core import Error, Model, add_rounding_noise
from .._model.arrays import Array
from .._run.clips import on_clips
from .._run.runner import InterpreterRunner, Runner, keeps_state

MAXIMUM_PROBES = 16

_HISTORY_BYTES = 16 << 20

_Call = tuple[list[Array], str | None]


class Probes:
    """Is told of every sample that the model runs, and gives noisy outputs for the latest one."""

    def __init__(self, model: Model, seed: int, reset: bool, sigmoid_from_tanh: bool = False) -> None:
        self._sigmoid_from_tanh = sigmoid_from_tanh
        self._model = model
        self._seed = seed
        self._carries_state = not reset and keeps_state(model)
        self._history: list[_Call] = []
        self._history_bytes = 0
        self._results: list[list[Array] | None] = []  # of each probe of the latest sample; None if it failed
        self._runners: list[Runner] = []
        self._calls_made: list[int] = []  # how much of the history each runner has been through

    def advance(self, sample: list[Array], signature: str | None) -> None:
        """Moves on to the next sample."""
        if self._carries_state and self._history_bytes > _HISTORY_BYTES:
            for index in range(MAXIMUM_PROBES):  # bring every probe up to date, so that the history can go
                self._probe(index)
        if not self._carries_state or self._history_bytes > _HISTORY_BYTES:
            self._history.clear()
            self._history_bytes = 0
            self._calls_made = [0] * len(self._runners)
        self._history.append((sample, signature))
        self._history_bytes += sum(value.nbytes for value in sample)
        self._results.clear()

    def outputs(self, position: int) -> Iterator[Array]:
        """One output from each probe in turn. It yields nothing if the interpreter cannot run the model."""
        for index in range(MAXIMUM_PROBES):
            if index == len(self._results):
                self._results.append(self._probe(index))
            if (outputs := self._results[index]) is not None:
                yield outputs[position]

    def _probe(self, index: int) -> list[Array] | None:
        try:
            return self._catch_up(index) if self._carries_state else self._run_afresh()
        except MemoryError:
            raise
        except Error:  # noise has pushed an index out of range, or there is no kernel
            return None

    def _runner(self, index: int) -> Runner:
        while index >= len(self._runners):
            runner = InterpreterRunner(self._model)
            seed = (self._seed * MAXIMUM_PROBES + len(self._runners)) % 2**32
            add_rounding_noise(runner.interpreter, seed, self._sigmoid_from_tanh)
            self._runners.append(on_clips(self._model, runner))
            self._calls_made.append(0)
        return self._runners[index]

    def _run_afresh(self) -> list[Array]:
        runner = self._runner(0)
        runner.reset()
        return runner.run(*self._history[-1])

    def _catch_up(self, index: int) -> list[Array] | None:
        runner = self._runner(index)
        missed = self._history[self._calls_made[index] :]
        self._calls_made[index] = len(self._history)
        for call in missed[:-1]:
            with suppress(Error):
                runner.run(*call)
        return runner.run(*missed[-1]) if missed else None
