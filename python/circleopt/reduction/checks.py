"""Ready-made answers to "does the fault show?", each of which runs in another process."""

import os
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from .._core import Error, Model
from .._model.arrays import Array
from .._run.runtimes import find_runtime
from .._support.processes import check_timeout, describe_exit, fill_placeholders, run_to_end, split_command
from .._support.wording import quoted
from .._support.worker import Worker, WorkerDied
from . import verdicts
from .case import save_sample

DEFAULT_TIMEOUT = 120.0

Self = TypeVar("Self", bound="Check")


class Check:
    """A `fails` for `reduce`. It holds to the first kind of fault that it sees, so that the search cannot drift from
    wrong values to some crash that a cut provokes. As a context manager it frees what it holds."""

    def __init__(self, timeout: float) -> None:
        self.timeout = check_timeout(timeout)
        self.fault: str | None = None
        """That kind of fault, in words."""

    def __call__(self, model: Model, sample: list[Array]) -> bool:
        fault = self.find_fault(model, sample)
        self.fault = self.fault or fault
        return fault is not None and fault == self.fault

    def find_fault(self, model: Model, sample: list[Array]) -> str | None:
        """What goes wrong when the model runs on the sample, in words, or None."""
        raise NotImplementedError

    def close(self) -> None:
        """Ends the check's child process, if it has one."""
        pass

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class CommandFails(Check):
    """The fault shows if a command, run without a shell, exits with a status other than 0 or does not end.

    `{model}` and `{sample}` in its words become the paths of the candidate and of a .npz file; with neither, both are
    appended. With `text`, the fault shows only if the command prints that, whatever its status.
    """

    def __init__(
        self,
        command: str | Sequence[str | os.PathLike[str]],
        *,
        text: str | None = None,
        format: str | None = None,
        timeout: float = DEFAULT_TIMEOUT,
    ) -> None:
        super().__init__(timeout)
        self._words = split_command(command)
        self._text, self._format = text, format

    def find_fault(self, model: Model, sample: list[Array]) -> str | None:
        """Runs the command on the model and the sample. Says how it failed, or returns None."""
        self._format = self._format or model.format
        with tempfile.TemporaryDirectory(prefix="circleopt-") as folder:
            paths = {"model": Path(folder, f"candidate.{self._format}"), "sample": Path(folder, "sample.npz")}
            model.save(paths["model"])
            save_sample(paths["sample"], model, sample)
            with tempfile.TemporaryFile() as printed:
                output = subprocess.DEVNULL if self._text is None else printed.fileno()
                status = run_to_end(fill_placeholders(self._words, paths), output, self.timeout)
                if self._text is not None:
                    printed.seek(0)
                    has_text = os.fsencode(self._text) in printed.read()
                    return f"the command prints {quoted(self._text)}" if has_text else None
        return None if status == 0 else f"the command {describe_exit(status, self.timeout)}"


class _InWorker(Check):
    """Asks a judge from `verdicts` in a child process, which lives on until it crashes or hangs."""

    def __init__(self, timeout: float, make_judge: Callable[..., object], *arguments: object) -> None:
        super().__init__(timeout)
        self._make_judge = make_judge
        self._arguments = arguments
        self._worker: Worker | None = None

    def find_fault(self, model: Model, sample: list[Array]) -> str | None:
        if self._worker is None or not self._worker.is_alive:
            self.close()
            self._worker = Worker()
            try:
                self._worker.host(self._make_judge, *self._arguments)
            except WorkerDied as death:
                raise Error(f"the process that runs the check {death}") from None
            except Error:
                self.close()
                raise
        try:
            fault: str | None = self._worker.call("__call__", model, sample, timeout=self.timeout)
        except WorkerDied as death:
            return f"the run {death}"
        except Error:
            if self.fault is None:  # the original model: a candidate that cannot be judged just shows no fault
                raise
            return None
        return fault

    def close(self) -> None:
        if self._worker is not None:
            self._worker.close()
            self._worker = None


class DiffersFromLiteRT(_InWorker):
    """The fault shows if LiteRT and the interpreter give different values, only one of them runs, or the run dies."""

    def __init__(self, *, tolerance: float | None = None, timeout: float = DEFAULT_TIMEOUT) -> None:
        find_runtime("litert")
        super().__init__(timeout, verdicts.litert_judge, _checked(tolerance))


class PassesChangeValues(_InWorker):
    """The fault shows if `optimize` with these arguments gives a model with other values or that does not run, or dies.

    Passes that are written in Python must come from `plugins`, the files or modules that register them.
    """

    def __init__(
        self,
        passes: Iterable[str] = (),
        *,
        level: int = 0,
        options: Mapping[str, object] | None = None,
        target: str | None = None,
        plugins: Iterable[str | os.PathLike[str]] = (),
        tolerance: float | None = None,
        timeout: float = DEFAULT_TIMEOUT,
    ) -> None:
        names = [passes] if isinstance(passes, str) else list(passes)
        pipeline = {"passes": names, "level": level, "options": dict(options or {}), "target": target}
        paths = [os.fspath(plugin) for plugin in plugins]
        super().__init__(timeout, verdicts.passes_judge, pipeline, paths, _checked(tolerance))


def _checked(tolerance: float | None) -> float | None:
    if tolerance is not None and not tolerance >= 0:
        raise Error(f"the tolerance must not be negative, and is {tolerance}")
    return tolerance
