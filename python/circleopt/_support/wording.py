"""Pieces of messages."""

from .._core import printable, shortened


def quoted(name: str) -> str:
    """A long name loses its middle."""
    return f"'{shortened(name)}'"


def quoted_path(path: object) -> str:
    return f"'{printable(str(path))}'"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
