"""Pieces of messages."""

from .._core import printable


def quoted(name: str) -> str:
    return f"'{printable(name)}'"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
