"""The error of a comparison by layer, as a picture. Matplotlib is an optional dependency."""

import io
import math
import os
from collections.abc import Sequence
from typing import Any

from .._core import Error, printable, write_contents
from .difference import Difference

_FORMATS = ("png", "svg", "pdf")
_MAXIMUM_LABELLED = 60
_LONGEST_LABEL = 40
_AGREES, _DIFFERS, _EXACT = "#3b75af", "#c53a32", "#b8c4ce"


def check_plot_path(path: str | os.PathLike[str]) -> str:
    """The picture's format, if it can be drawn."""
    suffix = os.path.splitext(path)[1][1:].lower()
    if suffix not in _FORMATS:
        raise Error("a plot's name must end in .png, .svg or .pdf")
    try:
        import matplotlib  # noqa: F401
    except ImportError:
        raise Error("a plot needs Matplotlib: pip install matplotlib") from None
    return suffix


def plot_errors(differences: Sequence[Difference], path: str | os.PathLike[str]) -> None:
    """A bar for each, from the top down: its signal-to-noise ratio, and its largest error beside the bound."""
    check_plot_path(path)
    from matplotlib.figure import Figure

    count = len(differences)
    figure = Figure(figsize=(11, 1.6 + 0.2 * min(count, _MAXIMUM_LABELLED)), layout="constrained")
    axes: Any = figure.subplots(1, 2, sharey=True)
    rows = range(count)
    top = max((d.snr_db for d in differences if math.isfinite(d.snr_db)), default=100.0) + 5
    colours = [_DIFFERS if not d.ok else _EXACT if d.snr_db == math.inf else _AGREES for d in differences]
    height = 0.8 if count <= _MAXIMUM_LABELLED else 1.0
    axes[0].barh(rows, [min(max(d.snr_db, -5.0), top) for d in differences], height, color=colours)
    axes[0].set_xlabel("SNR in dB (grey: exact; red: past its bound)")
    errors = [d.max_error if math.isfinite(d.max_error) else math.nan for d in differences]
    axes[1].barh(rows, errors, height, color=colours)
    axes[1].plot([d.allowed for d in differences], rows, "|", color="black")
    if any(error > 0 for error in errors):
        axes[1].set_xscale("log")
    axes[1].set_xlabel("largest error (mark: its bound)")
    labelled = rows[:: max(math.ceil(count / _MAXIMUM_LABELLED), 1)]
    axes[0].set_yticks(labelled, [_label(differences[row]) for row in labelled], fontsize=7, parse_math=False)
    axes[0].set_ylim(count - 0.4, -0.6)
    save_figure(figure, path)


def save_figure(figure: Any, path: str | os.PathLike[str]) -> None:
    content = io.BytesIO()
    figure.savefig(content, format=check_plot_path(path))
    write_contents(path, content.getvalue())


def _label(difference: Difference) -> str:
    name = printable(difference.name)
    name = name if len(name) <= _LONGEST_LABEL else "..." + name[3 - _LONGEST_LABEL :]
    return f"{name}  {printable(difference.operator) or 'output'}"
