"""The flash and the RAM that a model needs on a microcontroller, and the choice of a form that fits into them."""

from __future__ import annotations

from collections import namedtuple

from .. import _core
from .._core import Error, Model, TargetError
from .._model.entries import require_model

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from typing import Any, TypeVar

    Extra = TypeVar("Extra")
    Settings = Mapping[str, object]

# Less growth than both of these is not worth a warning: names and padding change by as much.
_NOTABLE_BYTES = 1024
_NOTABLE_SHARE = 0.02


class Footprint(namedtuple("Footprint", "file_bytes arena_bytes host_arena_bytes")):
    """The size of a model's file, and estimates of its arena on a 32-bit device and on a 64-bit host."""

    __slots__ = ()


class MemoryLimitError(Error):
    """No form of the model fits into the arena or the flash. `least` is the footprint of the closest one."""

    exit_status = 1

    def __init__(self, message: str, least: Footprint | None = None) -> None:
        super().__init__(message)
        self.least = least


def footprint(model: Model, target: str = "tflite-micro") -> Footprint:
    """What `model` needs as it is, on a microcontroller target. It is not checked that the target can run it."""
    found = _core.footprint(require_model(model), target)
    if found is None:
        raise Error(f"the target {target} has no arena; the microcontroller targets do")
    return Footprint(*found)


def uncounted(model: Model) -> list[str]:
    """A warning if the model has custom operators, whose kernels keep memory that the estimate does not know of."""
    codes = sorted({op.code for op in model.operators if op.code.startswith("CUSTOM(")})
    names = _core.printable(", ".join(codes))
    return [f"the arena must be larger than its estimate, by what these keep in it: {names}"] if codes else []


def notable_growth(before: Footprint, after: Footprint) -> list[str]:
    """The fields that grew, of `file_bytes` and `arena_bytes`."""
    sizes = {field: (getattr(before, field), getattr(after, field)) for field in ("file_bytes", "arena_bytes")}
    return [field for field, (old, new) in sizes.items() if new - old > max(_NOTABLE_BYTES, _NOTABLE_SHARE * old)]


class MemoryReport:
    """A model's footprint before and after it was rewritten for a microcontroller."""

    def __init__(self, before: Footprint, after: Footprint, chosen: str = "", warnings: tuple[str, ...] = ()) -> None:
        self.before = before
        self.after = after
        self.chosen = chosen
        """The flag that was added to meet a limit, if one was."""
        self.warnings = warnings
        """What grew, and the flag that helps."""

    def lines(self, with_file: bool = True) -> list[str]:
        """For a report. A command that has written the file gives its size itself."""
        before, after = self.before, self.after
        lines = [f"{'bytes':<10} {before.file_bytes:,} -> {after.file_bytes:,}"] * with_file
        lines.append(
            f"{'arena':<10} {before.arena_bytes:,} -> {after.arena_bytes:,} bytes on a 32-bit device, "
            f"{before.host_arena_bytes:,} -> {after.host_arena_bytes:,} on a 64-bit host (estimates)"
        )
        if self.chosen:
            lines.append(f"{'chosen':<10} {self.chosen}, to meet the limits")
        return lines

    def to_dict(self) -> dict[str, Any]:
        """As plain data, for JSON."""
        sizes = {"before": self.before._asdict(), "after": self.after._asdict()}
        return {**sizes, "chosen": self.chosen or None, "warnings": list(self.warnings)}


class Budget:
    """The most that a model may take: of the arena on a 32-bit device, and of flash for its file. None is no limit."""

    def __init__(self, arena_limit: int | None = None, flash_limit: int | None = None) -> None:
        given = {"arena_bytes": ("arena_limit", arena_limit), "file_bytes": ("flash_limit", flash_limit)}
        self.limits: dict[str, tuple[str, int]] = {}
        """By the field of a Footprint, the name of its limit and the limit."""
        for field, (name, limit) in given.items():
            if limit is None:
                continue
            if isinstance(limit, bool) or not hasattr(limit, "__index__") or limit < 1:
                raise Error(f"{name} is a positive number of bytes, not {limit!r}")
            self.limits[field] = name, int(limit)

    def load(self, size: Footprint) -> float:
        """The largest share of a limit that `size` takes. It fits if that is at most 1."""
        return max((getattr(size, field) / limit for field, (_, limit) in self.limits.items()), default=0.0)

    def __str__(self) -> str:
        return " and ".join(f"--{name} {limit}" for name, limit in self.limits.values())


