"""Patterns: values shaped like the expressions that they match.

    op("MUL", op("ADD", "x", constant("bias")).named("sum"), 0.5)

A string stands for any tensor, captured under that name, and a name that stands twice means the same tensor again. A
number stands for a float constant of that value. The operands of commutative operators match in either order.
"""

from __future__ import annotations

from ._core import Error, Pattern

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

__all__ = ["Pattern", "constant", "either", "float_constant", "op", "scalar", "tensor"]


def tensor(name: str = "") -> Pattern:
    """Any tensor."""
    return Pattern.any(name)


def constant(name: str = "") -> Pattern:
    """A dense constant of any type."""
    return Pattern.constant(name).where(lambda found: found.is_constant)


def float_constant(name: str = "") -> Pattern:
    """A FLOAT32 constant."""
    return Pattern.float_constant(name)


def scalar(value: float, tolerance: float = 0.0) -> Pattern:
    """A FLOAT32 constant of any shape, all of that value."""
    return Pattern.scalar(value, tolerance)


def op(code: str | Sequence[str] | None, *operands: Pattern | str | float) -> Pattern:
    """An operator's result: "ADD", "CUSTOM(Erf)", one of several codes, or with None any. Further operands are free."""
    return Pattern.op([code] if isinstance(code, str) else list(code or ()), [_pattern(item) for item in operands])


def either(*alternatives: Pattern | str | float) -> Pattern:
    """The first alternative that leads to a rewrite."""
    return Pattern.either([_pattern(item) for item in alternatives])


def _pattern(given: object) -> Pattern:
    if isinstance(given, Pattern):
        return given
    if isinstance(given, str):
        return tensor(given)
    if isinstance(given, int | float):
        return scalar(given)
    raise Error(f"an operand is a pattern, a name or a number, not {given!r}")
