"""Rows of text in columns."""

from __future__ import annotations

from .._core import printable, shortened

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence

_WIDEST = 72  # one long cell should not push every row off the screen


def table(rows: Iterable[Sequence[object]], align: str, indent: str = "") -> list[str]:
    """`align` has a `<` or a `>` for each column. Cells are made safe for a terminal, and long names shortened."""
    cells = [[printable(text) if " " in text else shortened(text) for text in map(str, row)] for row in rows]
    widths = [min(max(map(len, column)), _WIDEST) for column in zip(*cells, strict=True)]
    return [
        indent
        + "  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(row, align, widths, strict=True)).rstrip()
        for row in cells
    ]