def build_within(
    original: Model,
    target: str | None,
    build: Callable[[Settings], tuple[Model, Extra]],
    budget: Budget,
    goal: object = None,
    file_bytes: int | None = None,
) -> tuple[Model, Extra, MemoryReport | None]:
    """Builds a model for `target` that keeps within `budget`, and reports on its memory if the target has an arena.

    `build` makes it from `original`, with what the user asked for and with the settings that it is given, which are
    `optimize_for` and `stream`. It is called again only if the first result is too large or has grown. `goal` is the
    user's own `optimize_for`, which a limit does not overrule. `file_bytes` is the size of the original's file, if it
    has one.
    """
    if target is None or not _core.has_arena(target):
        if budget.limits:
            raise Error(f"{budget}: a limit needs the target of a microcontroller, such as --target tflite-micro")
        return *build({}), None

    forms = _Forms(build, target)
    other: Settings = {"optimize_for": "speed" if goal == "memory" else "memory"}
    candidates: list[Settings] = [{}, other] if budget.limits and goal is None else [{}]
    for settings in candidates:
        if (size := forms.size(settings)) and budget.load(size) <= 1:
            before = footprint(original, target)
            before = before._replace(file_bytes=file_bytes or before.file_bytes)
            model, extra = forms.result(settings)
            advice = [] if settings else [other]
            warnings = [_growth(field, before, size, model, forms, advice) for field in notable_growth(before, size)]
            return model, extra, MemoryReport(before, size, flags_of(settings), (*warnings, *uncounted(model)))
    if not any(map(forms.size, candidates)):
        forms.result({})  # raises what the target has against it
    raise _too_large(budget, forms, candidates, [other, {"stream": True}])


class _Forms:
    """The forms of one model, each built when it is first asked for."""

    def __init__(self, build: Callable[[Settings], tuple[Model, Any]], target: str) -> None:
        self._build = build
        self._target = target
        self._results: dict[str, tuple[Model, Any] | Error] = {}

    def result(self, settings: Settings) -> tuple[Model, Any]:
        key = flags_of(settings)
        if key not in self._results:
            try:
                self._results[key] = self._build(settings)
            except Error as error:
                self._results[key] = error
        found = self._results[key]
        if isinstance(found, Error):
            raise found
        return found

    def size(self, settings: Settings) -> Footprint | None:
        """None if the model has no such form. A mistake in what the user asked for is raised."""
        try:
            return footprint(self.result(settings)[0], self._target)
        except Error as error:
            if not settings and not isinstance(error, TargetError):
                raise
            return None


def flags_of(settings: Settings) -> str:
    """The settings as a user would type them."""
    return " ".join(f"--{name}" if value is True else f"--{name} {value}" for name, value in settings.items())


def _needs(size: Footprint) -> str:
    return f"{size.arena_bytes:,} bytes of arena and a file of {size.file_bytes:,}"


def _quantizing_hint(model: Model) -> str:
    is_quantized = any(tensor.is_quantized for graph in model.subgraphs for tensor in graph.tensors)
    return "" if is_quantized else "; `circleopt quantize` makes it smaller"


def _growth(
    field: str, before: Footprint, after: Footprint, model: Model, forms: _Forms, advice: list[Settings]
) -> str:
    """A warning that names a flag only after trying it."""
    what = "the file" if field == "file_bytes" else "the arena on a 32-bit device"
    old, new = getattr(before, field), getattr(after, field)
    warning = f"{what} grew by {(new - old) / max(old, 1):.0%}, to {new:,} bytes"
    for settings in advice:
        if (size := forms.size(settings)) and field in notable_growth(size, after):
            return f"{warning}; with {flags_of(settings)} it takes {getattr(size, field):,}"
    return warning + _quantizing_hint(model)


def _too_large(budget: Budget, forms: _Forms, tried: list[Settings], advice: list[Settings]) -> MemoryLimitError:
    sizes = [(size, settings) for settings in tried if (size := forms.size(settings))]
    least, closest = min(sizes, key=lambda pair: budget.load(pair[0]))
    message = f"the model does not fit {budget}: the least is {_needs(least)}"
    if closest:
        message += f", with {flags_of(closest)}"
    for settings in advice:
        if (size := forms.size(settings)) and budget.load(size) < budget.load(least):
            message += f"; with {flags_of(settings)} it needs {_needs(size)}"
    return MemoryLimitError(message + _quantizing_hint(forms.result(closest)[0]), least)
