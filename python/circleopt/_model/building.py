"""Building a model from nothing."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .._core import Error, Model, Quantization, Signature, Tensor, TensorSpec, load
from .._support.wording import quoted
from .moments import Axes, Moments, finite
from .nesting import Path, decode, describe, distinct, encode, set_nesting

Operand = Tensor | ArrayLike

_STRIDES: dict[str, object] = {"stride_w": 1, "stride_h": 1}
# Where the schema's default, a zero, is of no use.
_DEFAULTS: dict[str, dict[str, object]] = {
    "ARG_MAX": {"output_type": "INT64"},
    "ARG_MIN": {"output_type": "INT64"},
    "AVERAGE_POOL_2D": _STRIDES,
    "CONV_2D": _STRIDES,
    "CONV_3D": {**_STRIDES, "stride_d": 1},
    "CONV_3D_TRANSPOSE": {**_STRIDES, "stride_d": 1},
    "DEPTHWISE_CONV_2D": _STRIDES,
    "L2_POOL_2D": _STRIDES,
    "MAX_POOL_2D": _STRIDES,
    "SHAPE": {"out_type": "INT32"},
    "SOFTMAX": {"beta": 1.0},
    "TRANSPOSE_CONV": _STRIDES,
}
# The number of results, or the option that holds it.
_RESULTS: dict[str, int | str] = {
    "SPLIT": "num_splits",
    "SPLIT_V": "num_splits",
    "UNPACK": "num",
    "TOPK_V2": 2,
    "UNIQUE": 2,
}
_CHANNEL_AXES = {"CONV_2D": 0, "DEPTHWISE_CONV_2D": 3}  # of the weights of operators that LiteRT runs only with a bias
_OF_ONE_TYPE = {
    *("ADD", "SUB", "MUL", "DIV", "POW", "MAXIMUM", "MINIMUM", "FLOOR_DIV", "FLOOR_MOD", "SQUARED_DIFFERENCE"),
    *("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"),
}


class Builder:
    """Makes a model an operator at a time, with shapes inferred. A call that is refused leaves it usable."""

    def __init__(self) -> None:
        self._model = load(Model().to_bytes("tflite"))
        self._model.main.name = "main"
        self._builder = self._model.main.builder()

    def input(
        self,
        name: str,
        shape: Sequence[int | None],
        dtype: DTypeLike = "float32",
        quantization: Quantization | None = None,
    ) -> Tensor:
        """The next input. A dimension of None or -1 is unknown."""
        if not isinstance(name, str) or not name:
            raise Error(f"an input needs a name, not {name!r}")
        if any(tensor.name == name for tensor in self._model.inputs):
            raise Error(f"there is an input {quoted(name)} already")
        dims = list(shape) if np.iterable(shape) else None
        if dims is None or not all(d is None or (isinstance(d, int | np.integer) and -1 <= d < 2**31) for d in dims):
            raise Error(
                f"the shape of {quoted(name)} must list sizes, with None or -1 for an unknown one, not {shape!r}"
            )
        return self._builder.input(name, dims, dtype, quantization)

    def constant(
        self, array: ArrayLike, dtype: DTypeLike | None = None, quantization: Quantization | None = None, name: str = ""
    ) -> Tensor:
        """A copy of `array`. Unless `dtype` is given, float64 becomes float32, and Python's integers int32."""
        return self._builder.constant(array, dtype, quantization, name)

    def op(self, code: str, /, *inputs: Operand | None, **options: Any) -> Any:
        """An operator's result, or a list for SPLIT, SPLIT_V, UNPACK, TOPK_V2 and UNIQUE.

        An input is a tensor, a number or an array, or None if it is absent. Options have the schema's names. `like`,
        a Tensor or a TensorSpec, gives the result a type and quantization that the operands do not tell.
        """
        if not isinstance(code, str):
            raise Error(f"an operator is given by its name, such as 'ADD', not by {code!r}")
        operands = self._operands(code, inputs)
        options = {**_DEFAULTS.get(code, {}), **_implied_options(code, operands, options), **options}
        if code not in _RESULTS:
            return self._builder.op(code, *operands, **options)
        count = options.get(source) if isinstance(source := _RESULTS[code], str) else source
        if not isinstance(count, int | np.integer) or count < 1:
            raise Error(f"{code} needs the option {source}, the number of its results")
        like = options.pop("like", None)
        return self._builder.op_n(code, *operands, outputs=int(count) if like is None else [like] * count, **options)

    def _tensor(self, given: Operand, dtype: DTypeLike | None = None) -> Tensor:
        if not isinstance(given, Tensor):
            return self._builder.constant(given, dtype)
        if given.subgraph is not self._model.main:
            raise Error(f"{quoted(given.name)} belongs to another builder or model")
        return given

    def _operands(self, code: str, inputs: Sequence[Operand | None]) -> list[Tensor | None]:
        plain = [x.type for x in inputs if code in _OF_ONE_TYPE and isinstance(x, Tensor) and not x.is_quantized]
        operands = [None if x is None else self._tensor(x, plain[0] if plain else None) for x in inputs]
        if code in _CHANNEL_AXES and len(operands) > 1 and operands[2:] in ([], [None]):
            x, weights = operands[:2]
            if x and weights and x.type == "FLOAT32" and len(weights.shape) == 4 and -1 not in weights.shape:
                return [x, weights, self.constant(np.zeros(weights.shape[_CHANNEL_AXES[code]], np.float32))]
        return operands

    def var(self, x: Operand, axis: Axes = None, correction: float = 0, keepdims: bool = False) -> Tensor:
        """The variance, as `numpy.var` gives it: the squared deviations, divided by their number less `correction`."""
        return Moments(self._builder, self._tensor(x), axis).variance(correction, keepdims)

    def std(self, x: Operand, axis: Axes = None, correction: float = 0, keepdims: bool = False) -> Tensor:
        """The square root of `var`."""
        return self._builder.op("SQRT", self.var(x, axis, correction, keepdims))

    def var_mean(
        self, x: Operand, axis: Axes = None, correction: float = 0, keepdims: bool = False
    ) -> tuple[Tensor, Tensor]:
        """The variance and the mean, which share their work."""
        moments = Moments(self._builder, self._tensor(x), axis)
        return moments.variance(correction, keepdims), moments.mean(keepdims)

    def layer_norm(
        self,
        x: Operand,
        gamma: Operand | None = None,
        beta: Operand | None = None,
        axis: Axes = -1,
        epsilon: float = 1e-5,
    ) -> Tensor:
        """`(x - mean) / sqrt(variance + epsilon) * gamma + beta`, with the statistics taken along `axis`.

        `gamma` and `beta` have a dimension for each of those axes, in ascending order, or else broadcast against `x`.
        """
        if (epsilon := finite(epsilon, "epsilon")) < 0:
            raise Error(f"epsilon must not be negative, and is {epsilon}")
        op, moments = self._builder.op, Moments(self._builder, self._tensor(x), axis)
        y = op("MUL", moments.centred, op("RSQRT", op("ADD", moments.variance(0, keepdims=True), epsilon)))
        for code, given in (("MUL", gamma), ("ADD", beta)):
            if given is not None:
                y = op(code, y, self._laid_along(given, moments.axes, len(y.shape)))
        return y

    def _laid_along(self, given: Operand, axes: list[int], rank: int) -> Tensor:
        tensor = self._tensor(given, "float32")
        if not axes or len(tensor.shape) != len(axes):
            return tensor
        gaps = [axis - axes[0] for axis in range(axes[0], rank) if axis not in axes]
        if gaps and tensor.is_constant and tensor.type == "FLOAT32":
            return self.constant(np.expand_dims(tensor.numpy(), gaps))
        for gap in gaps:
            tensor = self._builder.op("EXPAND_DIMS", tensor, gap)
        return tensor

    def build(self, outputs: object, signature: str = "serving_default") -> Model:
        """A model of all the inputs, and of the operators that `outputs` need. The builder can go on being used.

        `outputs` is a tensor, or any nesting of lists, tuples and dicts of them, which calling an Interpreter returns.
        """
        leaves: list[tuple[Tensor, Path]] = []

        def collect(leaf: object, path: Path) -> int:
            if not isinstance(leaf, Tensor):
                raise Error(f"{describe(path)} must be a tensor, a list, a tuple or a dict, not {type(leaf).__name__}")
            leaves.append((self._tensor(leaf), path))
            return len(leaves) - 1

        positions = decode(encode(outputs, collect), int)
        if not leaves:
            raise Error("a model needs at least one output")
        if not isinstance(signature, str) or not signature:
            raise Error(f"a signature needs a key, not {signature!r}")
        model = self._model.copy()
        twins = dict(zip(self._model.main.tensors, model.main.tensors, strict=True))
        model.main.outputs = [twins[tensor] for tensor, _ in leaves]
        model.main.remove_unused()
        ports = dict(zip(distinct(_key_at(path) for _, path in leaves), model.outputs, strict=True))
        _name_tensors(model, ports)
        model.signatures = [Signature(signature, model.main, {x.name: x for x in model.inputs}, ports)]
        set_nesting(model, positions)
        model.validate()
        return model


