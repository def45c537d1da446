"""The flash and the RAM that a model needs on a microcontroller, and how an optimization changed them."""

from __future__ import annotations

from collections import namedtuple

from .. import _core
from .._core import Error, Model
from .._model.entries import require_model


class Footprint(namedtuple("Footprint", "file_bytes arena_bytes host_arena_bytes")):
    """The size of a model's file, and estimates of its arena on a 32-bit device and on a 64-bit host."""

    __slots__ = ()


def footprint(model: Model, target: str = "tflite-micro") -> Footprint:
    """What `model` needs as it is, on a microcontroller target. It is not checked that the target can run it."""
    found = _core.footprint(require_model(model), target)
    if found is None:
        raise Error(f"the target {target} has no arena; the microcontroller targets do")
    return Footprint(*found)
