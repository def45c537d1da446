"""The arena over the steps of a call, as a picture. Matplotlib is an optional dependency."""

import os
from collections.abc import Sequence

from .._compare.error_plot import check_plot_path, save_figure
from .generation import ArenaBuffer

_COLOURS = {"state": "#e1a140", "tensor": "#7fb2dd", "scratch": "#c9d1d8"}
_MAXIMUM_LABELLED = 60
_LEAST_LABELLED_SHARE = 0.025  # of the arena: a lower box has no room for its name


def plot_arena(
    buffers: Sequence[ArenaBuffer], steps: Sequence[str], arena_bytes: int, path: str | os.PathLike[str]
) -> None:
    """A box for each buffer: its steps from left to right, and its bytes from the bottom up."""
    check_plot_path(path)
    from matplotlib.collections import PatchCollection
    from matplotlib.figure import Figure
    from matplotlib.patches import Patch, Rectangle

    figure = Figure(figsize=(max(7, 2 + 0.6 * min(len(steps), 30)), 6), layout="constrained")
    axes = figure.subplots()
    boxes = [Rectangle((b.first_step - 0.5, b.offset), b.last_step - b.first_step + 1, b.size) for b in buffers]
    colours = [_COLOURS[buffer.kind] for buffer in buffers]
    axes.add_collection(PatchCollection(boxes, facecolors=colours, edgecolors="black", linewidths=0.4))
    if len(steps) <= _MAXIMUM_LABELLED:
        axes.set_xticks(range(len(steps)), steps, rotation=60, ha="right", rotation_mode="anchor", fontsize=7)
        for buffer, box in zip(buffers, boxes, strict=True):
            if buffer.size >= _LEAST_LABELLED_SHARE * arena_bytes:
                x, y = box.get_center()
                label = axes.text(x, y, buffer.name, ha="center", va="center", fontsize=6)
                label.set_rotation(90 if box.get_width() == 1 and buffer.size > arena_bytes / 4 else 0)
                label.set_clip_path(box.get_path(), box.get_patch_transform() + axes.transData)
    axes.set(xlim=(-0.5, max(len(steps), 1) - 0.5), ylim=(0, arena_bytes), xlabel="step", ylabel="offset in bytes")
    axes.set_title(f"An arena of {arena_bytes:,} bytes", loc="left")
    handles = [Patch(facecolor=colour, label=kind) for kind, colour in _COLOURS.items()]
    figure.legend(handles=handles, loc="outside upper right", ncols=len(handles), frameon=False)
    save_figure(figure, path)
