"""TFLite Micro in this process, through its Python package: the reference kernels, built for the host."""

import math
from collections.abc import Sequence

import numpy as np

from .._core import Error, Model
from .._model.arrays import Array
from .._model.entries import find_entry
from .._support.wording import quoted
from .runner import Runner

_SPARE_ARENA_BYTES = 16 << 20  # for scratch and each operator's own data. Pages that are not touched cost nothing
_LARGEST_ARENA_BYTES = 2**31 - 1


class TFLiteMicro(Runner):
    """`content` is the model's file, if it has one. The runtime has subgraph 0 only, at the shapes in the file."""

    def __init__(self, model: Model, content: bytes | None = None) -> None:
        self._content = content or model.to_bytes("tflite")
        self._entry = find_entry(model)
        computed = [t for subgraph in model.subgraphs for t in subgraph.tensors if not t.is_constant]
        needed = sum(8 * math.prod(tensor.default_shape) for tensor in computed) + 4 * len(self._content)
        self._arena_bytes = min(needed + _SPARE_ARENA_BYTES, _LARGEST_ARENA_BYTES)
        self.reset()

    def reset(self) -> None:
        from tflite_micro.python.tflite_micro import runtime

        try:
            self._micro = runtime.Interpreter.from_bytes(self._content, arena_size=self._arena_bytes)
        except (ValueError, RuntimeError) as error:
            raise Error(f"TFLite Micro: {error}") from None

    def run(self, inputs: Sequence[Array], signature: str | None = None) -> list[Array]:
        if signature is not None and signature != self._entry.key:
            raise Error(f"TFLite Micro runs only subgraph 0, and not the signature {quoted(signature)}")
        try:
            for position, value in enumerate(inputs):
                self._micro.set_input(np.asarray(value, order="C"), position)
            self._micro.invoke()
            return [np.array(self._micro.get_output(position)) for position in range(len(self._entry.outputs))]
        except (ValueError, RuntimeError) as error:
            raise Error(f"TFLite Micro: {error}") from None
