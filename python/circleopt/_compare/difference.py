"""How far one tensor is from another, over many samples."""

import math
from typing import Any

import numpy as np

from .._core import Tensor
from .._model.arrays import Array, to_real

FLOAT_TOLERANCE = 1e-4
QUANTIZED_TOLERANCE = 0.05
QUANTIZED_STEPS = 2


class Difference:
    """One output or layer. Quantized tensors are compared by the real values that they stand for."""

    # Defaults for what release 0.1 did not pickle.
    is_close_overall = False
    """For a quantized model against its original: the errors are small on the whole, so single ones do not count."""
    has_lost_the_signal = False
    """The errors are each within their bound, but together as large as the output's variation between samples."""
    _rows = 0
    _rows_with_same_class = 0

    def __init__(self, name: str, signature: str | None = None, operator: str = "") -> None:
        self.name = name
        """The name of the output or layer in the first model."""
        self.signature = signature
        """The key of the signature that was run, if the model has one."""
        self.operator = operator
        """For a layer, the operator that computes it."""
        self.max_error = 0.0
        """The largest absolute error in any sample."""
        self.allowed = 0.0
        """The bound that applied to `judged_error`."""
        self.mismatch: str | None = None
        """Why the two cannot be compared at all, such as a different shape."""
        self._worst = (False, -1.0)
        self._signal = 0.0
        self._noise = 0.0
        self._elements = 0
        self._numbers = 0

    @property
    def problem(self) -> str | None:
        """What is wrong other than the size of the error."""
        if self.mismatch is None and self._elements and not self._numbers:
            return "all of its values are NaN, which proves nothing"
        return self.mismatch

    @property
    def ok(self) -> bool:
        """Whether the two tensors agree."""
        return self.problem is None and not self.has_lost_the_signal and (self.is_close_overall or not self._worst[0])

    @property
    def judged_error(self) -> float:
        """The largest error that broke its bound, or `max_error` if none did."""
        return max(self._worst[1], 0.0)

    @property
    def top_class_agreement(self) -> float | None:
        """If the output looks like class scores: the share of its rows in which both models choose the same class."""
        return self._rows_with_same_class / self._rows if self._rows else None

    @property
    def snr_db(self) -> float:
        """The signal-to-noise ratio in decibels: infinite if the two are equal."""
        if not self._noise:
            return math.inf
        ratio = self._signal / self._noise
        return 10 * math.log10(ratio) if ratio > 0 else -math.inf

    def add(
        self,
        want: Array,
        got: Array,
        tensors: tuple[Tensor, Tensor],
        tolerance: float | None,
        is_quantized: bool,
        bounds: Array | None = None,
    ) -> bool:
        """Takes in one sample's values, and says whether they agree.

        `bounds` is the error allowed in each element. Without it, one bound follows from the largest magnitude.
        """
        step = max(map(quantization_step, tensors))
        kinds = want.dtype.kind, got.dtype.kind
        want, got = to_real(want, tensors[0]), to_real(got, tensors[1])
        if want.shape != got.shape:
            self.mismatch = f"its shape is {list(got.shape)}, not {list(want.shape)}"
        elif want.dtype.kind != got.dtype.kind and not set(kinds) <= set("iu"):
            self.mismatch = f"its type is {tensors[1].type}, not {tensors[0].type}"
        if self.mismatch:
            return False
        errors, magnitude = self._measure(want, got)
        error = float(errors.max(initial=0))
        self.max_error = max(self.max_error, error)
        if bounds is not None and errors.size:
            is_broken = errors > bounds.ravel()
            worst = np.argmax(np.where(is_broken, errors, 0) if is_broken.any() else errors)
            error, allowed = float(errors[worst]), float(bounds.flat[worst])
        elif want.dtype.kind not in "fc":
            allowed = 0.0 if tolerance is None or want.dtype.kind not in "iu" else tolerance * max(magnitude, 1)
        elif tolerance is not None:
            allowed = tolerance * max(magnitude, 1)
        elif step:  # its range may be far below 1
            allowed = max(QUANTIZED_TOLERANCE * magnitude, (QUANTIZED_STEPS + 1e-3) * step)
        else:
            allowed = (QUANTIZED_TOLERANCE if is_quantized else FLOAT_TOLERANCE) * max(magnitude, 1)
        broken = error > allowed or error == math.inf
        if (broken, error) > self._worst:
            self._worst, self.allowed = (broken, error), allowed
        return not broken

    def add_classes(self, same: int, rows: int) -> None:
        """Counts rows of class scores, of which `same` have the same top class in both models."""
        self._rows_with_same_class += same
        self._rows += rows

    def _measure(self, want: Array, got: Array) -> tuple[Array, float]:
        """The error of each element, and the largest magnitude."""
        want, got = want.ravel(), got.ravel()
        self._elements += want.size
        self._numbers += int(np.count_nonzero(want == want))
        if want.dtype.kind == "O":
            errors = (want != got).astype(np.float64)
            sizes = np.ones(want.size)
        else:
            errors = distance(want, got)
            sizes = magnitude_of(want)
        with np.errstate(over="ignore"):
            self._signal += float(sizes @ sizes)
            self._noise += float(errors @ errors)
        return errors, float(sizes.max(initial=0))

    def to_dict(self) -> dict[str, Any]:
        """The difference as plain data, as `--json` prints it."""
        names = ("name", "signature", "operator", "ok", "max_error", "allowed", "snr_db", "problem")
        return {name: getattr(self, name) for name in (*names, "judged_error", "top_class_agreement")}

    def __repr__(self) -> str:
        return f"<Difference {self.name!r}: {self.problem or f'{self.max_error:.3g}, allowed {self.allowed:.3g}'}>"


def quantization_step(tensor: Tensor) -> float:
    """The largest scale of a quantized tensor, or 0."""
    quantization = tensor.quantization
    return max(quantization.scale, default=0.0) if quantization and tensor.dtype.kind in "iu" else 0.0


def distance(a: Array, b: Array) -> Array:
    """Elementwise. NaN is equal to NaN, and infinitely far from every number."""
    wide = np.complex128 if "c" in (a.dtype.kind, b.dtype.kind) else np.float64
    with np.errstate(invalid="ignore", over="ignore"):
        gap = np.nan_to_num(np.abs(a.astype(wide) - b.astype(wide)), nan=math.inf, posinf=math.inf)
    if a.dtype.kind in "iu":  # two 64-bit integers may round to one float
        gap = np.maximum(gap, 1)
    return np.where((a == b) | ((a != a) & (b != b)), 0.0, gap)


def magnitude_of(values: Array) -> Array:
    """Elementwise, with 0 for what is not finite."""
    return np.where(np.isfinite(values), np.abs(values), 0).astype(np.float64)
