"""Whether one output of a second model is close enough to that of the first. docs/verification.md gives the bounds.

There are three judges:

- `Judge` applies the user's tolerance, a share of the output's largest magnitude.
- `NoiseJudge` is for two models that should differ by rounding alone. It holds each element to its own rounding noise.
- `ApproximationJudge` is for a model and its quantized form. It asks for a good signal-to-noise ratio.
"""

import math
from collections.abc import Iterator

import numpy as np

from .._core import Model, Tensor
from .._model.arrays import Array, to_real
from .difference import (
    FLOAT_TOLERANCE,
    QUANTIZED_STEPS,
    QUANTIZED_TOLERANCE,
    Difference,
    distance,
    magnitude_of,
    quantization_step,
)

LEAST_SNR_DB = 20.0
LEAST_CLASS_AGREEMENT = 0.9

_FLOAT_NOISE_FACTOR = 8  # the float probes' errors are several units in the last place already
_QUANTIZED_NOISE_FACTOR = 4
_FLOAT_FLOOR_ULPS = 4
_FLUSHED_TO_ZERO = 1e-35  # kernels may flush what is close to the denormal range
_DEQUANTIZED_FLOOR = 0.02  # of the largest magnitude, for floats that are computed from quantized tensors
_HUGE = 1000.0  # an element this many times the ordinary ones is a mask or a sentinel, and sets no scale for them

# Together these say that the second model does not follow the first, although each error is within a few steps.
_LOST_SHARE_OF_VARIATION = 0.25
_LOST_TIMES_NOISE = 4.0
_LEAST_VARIATION_IN_SQUARED_STEPS = 32

_MOVES_DATA = {"GATHER", "GATHER_ND", "RESHAPE", "SQUEEZE", "EXPAND_DIMS", "TRANSPOSE", "DENSIFY"}


def quantization_kinds(model: Model) -> set[str]:
    """How a model uses quantization: "weights" that are only read, "hybrid" operators, and its activations' types."""
    kinds = set()
    for op in model.operators:
        results = {tensor.type for tensor in op.outputs if tensor.is_quantized}
        has_quantized_operand = any(tensor is not None and tensor.is_quantized for tensor in op.inputs)
        if results and op.code not in _MOVES_DATA:
            kinds |= results
        elif has_quantized_operand:
            only_reads = op.code in ("DEQUANTIZE", "EMBEDDING_LOOKUP", "WHILE", "IF", *_MOVES_DATA)
            kinds.add("weights" if only_reads else "hybrid")
    return kinds


class Judge:
    """Follows one output over all samples, and fills in its Difference."""

    def __init__(
        self, difference: Difference, tensors: tuple[Tensor, Tensor], tolerance: float | None, kinds: set[str]
    ) -> None:
        self.difference = difference
        self.samples = 0
        self.has_varied = False
        """The first model's output changed from one sample to the next by more than the error that is allowed."""
        self._tensors = tensors
        self._tolerance = tolerance
        self._is_quantized = bool(kinds - {"weights"})
        self._has_integer_activations = bool(kinds - {"weights", "hybrid"})
        self._step = max(map(_resolution, tensors))
        self._previous: Array | None = None
        self._error_energy = 0.0
        self._noise_energy = 0.0
        self._variation_energy = 0.0

    def add(self, want: Array, got: Array, probes: Iterator[Array]) -> bool:
        """Judges one sample. `probes` yields the first model's output under rounding noise."""
        self.samples += 1
        real_want = to_real(want, self._tensors[0])
        real_got = to_real(got, self._tensors[1])
        bound = None
        if real_want.shape == real_got.shape and {real_want.dtype.kind, real_got.dtype.kind} <= set("biufc"):
            errors = distance(real_want, real_got)
            self._error_energy += _energy(errors)
            bound = self._bound(real_want, errors, probes)
        agrees = self.difference.add(want, got, self._tensors, self._tolerance, self._is_quantized, bound)
        self._follow_variation(real_want, self.difference.allowed if bound is None else bound)
        return agrees

    def finish(self) -> None:
        """Applies the tests that need all samples."""

    def _bound(self, want: Array, errors: Array, probes: Iterator[Array]) -> Array | None:
        """The error allowed in each element, or None for one bound on the whole output."""
        return None

    def _follow_variation(self, want: Array, bound: Array | float) -> None:
        previous, self._previous = self._previous, want
        if previous is None:
            return
        if previous.shape != want.shape or want.dtype.kind == "O":
            self.has_varied |= set(previous.flat[:64]) != set(want.flat[:64])
            return
        change = distance(previous, want)
        self._variation_energy += _energy(change) / 2
        self.has_varied |= bool((change > bound).any())

    def _has_lost_the_signal(self) -> bool:
        return (
            self._variation_energy > _LEAST_VARIATION_IN_SQUARED_STEPS * self._step**2
            and self._error_energy > _LOST_SHARE_OF_VARIATION * self._variation_energy
            and self._error_energy > _LOST_TIMES_NOISE * self._noise_energy
        )