def _implied_options(code: str, operands: list[Tensor | None], given: dict[str, Any]) -> dict[str, object]:
    """Those that only repeat what the operands or other options say."""
    shapes = [tensor.shape if tensor else () for tensor in operands] + [(), ()]
    if code == "PACK":
        return {"values_count": len(operands)}
    if code == "UNPACK" and given.get("axis", 0) in range(-len(shapes[0]), len(shapes[0])):
        return {"num": shapes[0][given.get("axis", 0)]}
    if code == "SPLIT_V" and len(shapes[1]) == 1:
        return {"num_splits": shapes[1][0]}
    if code == "DEPTHWISE_CONV_2D" and len(shapes[0]) == len(shapes[1]) == 4 and shapes[0][3] > 0:
        return {"depth_multiplier": shapes[1][3] // shapes[0][3]}
    if code == "CAST" and operands and operands[0]:
        if "out_data_type" in given:
            return {"in_data_type": operands[0].type, "like": TensorSpec(given["out_data_type"])}
        if given.get("like") is None:
            raise Error("CAST needs the option out_data_type, or `like`")
    return {}


def _key_at(path: Path) -> str:
    """The signature's key for an output: "scores", "output_1", "heads.0"."""
    key = ".".join(map(str, path)).encode(errors="backslashreplace").decode()
    return key if key and isinstance(path[0], str) else f"output_{key or 0}"


def _name_tensors(model: Model, ports: dict[str, Tensor]) -> None:
    """Outputs that have no name of the user's take their keys. Where names clash, inputs and then outputs win."""
    for key, tensor in ports.items():
        if not tensor.is_input and (not tensor.name or re.search(r"#\d+$", tensor.name)):
            tensor.name = key
    tensors = list(dict.fromkeys([*model.inputs, *model.outputs, *model.main.tensors]))
    for tensor, name in zip(tensors, distinct(tensor.name or "tensor" for tensor in tensors), strict=True):
        tensor.name = name
