"""The runtimes that a model can be checked on, behind one interface.

    with find_runtime("tflite-micro").start(model, content) as runner:
        outputs = runner.run(sample)

Every runtime but our interpreter runs in a child process, so that its crash or hang is an Error that says so.
"""

import atexit
import os
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import Any

from .._core import Error, Model, load, suggestion
from .._model.arrays import Array
from .._support.processes import Command, check_timeout, split_command
from .._support.wording import quoted
from .._support.worker import Worker, WorkerDied
from .command import CommandRunner
from .delegate import delegate_path
from .litert import LiteRT
from .runner import InterpreterRunner, Runner
from .tflite_micro import TFLiteMicro

DEFAULT_TIMEOUT = 60.0
COMMAND_PREFIX = "command:"


@dataclass(frozen=True)
class Runtime:
    """Our interpreter, and the base of the other runtimes."""

    name: str
    title: str
    """Its name in a sentence."""
    is_embedded: bool = False
    """It runs subgraph 0 only, at the shapes that the file declares."""
    timeout: float = DEFAULT_TIMEOUT
    """The seconds after which one run counts as a hang."""
    sigmoid_from_tanh: bool = False
    """Its sigmoid is made of a tanh, so a result near 0 is right to an absolute error, not to a relative one."""

    def missing(self) -> str | None:
        """Why it cannot be used on this machine, with the remedy."""
        return None

    def start(self, model: Model, content: bytes | None = None, threads: int = 1) -> Runner:
        """Loads a model. `content` is the file that the model was read from: another runtime is given those bytes."""
        return InterpreterRunner(model, threads)


@dataclass(frozen=True, kw_only=True)
class PackagedRuntime(Runtime):
    """A runtime of .tflite files that comes as a Python package."""

    package: str
    make: Callable[[Model, bytes, int], Runner]
    is_isolated: bool = True
    """False runs it in this process: for timing, and for a caller that is itself a child process."""

    def missing(self) -> str | None:
        if find_spec(self.package.replace("-", "_")) is None:
            return f"{self.title} is not installed: pip install {self.package}"
        return None

    def start(self, model: Model, content: bytes | None = None, threads: int = 1) -> Runner:
        if content is None or model.format != "tflite":
            content = model.to_bytes("tflite")
        if self.is_isolated:
            return _IsolatedRunner(self, content, threads)
        return _load(self.make, content, threads)


@dataclass(frozen=True, kw_only=True)
class CommandRuntime(Runtime):
    """A user's command, with which we exchange files."""

    words: tuple[str, ...]

    def missing(self) -> str | None:
        return None if shutil.which(self.words[0]) else f"cannot run {quoted(self.words[0])}: there is no such program"

    def start(self, model: Model, content: bytes | None = None, threads: int = 1) -> Runner:
        content = content or model.to_bytes()
        return CommandRunner(self.words, load(content), content, self.timeout)


def _load(make: Callable[[Model, bytes, int], Runner], content: bytes, threads: int) -> Runner:
    return make(load(content), content, threads)


def _plain_litert(model: Model, content: bytes, threads: int) -> Runner:
    return LiteRT(model, threads, content=content)


def _default_litert(model: Model, content: bytes, threads: int) -> Runner:
    return LiteRT(model, threads, delegate=True, content=content)


def _litert_with_our_delegate(model: Model, content: bytes, threads: int) -> Runner:
    return LiteRT(model, threads, delegate=True, content=content, plugin=delegate_path())


def _tflite_micro(model: Model, content: bytes, threads: int) -> Runner:
    return TFLiteMicro(model, content)


INTERPRETER = Runtime("circleopt", "circleopt's interpreter")

RUNTIMES = {
    runtime.name: runtime
    for runtime in [
        INTERPRETER,
        PackagedRuntime("litert", "LiteRT", package="ai-edge-litert", make=_plain_litert),
        PackagedRuntime("litert-xnnpack", "LiteRT with XNNPACK", package="ai-edge-litert", make=_default_litert),
        PackagedRuntime(
            "litert-delegate", "LiteRT with our delegate", package="ai-edge-litert", make=_litert_with_our_delegate
        ),
        PackagedRuntime("tflite-micro", "TFLite Micro", is_embedded=True, package="tflite-micro", make=_tflite_micro),
    ]
}

