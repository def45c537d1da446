"""From a model that is lowered for the target `c` to the text of its files, and its costs."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .. import _core
from .._core import Model
from .folder import kernel_files
from .interface import ALIGNMENT, Interface
from .self_test import write_self_test


class LayerCost(NamedTuple):
    """What one operator costs in generated code."""

    kind: str
    """Its code, or GRU, LSTM or RNN."""
    name: str
    """The name of its first result."""
    shape: tuple[int, ...]
    """The shape of that result."""
    flash_bytes: int
    """Its weights and tables. A constant that several layers share counts for the first."""
    ram_bytes: int
    """The bytes of the arena that are in use while it runs."""
    multiply_adds: int
    """In one call."""


class ArenaBuffer(NamedTuple):
    """A part of the arena, for a part of a call."""

    name: str
    """Its name in the code."""
    kind: str
    """"state", "tensor" or "scratch"."""
    offset: int
    """In bytes."""
    size: int
    """In bytes."""
    first_step: int
    """The first step in which it is in use."""
    last_step: int
    """The last."""


@dataclass
class Generated:
    interface: Interface
    files: dict[str, str]
    arena_bytes: int
    state_bytes: int
    state_offsets: list[int]
    layers: list[LayerCost]
    buffers: list[ArenaBuffer]
    step_kinds: list[str]


def generate(model: Model, name: str, fuses_every_sequence: bool = True) -> Generated:
    raw = _core.generate_c(model, name, fuses_every_sequence)
    interface = Interface(model, name, raw["input_shapes"], raw["output_shapes"])
    buffers = [ArenaBuffer(*buffer) for buffer in raw["buffers"]]
    ram = np.zeros(len(raw["layers"]), np.int64)
    np.maximum.at(ram, np.array(raw["steps"], np.int64), _bytes_in_use(buffers, len(raw["steps"])))
    running = set(raw["steps"])
    layers = [
        LayerCost(kind, result, tuple(shape), flash, int(ram[index]), multiply_adds * (index in running))
        for index, (kind, result, shape, multiply_adds, flash) in enumerate(raw["layers"])
        if index in running or flash
    ]
    kernels = kernel_files(raw["kernel_files"])
    uses_floats = "kernels/portable/real.h" in kernels or any(
        tensor.type == "FLOAT32" for op in model.operators for tensor in op.outputs
    )
    arena_bytes = max(raw["arena_bytes"], ALIGNMENT)  # C has no empty arrays
    files = {
        f"{name}.h": interface.header(arena_bytes, raw["state_bytes"], sum(layer.multiply_adds for layer in layers)),
        f"{name}.c": raw["code"],
        f"{name}_constants.h": raw["constants"],
        f"self_test/{name}_self_test.c": write_self_test(model, interface, uses_floats),
        **kernels,
    }
    kinds = [raw["layers"][index][0] for index in raw["steps"]]
    return Generated(interface, files, arena_bytes, raw["state_bytes"], raw["state_offsets"], layers, buffers, kinds)


def _bytes_in_use(buffers: list[ArenaBuffer], steps: int) -> list[int]:
    """In each step. Buffers that share memory start at one offset, and count once."""
    changes = np.zeros(steps + 1, np.int64)
    counted_until: dict[int, int] = {}
    for buffer in sorted(buffers, key=lambda buffer: buffer.first_step):
        first = max(buffer.first_step, counted_until.get(buffer.offset, 0))
        if first <= buffer.last_step:
            changes[first] += buffer.size
            changes[buffer.last_step + 1] -= buffer.size
            counted_until[buffer.offset] = buffer.last_step + 1
    return [int(size) for size in changes.cumsum()[:steps]]
