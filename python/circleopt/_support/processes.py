"""Child processes that Ctrl-C does not reach, since a child that it killed would look as if it had crashed."""

import os
import re
import shlex
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from .._core import Error
from .wording import quoted

Command = str | Sequence[str | os.PathLike[str]]

_LONGEST_TIMEOUT = 1e6
_QUOTED_BYTES = 400


def check_timeout(seconds: float) -> float:
    if not 0 < seconds <= _LONGEST_TIMEOUT:
        raise Error(f"the timeout must be above 0 and at most {_LONGEST_TIMEOUT:.0f} seconds, not {seconds}")
    return seconds


def split_command(command: Command) -> list[str]:
    """The words of a command. No shell runs it, but a string is split as a shell would."""
    try:
        words = shlex.split(command) if isinstance(command, str) else [os.fspath(word) for word in command]
    except ValueError as error:
        raise Error(f"cannot split the command into words: {str(error).lower()}") from None
    if not words:
        raise Error("the command is empty")
    return words


def fill_placeholders(words: Sequence[str], values: Mapping[str, object]) -> list[str]:
    """Replaces each `{name}` in the words. If they have no placeholder, the values are appended in order."""
    placeholder = re.compile(r"\{(" + "|".join(values) + r")\}")
    if not any(map(placeholder.search, words)):
        return [*words, *map(str, values.values())]
    return [placeholder.sub(lambda match: str(values[match[1]]), word) for word in words]


def start(words: Sequence[str], output: int, *inherited: int, folder: Path | None = None) -> subprocess.Popen[bytes]:
    """Starts a process whose standard output and standard error both go to the descriptor `output`."""
    try:
        return subprocess.Popen(
            words,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            pass_fds=inherited,
            start_new_session=True,
            cwd=folder,
        )
    except (OSError, ValueError) as error:
        raise Error(f"cannot run {quoted(words[0])}: {getattr(error, 'strerror', error)}") from None


def stop(process: subprocess.Popen[bytes]) -> None:
    """Kills a process that still runs, with all that it started."""
    if process.poll() is None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def run_to_end(words: Sequence[str], output: int, timeout: float, folder: Path | None = None) -> int | None:
    """The exit status of a command, or None if it had to be killed at the timeout."""
    process = start(words, output, folder=folder)
    try:
        return process.wait(timeout)
    except subprocess.TimeoutExpired:
        return None
    finally:
        stop(process)


def describe_exit(status: int | None, timeout: float) -> str:
    if status is None:
        return f"does not end within {timeout:g} s"
    if status >= 0:
        return f"exits with status {status}"
    return f"dies of signal {-status} ({signal.strsignal(-status)})"


def last_words(log: IO[bytes]) -> str:
    """The end of what a process printed, as a clause to append to a message."""
    log.seek(max(0, log.seek(0, os.SEEK_END) - _QUOTED_BYTES))
    lines = log.read().decode(errors="replace").splitlines()
    text = " ".join(" ".join(line for line in lines if not line.startswith("INFO:")).split())
    return f"; it printed {quoted(text)}" if text else ""
