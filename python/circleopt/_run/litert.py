"""LiteRT in this process. It is an optional dependency."""

import os
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from .._core import Error, Model
from .._model.arrays import Array
from .runner import Runner, keeps_state


class LiteRT(Runner):
    """`content` is the model's .tflite file; without it, the model is saved as one.

    `delegate` switches on XNNPACK, as LiteRT does by default. `plugin` is the path of an external delegate.
    """

    def __init__(
        self,
        model: Model,
        threads: int = 1,
        delegate: bool = False,
        content: bytes | None = None,
        plugin: str | os.PathLike[str] | None = None,
    ) -> None:
        try:
            from ai_edge_litert import interpreter
        except ImportError:
            raise Error("LiteRT is not installed: pip install ai-edge-litert") from None
        kernels = interpreter.OpResolverType["AUTO" if delegate else "BUILTIN_WITHOUT_DEFAULT_DELEGATES"]
        self._make = partial(
            interpreter.Interpreter,
            model_content=content or model.to_bytes("tflite"),
            num_threads=threads,
            experimental_op_resolver_type=kernels,
            experimental_delegates=[interpreter.load_delegate(os.fspath(plugin))] if plugin else None,
        )
        self._keeps_state = keeps_state(model)
        # Our files keep the order of each subgraph's inputs and outputs, so positions tie a name to a value.
        self._ports = {
            s.key: (
                {name: s.subgraph.inputs.index(t) for name, t in s.inputs.items() if t.is_input},
                [next((name for name, port in s.outputs.items() if port is t), None) for t in s.subgraph.outputs],
            )
            for s in model.signatures
            if s.subgraph is not model.main
        }
        self._load()

    def reset(self) -> None:
        if self._keeps_state:  # only a new interpreter forgets resource variables
            self._load()

    def _load(self) -> None:
        try:
            self._lite = self._make()
            self._inputs = [detail["index"] for detail in self._lite.get_input_details()]
            self._outputs = [detail["index"] for detail in self._lite.get_output_details()]
        except (ValueError, RuntimeError) as error:
            raise _refusal(error) from None
        self._shapes: list[tuple[int, ...]] | None = None
        self._runners: dict[str, Any] = {}

    def run(self, inputs: Sequence[Array], signature: str | None = None) -> list[Array]:
        try:
            if signature is not None and signature in self._ports:
                return self._run_signature(inputs, signature)
            self._runners.clear()  # LiteRT refuses to run while one is alive
            shapes = [value.shape for value in inputs]
            if shapes != self._shapes:
                for index, shape in zip(self._inputs, shapes, strict=True):
                    self._lite.resize_tensor_input(index, np.array(shape, np.int32))
                self._lite.allocate_tensors()
                self._shapes = shapes
            for index, value in zip(self._inputs, inputs, strict=True):
                if value.size:
                    self._lite.set_tensor(index, value)
            self._lite.invoke()
            return [self._output(position) for position in range(len(self._outputs))]
        except (ValueError, RuntimeError) as error:
            raise _refusal(error) from None

    def _output(self, position: int) -> Array:
        try:
            return np.asarray(self._lite.get_tensor(self._outputs[position]))
        except ValueError:  # LiteRT cannot hand out a tensor with no elements
            detail = self._lite.get_output_details()[position]
            if detail["shape"].all():
                raise
            return np.empty(detail["shape"], detail["dtype"])

    def _run_signature(self, inputs: Sequence[Array], key: str) -> list[Array]:
        positions, names = self._ports[key]
        if None in names:
            raise ValueError(f"signature {key!r} does not name all of its subgraph's outputs")
        if key not in self._runners:
            self._runners[key] = self._lite.get_signature_runner(key)
        outputs = self._runners[key](**{name: inputs[position] for name, position in positions.items()})
        return [np.asarray(outputs[name]) for name in names]


def _refusal(error: Exception) -> Error:
    return Error(f"LiteRT: {' '.join(str(error).split())}")
