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

    def __init__(self, name: str, signature: str | None = None, operator: str = "") -> None:
        self.name = name
        self.signature = signature
        self.operator = operator
        self.max_error = 0.0
        """The largest absolute error in any sample."""
        self.allowed = 0.0
        """The bound on it: in that sample, or in the worst that broke its bound."""
        self.mismatch: str | None = None
        """Why the two cannot be compared at all, such as a different shape."""
        self._worst = (False, -1.0)
        self._signal = self._noise = 0.0
        self._elements = self._numbers = 0

    @property
    def problem(self) -> str | None:
        """What is wrong other than the size of the error."""
        if self.mismatch is None and self._elements and not self._numbers:
            return "all of its values are NaN, which proves nothing"
        return self.mismatch

    @property
    def ok(self) -> bool:
        return self.problem is None and not self._worst[0]

    @property
    def snr_db(self) -> float:
        """The signal-to-noise ratio in decibels: infinite if the two are equal."""
        if not self._noise:
            return math.inf
        ratio = self._signal / self._noise
        return 10 * math.log10(ratio) if ratio > 0 else -math.inf

    def add(
        self, want: Array, got: Array, tensors: tuple[Tensor, Tensor], tolerance: float | None, is_quantized: bool
    ) -> bool:
        """Takes in one sample's values, and says whether they agree."""
        step = max(_step(tensor) for tensor in tensors)
        kinds = want.dtype.kind, got.dtype.kind
        want, got = to_real(want, tensors[0]), to_real(got, tensors[1])
        if want.shape != got.shape:
            self.mismatch = f"its shape is {list(got.shape)}, not {list(want.shape)}"
        elif want.dtype.kind != got.dtype.kind and not set(kinds) <= set("iu"):
            self.mismatch = f"its type is {tensors[1].type}, not {tensors[0].type}"
        if self.mismatch:
            return False
        error, magnitude = self._measure(want, got)
        if want.dtype.kind not in "fc":
            allowed = 0.0 if tolerance is None or want.dtype.kind not in "iu" else tolerance * max(magnitude, 1)
        elif tolerance is not None:
            allowed = tolerance * max(magnitude, 1)
        elif step:  # its range may be far below 1
            allowed = max(QUANTIZED_TOLERANCE * magnitude, (QUANTIZED_STEPS + 1e-3) * step)
        else:
            allowed = (QUANTIZED_TOLERANCE if is_quantized else FLOAT_TOLERANCE) * max(magnitude, 1)
        broken = error > allowed or error == math.inf
        self.max_error = max(self.max_error, error)
        if (broken, error) > self._worst:
            self._worst, self.allowed = (broken, error), allowed
        return not broken

    def _measure(self, want: Array, got: Array) -> tuple[float, float]:
        """The largest error and the largest magnitude."""
        want, got = want.ravel(), got.ravel()
        self._elements += want.size
        is_number = want == want
        self._numbers += int(np.count_nonzero(is_number))
        unequal = (want != got) & (is_number | (got == got))
        if want.dtype.kind == "O":
            self._signal += want.size
            self._noise += int(np.count_nonzero(unequal))
            return float(unequal.any()), 0.0
        wide = np.complex128 if want.dtype.kind == "c" else np.float64
        with np.errstate(all="ignore"):
            errors = np.abs(want[unequal].astype(wide) - got[unequal].astype(wide))
            errors[np.isnan(errors)] = np.inf
            if want.dtype.kind in "iu":  # two 64-bit integers may round to one float
                errors = np.maximum(errors, 1)
            sizes = np.abs(want[np.isfinite(want)].astype(wide))
            self._signal += float(sizes @ sizes)
            self._noise += float(errors @ errors)
        return float(errors.max(initial=0)), float(sizes.max(initial=0))

    def to_dict(self) -> dict[str, Any]:
        names = ("name", "signature", "operator", "ok", "max_error", "allowed", "snr_db", "problem")
        return {name: getattr(self, name) for name in names}

    def __repr__(self) -> str:
        return f"<Difference {self.name!r}: {self.problem or f'{self.max_error:.3g}, allowed {self.allowed:.3g}'}>"


def _step(tensor: Tensor) -> float:
    quantization = tensor.quantization
    return max(quantization.scale, default=0.0) if quantization and tensor.dtype.kind in "iu" else 0.0