class NoiseJudge(Judge):
    """Allows each element a multiple of the furthest that any probe moved it."""

    def _bound(self, want: Array, errors: Array, probes: Iterator[Array]) -> Array | None:
        bound = floor = self._floor(want)
        wants_energy = self._step > 0 and bool(errors.any())
        if not wants_energy and (errors <= bound).all():
            return bound
        noise = np.zeros(want.shape)
        energies = []
        for probe in probes:
            if probe.shape == want.shape:
                deviation = distance(want, to_real(probe, self._tensors[0]))
                energies.append(_energy(deviation))
                noise = np.maximum(noise, np.where(np.isfinite(deviation), deviation, 0))
                bound = np.maximum(floor, self._allowance(noise, want))
            if (errors <= bound).all():
                break
        if not energies:  # the interpreter cannot run the model, so its noise is unknown
            self._noise_energy += _energy(errors)
            return None
        self._noise_energy += sum(energies) / len(energies)
        return bound

    def _floor(self, want: Array) -> Array:
        if want.dtype.kind not in "fc":
            return np.zeros(want.shape)
        if self._step:
            return np.full(want.shape, (QUANTIZED_STEPS + 1e-3) * self._step)
        if self._has_integer_activations:
            return _DEQUANTIZED_FLOOR * _scale(want)
        return np.asarray(_FLOAT_FLOOR_ULPS * float(np.finfo(want.dtype).eps) * magnitude_of(want) + _FLUSHED_TO_ZERO)

    def _allowance(self, noise: Array, want: Array) -> Array:
        if want.dtype.kind not in "fc":  # a near tie may fall the other way, and may then give any index
            return np.where(noise > 0, math.inf, 0)
        if self._is_quantized:
            return _QUANTIZED_NOISE_FACTOR * noise
        # The safety factor is for noise that the probes miss. It must not make an ill-conditioned model pass anything.
        coarse = FLOAT_TOLERANCE * max(magnitude_of(want).max(initial=0), 1)
        return np.asarray(np.clip(coarse, noise, _FLOAT_NOISE_FACTOR * noise))

    def finish(self) -> None:
        self.difference.has_lost_the_signal = self._step > 0 and self._has_lost_the_signal()


class ApproximationJudge(Judge):
    """Passes an output whose every error is small, or whose errors are small on the whole."""

    _signal_energy = 0.0
    _ordinary_error_energy = 0.0
    _has_wrong_sentinel = False
    _elements = 0
    _equal_elements = 0

    def _bound(self, want: Array, errors: Array, probes: Iterator[Array]) -> Array | None:
        self._elements += errors.size
        self._equal_elements += int(np.count_nonzero(errors == 0))
        if want.dtype.kind not in "fc":
            return None
        bound = np.maximum(QUANTIZED_TOLERANCE * _scale(want), (QUANTIZED_STEPS + 1e-3) * self._step)
        is_huge = _is_huge(magnitude_of(want))
        self._signal_energy += _energy(magnitude_of(want)[~is_huge])
        self._ordinary_error_energy += _energy(errors[~is_huge])
        self._has_wrong_sentinel |= bool(((errors > bound) & is_huge).any() or np.isinf(errors).any())
        if self._step:
            self._noise_energy += _energy(distance(want, np.rint(want / self._step) * self._step))
        return np.asarray(bound)

    def finish(self) -> None:
        producer = self._tensors[0].producer
        if producer is not None and producer.code in ("ARG_MAX", "ARG_MIN"):
            self.difference.is_close_overall = self._equal_elements >= LEAST_CLASS_AGREEMENT * self._elements
        elif self._signal_energy and not self._has_wrong_sentinel:
            ratio = 10 ** (LEAST_SNR_DB / 10)
            self.difference.is_close_overall = self._signal_energy >= ratio * self._ordinary_error_energy
        self.difference.has_lost_the_signal = not self.difference.is_close_overall and self._has_lost_the_signal()


def _resolution(tensor: Tensor) -> float:
    """The step between the values that an output can take, if it is quantized or was just dequantized."""
    while not tensor.is_quantized and (op := tensor.producer) and op.code in ("DEQUANTIZE", *_MOVES_DATA):
        source = op.inputs[0]
        if source is None or source.is_constant:
            break
        tensor = source
    return quantization_step(tensor)


def _energy(values: Array) -> float:
    finite = values[np.isfinite(values)]
    with np.errstate(over="ignore"):
        return float(finite @ finite)


def _is_huge(magnitude: Array) -> Array:
    """The elements above the lowest gap of a factor of `_HUGE` among the magnitudes, counted as at least 1."""
    if magnitude.max(initial=0) <= _HUGE:
        return np.zeros(magnitude.shape, bool)
    levels = np.maximum(np.sort(magnitude[magnitude > 0]), 1)
    gaps = np.flatnonzero(levels[1:] > _HUGE * levels[:-1])
    return np.asarray(magnitude > (levels[gaps[0]] if gaps.size else math.inf))


def _scale(values: Array) -> Array:
    """For each element, the largest magnitude among the ordinary elements, or its own if it is huge."""
    magnitude = magnitude_of(values)
    return np.asarray(np.maximum(magnitude, magnitude[~_is_huge(magnitude)].max(initial=0)))
