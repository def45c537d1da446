"""Child processes that Ctrl-C does not reach, since a check that it killed would pass for a crash."""

import os
import signal
import subprocess
from collections.abc import Sequence
from contextlib import suppress

from .._core import Error
from .._support.wording import quoted


def start(words: Sequence[str], output: int, *inherited: int) -> subprocess.Popen[bytes]:
    """Both of its streams go to the descriptor `output`."""
    try:
        return subprocess.Popen(
            words, stdin=subprocess.DEVNULL, stdout=output, stderr=output, pass_fds=inherited, start_new_session=True
        )
    except (OSError, ValueError) as error:
        raise Error(f"cannot run {quoted(words[0])}: {getattr(error, 'strerror', error)}") from None


def stop(process: subprocess.Popen[bytes]) -> None:
    """Ends it, if it still runs, with all that it started."""
    if process.poll() is None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def describe_exit(status: int | None, timeout: float) -> str:
    if status is None:
        return f"does not end within {timeout:g} s"
    return f"exits with status {status}" if status >= 0 else f"dies of signal {-status}"
