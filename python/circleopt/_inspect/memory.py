"""The flash and the arena that a model needs on a microcontroller: as it is, and in each form that we can give it."""

from contextlib import suppress
from typing import Any

from .. import _core
from .._core import Error, Model
from .._model.entries import all_entries
from .._optimize.memory import Footprint, flags_of, footprint, notable_growth
from .._optimize.pipeline import Pipeline
from .._support.table import table

Json = dict[str, Any]

_FOR_RECURRENT_LAYERS: list[dict[str, object]] = [{"optimize_for": "memory"}, {"stream": True}]


def microcontroller_settings(model: Model) -> dict[str, object]:
    """Those that give the model an interface that a microcontroller can serve."""
    needed = {
        "dynamic_batch_to_single_batch": any(-1 in tensor.shape[:1] for tensor in model.inputs),
        "remove_other_signatures": len(all_entries(model)) > 1,
    }
    return {name: True for name, is_needed in needed.items() if is_needed}


def memory_forms(model: Model, target: str, may_try: bool, is_recurrent: bool) -> list[Json]:
    """The `flags` of each form, with its footprint. The first has none: it is the model as it is.

    The list is empty for a target without an arena. A form that fails, or saves nothing over -O1, is left out.
    """
    if not _core.has_arena(target):
        return []
    sizes = {}
    with suppress(Error):  # a damaged model is inspected all the same
        sizes[""] = footprint(model, target)
    if not sizes:
        return []
    interface = microcontroller_settings(model)
    tried: list[dict[str, object]] = [{}, *_FOR_RECURRENT_LAYERS * is_recurrent] if may_try else []
    for settings in tried:
        candidate = model.copy()
        with suppress(Error):
            Pipeline(level=1, target=target).with_settings(interface | settings).apply(candidate)
            size = footprint(candidate, target)
            if not settings or size not in sizes.values():
                sizes[f"-O1 {flags_of(interface | settings)}"] = size
    return [{"flags": flags.split(), **size._asdict()} for flags, size in sizes.items()]


def memory_lines(forms: list[Json]) -> list[str]:
    """A table of the forms, and a warning if the first that we give needs more than the model does now."""
    if not forms:
        return []
    names = [" ".join(form["flags"]) or "as it is" for form in forms]
    sizes = [Footprint(*(form[field] for field in Footprint._fields)) for form in forms]
    rows = [(name, *(f"{count:,}" for count in size)) for name, size in zip(names, sizes, strict=True)]
    lines = table([("bytes", "file", "arena, 32-bit", "arena, 64-bit"), *rows], "<>>>")
    if len(sizes) > 1 and (grown := notable_growth(sizes[0], sizes[1])):
        what = " and ".join("the " + field.removesuffix("_bytes") for field in grown)
        helpful = [names[i] for i in range(2, len(sizes)) if set(grown) & set(notable_growth(sizes[i], sizes[1]))]
        lines.append(f"warning: {names[1]} makes {what} grow" + (f"; {helpful[0]} needs less" if helpful else ""))
    return lines
