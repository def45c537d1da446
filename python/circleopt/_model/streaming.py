"""What `--stream` records in a model: its states, and how a clip is cut into calls."""

from __future__ import annotations

from typing import NamedTuple

from .. import _core
from .._core import Model, Tensor
from .entries import require_model


class Streaming(NamedTuple):
    """The interface of a streaming model. The original's inputs and outputs come first, and the states after them."""

    frames: int
    """The frames that one call takes."""
    clip_frames: int
    """The frames that the original took."""
    states: list[tuple[Tensor, Tensor]]
    """Each state's input, and the output that feeds it in the next call. A state starts as real zeros."""
    input_axes: list[int | None]
    """The time axis of each of the original's inputs. An input that has none is given whole to every call."""
    output_axes: list[int | None]
    """The time axis of each of the original's outputs. One that has none is the original's after the last call."""
    output_delays: list[int]
    """The frames that each output gives while the buffers fill, before the first that the original gives."""


def get_streaming(model: Model) -> Streaming | None:
    """The states and time axes of a model that `--stream` made, or None for any other."""
    stored = _core.read_streaming(require_model(model))
    if stored is None:
        return None
    input_axes, output_axes = (
        [axis if axis >= 0 else None for axis in stored[side]] for side in ("input_axes", "output_axes")
    )
    states = list(zip(model.inputs[len(input_axes) :], model.outputs[len(output_axes) :], strict=True))
    return Streaming(stored["frames"], stored["clip_frames"], states, input_axes, output_axes, stored["output_delays"])
