"""A progress bar on standard error, for work that turns out long, and only on a terminal."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator, Sized
from typing import TYPE_CHECKING, NoReturn, TypeVar

if TYPE_CHECKING:
    from tqdm import tqdm

Item = TypeVar("Item")

_QUIET_SECONDS = 0.5


class Progress:
    """`with Progress("calibrating", total) as bar: bar.advance()`. The bar is erased at the end."""

    def __init__(self, label: str, total: int | None = None) -> None:
        self.done = 0
        self._bar: tqdm[NoReturn] | None = None
        if sys.stderr is not None and sys.stderr.isatty():
            import tqdm as library  # only here, since the import takes longer than most commands

            self._bar = library.tqdm(desc=label, total=total, delay=_QUIET_SECONDS, leave=False, miniters=0)

    def advance(self, steps: int = 1, note: str = "") -> None:
        """Counts finished steps. `note` is shown after the bar."""
        self.done += steps
        if self._bar is not None:
            self._bar.set_postfix_str(note, refresh=False)
            self._bar.update(steps)

    def __enter__(self) -> Progress:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()


def progress(items: Iterable[Item], label: str, total: int | None = None) -> Iterator[Item]:
    """Yields `items` under a bar. `total` is needed only if they have no length."""
    with Progress(label, len(items) if isinstance(items, Sized) else total) as bar:
        for item in items:
            yield item
            bar.advance()
