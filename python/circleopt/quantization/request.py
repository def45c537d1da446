"""What the user asked `quantize` for, checked."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from .._core import Error, has_hybrid_kernels, has_int16_kernels
from .._optimize.pipeline import Pipeline
from .feeding import State
from .smoothing import check_alpha

_PORT_TYPES = {
    "int8": ("float32", "int8", "uint8"),
    "int16": ("float32", "int16"),
    "float32": ("float32",),
    "dynamic": ("float32",),
}


@dataclass(frozen=True)
class Request:
    activations: str
    input_type: str
    output_type: str
    state: State
    alpha: float | None
    """Of smoothing."""
    keep_float: list[str]
    pipeline: Pipeline
    """The user's passes and options, and the target. With no target, both LiteRT and TFLite Micro are meant."""

    @property
    def is_integer(self) -> bool:
        return self.activations in ("int8", "int16")

    @staticmethod
    def of(
        activations: DTypeLike | None,
        input_type: DTypeLike,
        output_type: DTypeLike,
        state: State | None,
        smooth: float | bool | None,
        keep_float: str | Iterable[str],
        target: str | None,
        passes: str | Iterable[str],
        options: Mapping[str, object] | None,
    ) -> "Request":
        dtype = _choice("float32" if activations is None else activations, tuple(_PORT_TYPES), "activations")
        inputs = _choice(input_type, _PORT_TYPES[dtype], f"with {dtype} activations, the inputs")
        outputs = _choice(output_type, _PORT_TYPES[dtype], f"with {dtype} activations, the outputs")
        alpha = 0.5 if smooth is True else None if smooth is False else smooth
        if alpha is not None:
            check_alpha(alpha)
        if target is None and dtype == "dynamic":
            target = "tflite"
        pipeline = Pipeline(passes, 0, options, None if target is None else str(target).lower())
        if pipeline.target and dtype == "dynamic" and not has_hybrid_kernels(pipeline.target):
            raise Error(f"{pipeline.target} has no kernels for dynamic activations; float32 ones also need no samples")
        if pipeline.target and dtype == "int16" and not has_int16_kernels(pipeline.target):
            raise Error(f"{pipeline.target} has no kernels for int16 activations")
        kept = [keep_float] if isinstance(keep_float, str) else list(keep_float)
        return Request(dtype, inputs, outputs, {} if state is None else state, alpha, kept, pipeline)


def _choice(given: object, choices: tuple[str, ...], what: str) -> str:
    name = np.dtype(given).name if isinstance(given, type | np.dtype) else str(given).lower()
    if name not in choices:
        raise Error(f"{what} can be {' or '.join(choices)}, not {name!r}")
    return name
