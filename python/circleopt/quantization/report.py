"""What quantization did, and what it left in float."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .._compare.comparison import Comparison
from .._core import Operator, printable
from .._optimize.memory import MemoryReport
from .._support.wording import plural, quoted
from .operators import title_of


class QuantizationWarning(UserWarning):
    """The quantized model has lost its signal, or its samples say too little."""


class FloatOperatorWarning(UserWarning):
    """`quantize` left something in float."""


class FloatOperator(NamedTuple):
    """An operator that was left in float, and why."""

    code: str
    tensor: str
    """The name of its first result."""
    subgraph: int
    reason: str

    @staticmethod
    def of(op: Operator, reason: str) -> "FloatOperator":
        """The record of an operator in a model."""
        return FloatOperator(title_of(op), op.outputs[0].name if op.outputs else "", op.subgraph.index, reason)


@dataclass
class QuantizationReport:
    """What `quantize` did. `str(report)` tells all of it."""

    activations: str
    samples: int = 0
    quantized: int = 0
    """The number of operators that became integer ones, or whose weights did."""
    smoothed: int = 0
    float_operators: list[FloatOperator] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """Why a loop stayed, or why TFLite Micro will not run the model."""
    warnings: list[str] = field(default_factory=list)
    """Why the result may be of no use: an output has lost its signal, or an input never varied."""
    snr_db: float | None = None
    """The signal-to-noise ratio of the worst output on the first calibration samples, in our interpreter."""
    memory: MemoryReport | None = None
    """The file and the arena before and after, if the target is a microcontroller."""
    comparison: Comparison | None = None
    """What `verify` found."""

    def float_lines(self) -> list[str]:
        """A line for each kind of operator and reason."""
        alike: dict[tuple[str, str], list[FloatOperator]] = {}
        for op in self.float_operators:
            alike.setdefault((op.code, op.reason), []).append(op)
        return [
            f"left in float: {printable(code)} {quoted(ops[0].tensor)}"
            + f" and {len(ops) - 1} more" * (len(ops) > 1)
            + f": {reason}"
            for (code, reason), ops in alike.items()
        ]

    def summary(self) -> str:
        """One line that counts the operators that were quantized, and those left in float."""
        if not self.samples:
            return f"quantized the weights of {plural(self.quantized, 'operator')}"
        smoothed = f", after smoothing {plural(self.smoothed, 'layer')}" * bool(self.smoothed)
        return (
            f"quantized {plural(self.quantized, 'operator')} to {self.activations} "
            f"on {plural(self.samples, 'sample')}{smoothed}; {len(self.float_operators):,} left in float"
        )

    def to_dict(self) -> dict[str, Any]:
        """The report as plain data, as `--json` prints it."""
        plain = ("activations", "samples", "quantized", "smoothed", "notes", "warnings")
        return {
            **{name: getattr(self, name) for name in plain},
            "float_operators": [op._asdict() for op in self.float_operators],
            "snr_db": self.snr_db,
            "memory": self.memory and self.memory.to_dict(),
            "comparison": None if self.comparison is None else self.comparison.to_dict(),
        }

    def remarks(self) -> list[str]:
        """The lines on what was left in float, and the notes."""
        return [*self.float_lines(), *(f"note: {printable(note)}" for note in self.notes)]

    def __str__(self) -> str:
        warnings = [*self.warnings, *(self.memory.warnings if self.memory else ())]
        return "\n".join([*self.remarks(), *(f"warning: {warning}" for warning in warnings), self.summary()])
