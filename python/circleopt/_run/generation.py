"""Inputs for a model that has no samples: varied, seeded, and such that it runs."""

import math
from collections.abc import Iterator
from itertools import count as count_from

import numpy as np

from .._core import Error, Model, Tensor, limits
from .._model.arrays import Array, integer_range
from .._model.entries import find_entry
from .._support.wording import quoted
from .input_roles import Role
from .interpreter import Interpreter

Shapes = list[tuple[int, ...]]

DEFAULT_COUNT = 5

_BATCHES_AND_LENGTHS = [(2, 7), (3, 4), (1, 12), (4, 1)]
_LARGE_LENGTHS = (8, 32, 64, 224)  # for what pools or strides an unknown dimension
# For integers of unknown meaning, until the model runs. A divisor must not be 0, nor a size negative.
_INTEGER_RANGES = [(-9, 9), (1, 4), (0, 1), (1, 1), (0, 0)]
_WORDS = [b"", b"a", b"two words", b"Circle", "größe".encode()]


def generate_samples(
    model: Model, count: int = DEFAULT_COUNT, seed: int = 0, signature: str | None = None
) -> list[list[Array]]:
    """`count` different samples, each a list in the subgraph's order.

    Indices stay within their tables and include 0, and unknown dimensions take several sizes. Where there is such a
    choice the model is run, and only what it accepts is kept.
    """
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise Error(f"the seed must be a whole number that is not negative, not {seed!r}")
    entry = find_entry(model, signature)
    inputs, roles = entry.inputs, [Role(tensor) for tensor in entry.inputs]
    random = np.random.default_rng(seed)
    may_be_refused = any(
        _is_plain_integer(t) or role.index_bound or not t.shape for t, role in zip(inputs, roles, strict=True)
    )
    has_choice = may_be_refused or any(-1 in tensor.shape for tensor in inputs)
    interpreter = Interpreter(model) if has_choice else None
    caution = 0  # the first of _INTEGER_RANGES that may work
    working: list[Shapes] = []

    def draw(number: int) -> list[Array]:
        nonlocal caution
        errors = []
        for level in range(caution, len(_INTEGER_RANGES) if may_be_refused else 1):
            for shapes in _shapes_to_try(inputs, number, working):
                _check_size(inputs, shapes, count)
                sample = [_draw(*input_, number, level, random) for input_ in zip(inputs, roles, shapes, strict=True)]
                try:
                    if interpreter and (may_be_refused or shapes not in working):
                        interpreter.run(sample, signature)
                except Error as error:
                    errors.append(error)
                    continue
                caution = level
                working.append(shapes)
                return sample
        raise Error(f"the model runs on none of the inputs that were generated, so give it samples: {errors[0]}")

    return [draw(number) for number in range(count)]


def _shapes_to_try(inputs: list[Tensor], number: int, working: list[Shapes]) -> Iterator[Shapes]:
    def sized(batch: int | None, length: int | None) -> Shapes:
        """None is the file's placeholder."""
        return [
            tuple(
                size if size >= 0 else (length if axis else batch) or max(placeholder, 1)
                for axis, (size, placeholder) in enumerate(zip(t.shape, _placeholders(t), strict=True))
            )
            for t in inputs
        ]

    choices = []
    if number:
        batch, length = _BATCHES_AND_LENGTHS[(number - 1) % len(_BATCHES_AND_LENGTHS)]
        if number == 2:  # no two unknowns alike, for a pass that took them to be
            sizes = count_from(3)
            choices.append([tuple(size if size >= 0 else next(sizes) for size in t.shape) for t in inputs])
        choices += [sized(batch, length), sized(length, length), sized(None, length), sized(batch, None)]
    choices += [*working[:1], sized(None, None), *(sized(None, length) for length in _LARGE_LENGTHS)]
    return (shapes for index, shapes in enumerate(choices) if shapes not in choices[:index])


def _check_size(inputs: list[Tensor], shapes: Shapes, count: int) -> None:
    sizes = [math.prod(shape) * tensor.dtype.itemsize for tensor, shape in zip(inputs, shapes, strict=True)]
    for tensor, size in zip(inputs, sizes, strict=True):
        if size > limits.tensor_bytes:
            raise Error(
                f"input {quoted(tensor.name)} is {tensor}, past the limit `tensor_bytes`, {limits.tensor_bytes}"
            )
    if count * sum(sizes) > limits.memory_bytes:
        raise Error(f"{count} samples of {sum(sizes):,} bytes are past the limit `memory_bytes`, {limits.memory_bytes}")


def _placeholders(tensor: Tensor) -> tuple[int, ...]:
    return tensor.default_shape if len(tensor.default_shape) == len(tensor.shape) else (1,) * len(tensor.shape)


def _is_plain_integer(tensor: Tensor) -> bool:
    return tensor.type.startswith(("INT", "UINT")) and not tensor.is_quantized


def _draw(
    tensor: Tensor, role: Role, shape: tuple[int, ...], number: int, caution: int, random: np.random.Generator
) -> Array:
    try:
        values = np.asarray(_elements(tensor, role, shape, number, caution, random), tensor.dtype)
    except (MemoryError, ValueError) as error:
        raise Error(f"cannot make input {quoted(tensor.name)}, which is {tensor}: {error}") from None
    if (role.is_mask or role.index_bound) and number % 2 and values.ndim and tensor.dtype.kind in "fiu":
        padding = random.random(shape[:2]) < 0.25
        padding[..., -1:] = padding.shape[-1] > 1
        values[padding] = 0
    return values


def _elements(
    tensor: Tensor, role: Role, shape: tuple[int, ...], number: int, caution: int, random: np.random.Generator
) -> Array:
    kind = tensor.dtype.kind
    if kind == "O":
        return np.array(_WORDS, object)[random.integers(len(_WORDS), size=shape)]
    if kind == "b":
        return random.random(shape) < 0.5 if math.prod(shape) > 1 else np.full(shape, number % 2 == 0)
    if role.shape_of is not None and kind == "i" and shape == (len(role.shape_of.default_shape),) and not caution:
        return np.array(role.shape_of.default_shape).astype(tensor.dtype)
    if kind in "fc" and not role.index_bound:
        number = 0 if caution and not shape else number  # a scalar may be a setting that must be positive
        return _reals(shape, number, random) + (1j * _reals(shape, number, random) if kind == "c" else 0)
    minimum, maximum = integer_range(tensor) if kind in "iu" else (0, 2**11 if tensor.type == "FLOAT16" else 2**24)
    low, high = minimum, maximum
    if role.index_bound and not tensor.is_quantized:
        low, high = 0, role.index_bound - 1
        if caution:
            low, high = (min(end, high) for end in _INTEGER_RANGES[caution])
    elif _is_plain_integer(tensor) and (tensor.dtype.itemsize > 1 or caution):
        low, high = _INTEGER_RANGES[caution]
    return random.integers(max(low, minimum), min(high, maximum, 2**62), shape, endpoint=True)


def _reals(shape: tuple[int, ...], number: int, random: np.random.Generator) -> Array:
    """The first are positive, for roots and logarithms; some are wide enough to meet a RELU6's limit."""
    style = number % 5
    if style == 0:
        return 0.1 + 1.9 * random.random(shape, np.float32)
    return random.standard_normal(shape, np.float32) * (1.0, 4.0, 0.25, 1.0)[style - 1]
