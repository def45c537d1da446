"""Ready-made answers to "does the fault show?", each of which runs in another process."""

import importlib.util
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from multiprocessing import Pipe
from pathlib import Path
from typing import TypeVar

from .._core import Error, Model, limits
from .._model.arrays import Array
from .._support.wording import quoted
from .case import save_sample
from .processes import describe_exit, start, stop

DEFAULT_TIMEOUT = 120.0

_LONGEST_TIMEOUT = 1e6

Self = TypeVar("Self", bound="Check")


class Check:
    """A `fails` for `reduce`. It holds to the first kind of fault that it sees, so that the search cannot drift from
    wrong values to some crash that a cut provokes. As a context manager it frees what it holds."""

    def __init__(self, timeout: float) -> None:
        if not 0 < timeout <= _LONGEST_TIMEOUT:
            raise Error(f"the timeout must be above 0 and at most {_LONGEST_TIMEOUT:.0f} seconds, not {timeout}")
        self.timeout = timeout
        self.fault: str | None = None
        """That kind of fault, in words."""

    def __call__(self, model: Model, sample: list[Array]) -> bool:
        fault = self.find_fault(model, sample)
        self.fault = self.fault or fault
        return fault is not None and fault == self.fault

    def find_fault(self, model: Model, sample: list[Array]) -> str | None:
        raise NotImplementedError

    def close(self) -> None:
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
        try:
            self._words = shlex.split(command) if isinstance(command, str) else [os.fspath(word) for word in command]
        except ValueError as error:
            raise Error(f"cannot split the command into words: {str(error).lower()}") from None
        if not self._words:
            raise Error("the command is empty")
        if not any("{model}" in word or "{sample}" in word for word in self._words):
            self._words += ["{model}", "{sample}"]
        self._text, self._format = text, format

    def find_fault(self, model: Model, sample: list[Array]) -> str | None:
        self._format = self._format or model.format
        with tempfile.TemporaryDirectory(prefix="circleopt-") as folder:
            paths = {"model": Path(folder, f"candidate.{self._format}"), "sample": Path(folder, "sample.npz")}
            model.save(paths["model"])
            save_sample(paths["sample"], model, sample)
            words = [re.sub(r"\{(model|sample)\}", lambda match: str(paths[match[1]]), word) for word in self._words]
            with tempfile.TemporaryFile() as printed:
                process = start(words, subprocess.DEVNULL if self._text is None else printed.fileno())
                try:
                    status = process.wait(self.timeout)
                except subprocess.TimeoutExpired:
                    status = None
                finally:
                    stop(process)
                if self._text is not None:
                    printed.seek(0)
                    has_text = os.fsencode(self._text) in printed.read()
                    return f"the command prints {quoted(self._text)}" if has_text else None
        return None if status == 0 else f"the command {describe_exit(status, self.timeout)}"


class _InWorker(Check):
    """Puts a question of `verdicts` to a child process, which lives on until it crashes or hangs."""

    def __init__(self, question: str, settings: dict[str, object], plugins: Iterable[str], timeout: float) -> None:
        super().__init__(timeout)
        self._setup = question, settings, list(plugins)
        self._process: subprocess.Popen[bytes] | None = None

    def find_fault(self, model: Model, sample: list[Array]) -> str | None:
        try:
            if self._process is None:
                self._start()
            answer = self._ask((model, sample))
        except BaseException:  # its answer would be taken for the next one's
            self.close()
            raise
        if isinstance(answer, Error):
            if self.fault is None:
                raise answer
            return None
        return answer

    def _start(self) -> None:
        self._pipe, theirs = Pipe()
        with theirs:
            words = [sys.executable, "-m", f"{__package__}.verdicts", str(theirs.fileno())]
            self._process = start(words, subprocess.DEVNULL, theirs.fileno())
        try:
            self._pipe.send((*self._setup, {name: getattr(limits, name) for name in limits.names}))
            problem = self._pipe.recv()
        except (EOFError, OSError):
            problem = Error("the process that runs the check did not start")
        if problem:
            raise problem

    def _ask(self, question: object) -> str | Error | None:
        assert self._process is not None
        try:
            self._pipe.send(question)
            if self._pipe.poll(self.timeout):
                answer: str | Error | None = self._pipe.recv()
                return answer
            status = None
        except (EOFError, OSError):
            status = self._process.wait()
        self.close()
        return f"the run {describe_exit(status, self.timeout)}"

    def close(self) -> None:
        if self._process is not None:
            stop(self._process)
            self._pipe.close()
            self._process = None


class DiffersFromLiteRT(_InWorker):
    """The fault shows if LiteRT and the interpreter give different values, only one of them runs, or the run dies."""

    def __init__(self, *, tolerance: float | None = None, timeout: float = DEFAULT_TIMEOUT) -> None:
        if importlib.util.find_spec("ai_edge_litert") is None:
            raise Error("LiteRT is not installed: pip install ai-edge-litert")
        super().__init__("litert", {"tolerance": _checked(tolerance)}, (), timeout)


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
        super().__init__("passes", {"pipeline": pipeline, "tolerance": _checked(tolerance)}, paths, timeout)


def _checked(tolerance: float | None) -> float | None:
    if tolerance is not None and not tolerance >= 0:
        raise Error(f"the tolerance must not be negative, and is {tolerance}")
    return tolerance
