"""The table of a model's recurrent layers."""

from collections import Counter
from typing import Any

from .._core import printable
from .._support.table import table

Json = dict[str, Any]

_HEADING = ("kind", "form", "steps", "batch", "inputs", "units", "activations", "mask", "weights", "")
_MAXIMUM_REASONS = 10


def passes_for(layer: Json) -> list[str]:
    """The passes of which each would take the layer as it is spelled."""
    can_unroll = layer["form"] == "loop" and layer["steps"] is not None
    return ["fuse_recurrent"] * (not layer["reason"]) + ["unroll_while"] * can_unroll


def layer_lines(layers: list[Json]) -> list[str]:
    """Layers that are alike share a row. One that is not recognized gets a line with the reason."""
    if not layers:
        return []
    rows = [(*row, f"x{count}" * (count > 1)) for row, count in Counter(map(_row, layers)).items()]
    reasons = {layer["reason"]: layer["operator"] for layer in layers if layer["reason"]}
    declined = [f"  {printable(op)} is not recognized because {printable(why)}" for why, op in reasons.items()]
    return ["", "recurrent layers", *table([_HEADING, *rows], "<<>>>><<<<", "  "), *declined[:_MAXIMUM_REASONS]]


def _row(layer: Json) -> tuple[str, ...]:
    sizes = ["?" if layer[key] is None else str(layer[key]) for key in ("steps", "batch", "inputs", "units")]
    if layer["reason"]:
        return (layer["kind"], layer["form"], *sizes, "", "", "")
    kind = [layer["kind"], *["reset before"] * (layer["reset_after"] is False), *["backward"] * layer["backward"]]
    weights = " and ".join(dict.fromkeys(layer["weights"].values()))
    return (", ".join(kind), layer["form"], *sizes, _activations(layer["activations"]), layer["mask"] or "-", weights)


def _activations(by_role: dict[str, str]) -> str:
    """In the order of Keras's `activation` and `recurrent_activation`."""
    parts = [by_role["candidate"]]
    if by_role.get("output", parts[0]) != parts[0]:
        parts.append(f"output {by_role['output']}")
    if "gates" in by_role:
        parts.append(f"gates {by_role['gates']}")
    return ", ".join(parts)
