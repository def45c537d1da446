"""A progress bar on standard error, for work that turns out long, and only on a terminal."""

import sys
import time
from collections.abc import Iterable, Iterator, Sized
from typing import TypeVar

Item = TypeVar("Item")

_QUIET_SECONDS = 0.5
_REDRAW_SECONDS = 0.1
_WIDTH = 24


class Progress:
    """`with Progress("calibrating", total) as bar: bar.advance()`. With no total it counts. It leaves no trace."""

    def __init__(self, label: str, total: int | None = None) -> None:
        self.label = label
        self.total = total
        self.done = 0
        self._is_shown = sys.stderr is not None and sys.stderr.isatty()
        self._next_draw = time.monotonic() + _QUIET_SECONDS
        self._is_drawn = False

    def advance(self, steps: int = 1) -> None:
        self.done += steps
        if not self._is_shown or time.monotonic() < self._next_draw:
            return
        self._next_draw = time.monotonic() + _REDRAW_SECONDS
        self._is_drawn = True
        if self.total:
            bar = "#" * (_WIDTH * min(self.done, self.total) // self.total)
            self._draw(f"{self.label} [{bar:<{_WIDTH}}] {self.done}/{self.total}")
        else:
            self._draw(f"{self.label} {self.done}")

    def _draw(self, line: str) -> None:
        print(f"\r{line}\x1b[K", end="", file=sys.stderr, flush=True)

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        if self._is_drawn:
            self._draw("")


def progress(items: Iterable[Item], label: str) -> Iterator[Item]:
    """`items`, with a bar."""
    with Progress(label, len(items) if isinstance(items, Sized) else None) as bar:
        for item in items:
            yield item
            bar.advance()
