"""Models as text: recipes, in both directions."""

from __future__ import annotations

import os

from . import _core
from ._core import Error, Model
from ._support.text import decode_text


class RecipeWarning(UserWarning):
    """A recipe builds, but perhaps not as its author meant."""


def contents_of(source: str | bytes | os.PathLike[str], mark: str, what: str) -> tuple[bytes, str]:
    """The UTF-8 of a text that is given as itself or by its path, and its name for messages.

    A str is the text itself if it holds a line end or `mark`, and names no file.
    """
    if isinstance(source, bytes):
        return _as_utf8(source, f"<{what}>")
    if isinstance(source, str) and (not source or "\n" in source or mark in source) and not os.path.isfile(source):
        return _as_utf8(source.encode(errors="surrogatepass"), f"<{what}>")
    if not isinstance(source, str | os.PathLike):
        raise Error(f"the {what} must be text or a path, not {type(source).__name__}")
    return _as_utf8(_core.read_contents(source), os.fsdecode(source))


def _as_utf8(contents: bytes, name: str) -> tuple[bytes, str]:
    return decode_text(contents, name).encode(errors="surrogateescape"), name


def build_recipe(recipe: str | bytes | os.PathLike[str], seed: int = 0) -> tuple[Model, list[str]]:
    """As `chef`, but the warnings are returned."""
    if not hasattr(seed, "__index__") or not 0 <= seed < 2**64:
        raise Error(f"the seed must be an integer from 0 to 2**64 - 1, not {seed!r}")
    return _core.chef(*contents_of(recipe, "{", "recipe"), seed)


def chef(recipe: str | bytes | os.PathLike[str], seed: int = 0) -> Model:
    """Builds a model from a recipe, given as text or by its path. `seed` decides what `gaussian` fillers give."""
    model, notes = build_recipe(recipe, seed)
    if notes:
        import warnings

        for note in notes:
            warnings.warn(note, RecipeWarning, stacklevel=2)
    return model


def to_recipe(model: Model, *, gaussian_above: int | None = None) -> str:
    """A recipe that builds the same model, bit for bit.

    With `gaussian_above`, float and quantized constants of more elements than that become random, with the same mean
    and deviation.
    """
    if not isinstance(model, Model):
        raise Error(f"to_recipe takes a Model, as circleopt.load gives, not {type(model).__name__}")
    if gaussian_above is not None and not (hasattr(gaussian_above, "__index__") and 0 <= gaussian_above < 2**63):
        raise Error(f"gaussian_above must be a count of elements, not {gaussian_above!r}")
    return _core.to_recipe(model, gaussian_above)
