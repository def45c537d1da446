"""An object that lives in a child process, so that its crash or hang is an error here and not the end of us.

The child is a fresh Python, not a fork: the parent may have threads, and its main script need not be importable.
"""

import math
import signal
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any

from .._core import Error, OutOfMemory, limits
from .processes import describe_exit, last_words, start, stop

_MAIN = f"import sys; sys.path[:] = sys.argv[2:]; from {__name__} import serve; serve(int(sys.argv[1]))"
_START_SECONDS = 60.0  # the least time that a child gets for its imports
_GRACE_SECONDS = 5


class WorkerDied(Error):
    """The child crashed or hung. The message is a predicate, such as "dies of signal 11"."""


class Worker:
    """A child process that hosts one object at a time. Arguments, results and errors are pickled."""

    def __init__(self) -> None:
        self._log = tempfile.TemporaryFile("w+b", buffering=0)  # noqa: SIM115 (closed with the worker)
        self._pipe, theirs = Pipe()
        with theirs:
            words = [sys.executable, "-c", _MAIN, str(theirs.fileno()), *map(str, sys.path)]
            self._process = start(words, self._log.fileno(), theirs.fileno())

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def host(self, factory: Callable[..., object], *arguments: object, timeout: float = _START_SECONDS) -> None:
        """Makes `factory(*arguments)` in the child, under this process's limits."""
        bounds = {name: getattr(limits, name) for name in limits.names}
        self._ask(None, (bounds, factory, *arguments), max(timeout, _START_SECONDS))

    def call(self, method: str, *arguments: object, timeout: float) -> Any:
        """Calls a method of the hosted object."""
        return self._ask(method, arguments, timeout)

    def printed(self) -> str:
        """The end of what the child printed during the last request, as a clause to append to a message."""
        return last_words(self._log)

    def close(self) -> None:
        stop(self._process)
        self._pipe.close()
        self._log.close()

    def _ask(self, method: str | None, arguments: tuple[object, ...], timeout: float) -> Any:
        self._log.seek(0)  # the child writes at the same offset
        self._log.truncate()
        try:
            self._pipe.send((method, arguments, timeout))
            has_answered = self._pipe.poll(timeout)
            answer = self._pipe.recv() if has_answered else None
        except (EOFError, OSError):
            status = self._process.wait()
            if status == -signal.SIGKILL:  # the kernel's answer to a lack of memory
                raise OutOfMemory("out of memory: the system killed a child process") from None
            raise WorkerDied(describe_exit(status, timeout)) from None
        except BaseException:  # a late answer would be taken for that of the next request
            stop(self._process)
            raise
        if not has_answered:
            stop(self._process)
            raise WorkerDied(describe_exit(None, timeout))
        if isinstance(answer, Error):
            raise answer
        return answer


def _make(bounds: dict[str, int], factory: Callable[..., object], *arguments: object) -> object:
    for name, value in bounds.items():
        setattr(limits, name, value)
    return factory(*arguments)


def serve(descriptor: int) -> None:
    """The child's main loop. It ends when the parent closes the pipe."""
    pipe = Connection(descriptor)
    hosted = None
    with suppress(EOFError, ConnectionError):
        while True:
            method, arguments, timeout = pipe.recv()
            signal.alarm(math.ceil(timeout) + _GRACE_SECONDS)  # ends a hang even if the parent has been killed
            answer = None
            try:
                if method is None:
                    hosted = _make(*arguments)
                else:
                    answer = getattr(hosted, method)(*arguments)
            except MemoryError:
                answer = OutOfMemory("out of memory")
            except Error as error:
                answer = Error(str(error))
            except Exception as error:  # to die of it would look like a crash
                answer = Error(f"{type(error).__name__}: {error}")
            signal.alarm(0)
            pipe.send(answer)
