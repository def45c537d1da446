"""The result of comparing two models."""

import os
from typing import Any

from .._core import Error
from .._support.table import table
from .._support.wording import plural, quoted
from .difference import Difference
from .error_plot import plot_errors


class Comparison:
    """What `compare` found. It is true if the models agree."""

    accuracy: tuple[float, float] | None = None
    """If labels were given: the share of them that the first model predicts, and the share that the second does."""
    runtimes: tuple[str, str] = ("circleopt's interpreter", "circleopt's interpreter")
    """What ran the first model, and what ran the second."""
    has_crashed = False
    """The second model's runtime crashed or hung, as `problem` tells."""
    notes: tuple[str, ...] = ()
    """Warnings that the comparison proves less than it seems to, such as for an output that never varies."""

    def __init__(self) -> None:
        self.outputs: list[Difference] = []
        """The difference in each output of each signature."""
        self.layers: list[Difference] = []
        """If asked for: the tensors that both models compute under one name, in the first model's order."""
        self.first_divergence: Difference | None = None
        """The first layer that broke its bound."""
        self.samples = 0
        """The number of samples that both models ran."""
        self.problem: str | None = None
        """Why the second model could not be run in the place of the first."""

    @property
    def ok(self) -> bool:
        """Whether both models ran, and every output agrees."""
        return self.problem is None and bool(self.outputs) and all(output.ok for output in self.outputs)

    @property
    def max_error(self) -> float:
        """The largest absolute error in any output."""
        return max((output.max_error for output in self.outputs), default=0.0)

    def __bool__(self) -> bool:
        return self.ok

    def summary(self) -> str:
        """One line about the output that is furthest off."""
        if self.problem or not self.outputs:
            return self.problem or "nothing was compared"
        worst = max(self.outputs, key=lambda output: (output.problem is not None, not output.ok, output.max_error))
        if worst.problem:
            return f"output {quoted(worst.name)}: {worst.problem}"
        place = "" if self.ok else f" in output {quoted(worst.name)}"
        over = f"over {plural(self.samples, 'sample')}"
        if worst.has_lost_the_signal:
            return f"the error{place} is as large as its variation {over}"
        if worst.is_close_overall:
            return f"signal-to-noise ratio {min(output.snr_db for output in self.outputs):.1f} dB {over}"
        what = "largest difference" if worst.judged_error == worst.max_error else "a difference of"
        return f"{what} {worst.judged_error:.3g}{place} (allowed {worst.allowed:.3g}) {over}"

    def plot(self, path: str | os.PathLike[str]) -> None:
        """Draws the error of each layer and output, into a .png, .svg or .pdf file. It needs Matplotlib."""
        if not self.layers and (self.problem or not self.outputs):
            raise Error(f"there is nothing to draw: {self.summary()}")
        plot_errors([*self.layers, *self.outputs], path)

    def to_dict(self) -> dict[str, Any]:
        """The comparison as plain data, as `--json` prints it."""
        return {
            "ok": self.ok,
            "problem": self.problem,
            "samples": self.samples,
            "runtimes": list(self.runtimes),
            "max_error": self.max_error,
            "accuracy": list(self.accuracy) if self.accuracy else None,
            "notes": list(self.notes),
            "outputs": [output.to_dict() for output in self.outputs],
            "layers": [layer.to_dict() for layer in self.layers],
            "first_divergence": self.first_divergence.to_dict() if self.first_divergence else None,
        }

    def __str__(self) -> str:
        lines = [*_table("layer", self.layers), *_table("output", [] if self.problem else self.outputs)]
        if first := self.first_divergence:
            lines.append(f"first layer that diverges: {first.operator} {quoted(first.name)}")
        if self.accuracy:
            lines.append(f"accuracy: {self.accuracy[0]:.2%} for the first model, {self.accuracy[1]:.2%} for the second")
        if self.runtimes != Comparison.runtimes:
            lines.append(f"the first model ran on {self.runtimes[0]}, and the second on {self.runtimes[1]}")
        lines += [f"note: {note}" for note in self.notes]
        return "\n".join([*lines, f"{'the models agree' if self.ok else 'the check failed'}: {self.summary()}"])

    __repr__ = __str__


def _table(title: str, differences: list[Difference]) -> list[str]:
    has_signatures = len({difference.signature for difference in differences}) > 1
    has_classes = any(difference.top_class_agreement is not None for difference in differences)
    rows = [(title, "largest error", "allowed", "SNR (dB)", *(["same top class"] if has_classes else []), "")]
    for d in differences:
        name = f"{d.signature}: {d.name}" if has_signatures else f"{d.operator} {d.name}".strip()
        figures = ["-"] * 3 if d.problem else [f"{d.max_error:.3g}", f"{d.allowed:.3g}", f"{d.snr_db:.1f}"]
        if has_classes:
            figures.append("-" if d.top_class_agreement is None else f"{d.top_class_agreement:.1%}")
        rows.append((name, *figures, d.problem or ("ok" if d.ok else "differs")))
    return [*table(rows, "<>>>><" if has_classes else "<>>><"), ""] if differences else []