# Users of a .tflite file may switch the default delegate off, and the two sets of kernels have different faults.
_RUNTIMES_OF_TARGET = {
    "tflite": ("litert", "litert-xnnpack"),
    "tflite-delegate": ("litert-xnnpack", "litert-delegate"),
    "tflite-micro": ("tflite-micro",),
}


def command_runtime(command: Command, title: str | None = None) -> Runtime:
    """The runtime that runs `command`, a string or a list of words."""
    words = split_command(command)
    return CommandRuntime("command", title or f"the command {quoted(words[0])}", is_embedded=True, words=tuple(words))


def find_runtime(given: str | Runtime, timeout: float | None = None) -> Runtime:
    """The runtime of this name, or "command:PROGRAM ARGUMENTS". One that is not installed is an Error."""
    if isinstance(given, Runtime):
        runtime = given
    elif not isinstance(given, str):
        raise Error(f"a runtime is given by its name, not by {given!r}")
    elif given.startswith(COMMAND_PREFIX):
        runtime = command_runtime(given.removeprefix(COMMAND_PREFIX))
    elif (name := given.strip().lower().replace("_", "-")) in RUNTIMES:
        runtime = RUNTIMES[name]
    else:
        choices = f"; the runtime is {', '.join(RUNTIMES)} or {COMMAND_PREFIX}PROGRAM"
        raise Error(f"there is no runtime {quoted(given)}{suggestion(name, list(RUNTIMES)) or choices}")
    if reason := runtime.missing():
        raise Error(reason)
    return runtime if timeout is None else replace(runtime, timeout=check_timeout(timeout))


def runtimes_of_target(target: str | None) -> list[Runtime]:
    """The packaged runtimes that run what a target writes, installed or not."""
    return [RUNTIMES[name] for name in _RUNTIMES_OF_TARGET.get(target or "", ())]


def in_this_process(runtime: Runtime) -> Runtime:
    """The same runtime without its child process."""
    return replace(runtime, is_isolated=False) if isinstance(runtime, PackagedRuntime) else runtime


# A child takes far longer to import its runtime than to load a model, so it is used again.
_idle_workers: list[Worker] = []
_MAXIMUM_IDLE_WORKERS = 2
os.register_at_fork(after_in_child=_idle_workers.clear)


@atexit.register
def _close_idle_workers() -> None:
    while _idle_workers:
        _idle_workers.pop().close()


def _take_worker() -> Worker:
    with suppress(IndexError):
        while not (worker := _idle_workers.pop()).is_alive:
            worker.close()
        return worker
    return Worker()


class _IsolatedRunner(Runner):
    def __init__(self, runtime: PackagedRuntime, content: bytes, threads: int) -> None:
        self._runtime = runtime
        self._worker: Worker | None = _take_worker()
        try:
            self._ask(Worker.host, _load, runtime.make, content, threads)
        except BaseException:
            self.close()
            raise

    def run(self, inputs: Sequence[Array], signature: str | None = None) -> list[Array]:
        outputs: list[Array] = self._ask(Worker.call, "run", inputs, signature)
        return outputs

    def reset(self) -> None:
        self._ask(Worker.call, "reset")

    def close(self) -> None:
        worker, self._worker = self._worker, None
        if worker is None:
            return
        if worker.is_alive and len(_idle_workers) < _MAXIMUM_IDLE_WORKERS:
            with suppress(Error):
                worker.host(object)  # frees the model
                _idle_workers.append(worker)
                return
        worker.close()

    def _ask(self, request: Callable[..., Any], *arguments: object) -> Any:
        worker = self._worker
        if worker is None or not worker.is_alive:
            raise WorkerDied(f"{self._runtime.title} has ended, and must be started again")
        try:
            return request(worker, *arguments, timeout=self._runtime.timeout)
        except MemoryError:
            raise
        except WorkerDied as death:
            raise WorkerDied(f"{self._runtime.title} {death}{worker.printed()}") from None
        except Error as error:
            raise Error(f"{error}{worker.printed()}") from None
