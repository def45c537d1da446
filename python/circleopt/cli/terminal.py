"""Writing for people and for scripts. Colour appears only on a terminal."""

from __future__ import annotations

import os
import sys

from .._core import printable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import TextIO

_COLOURS = {"bold": 1, "red": 31, "green": 32, "yellow": 33}


def paint(text: str, colour: str, stream: TextIO | None = None) -> str:
    """`text` in colour, if `stream` (by default, standard output) is a terminal that wants it."""
    if not (stream or sys.stdout).isatty() or os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb":
        return text
    return f"\x1b[{_COLOURS[colour]}m{text}\x1b[0m"


def _tell(label: str, colour: str, message: str) -> None:
    lines = "\n".join(map(printable, message.split("\n")))
    print(f"{paint(label, colour, sys.stderr)} {lines}", file=sys.stderr)


def complain(message: str) -> None:
    _tell("error:", "red", message)


def warn(message: str) -> None:
    _tell("warning:", "yellow", message)


def print_lines(lines: Iterable[str]) -> None:
    sys.stdout.writelines(f"{line}\n" for line in lines)


def print_json(value: object) -> None:
    """Strict JSON: what is not finite becomes "inf", "-inf" or "nan", and a name that is not UTF-8 is escaped."""
    import json

    print(json.dumps(_plain(value), indent=2, allow_nan=False))


def _plain(value: object) -> object:
    if isinstance(value, dict):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, str):
        value = value.encode(errors="surrogateescape")
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, complex) or (isinstance(value, float) and value - value != 0):
        return str(value)
    return value
