"""A checked choice of passes, settings, level and target, ready to apply to a model."""

from __future__ import annotations

from .. import _core
from .._core import Error, Model
from .report import Event, Report

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping

    from .._core import PassInfo

TARGETS = tuple(_core.target_names())


class Pipeline:
    """What to do to a model: passes, their settings, a level and a target, all checked."""

    def __init__(
        self,
        passes: str | PassInfo | Iterable[str | PassInfo] = (),
        level: int = 0,
        options: Mapping[str, object] | None = None,
        target: str | None = None,
        excluded: Iterable[str] = (),
    ) -> None:
        if level not in (0, 1):
            raise Error(f"the level is 0 or 1, not {level!r}")
        self.level = int(level)
        self.target = None if target is None else _core.find_target(str(target))
        self._registry = {info.name: info for info in _core.passes()}
        given = [passes] if isinstance(passes, str | _core.PassInfo) else passes
        self.passes = [_core.find_pass(_name_of(item)).name for item in given]
        self.options: dict[str, str] = {}
        """As a user would type them. `apply` parses them before any pass runs."""
        for key, value in (options or {}).items():
            self._set(_name_of(key), value)
        self.passes = list(dict.fromkeys(self.passes))
        self.excluded = [name for name in excluded if name not in self.passes]
        for name in self.passes:
            own = next((p for p in self._registry[name].parameters if p.name == name), None)
            if own and own.value_name and not own.default and name not in self.options:
                raise Error(f"{name} needs a value: options={{{name!r}: {own.value_name!r}}}")

    @property
    def format(self) -> str | None:
        """The file format that the target reads, if there is a target."""
        return None if self.target is None else _core.format_of_target(self.target)

    def _owners(self, name: str) -> list[PassInfo]:
        return [info for info in self._registry.values() if any(p.name == name for p in info.parameters)]

    def _set(self, name: str, value: object) -> None:
        option = _core.find_option(name)
        if value is None or (value is False and name in self._registry):
            return
        self.options[name] = _option_text(value, option.repeats)
        if name in self._registry:
            self.passes.append(name)

    def without_effect(self, effect: str) -> Pipeline:
        """The same pipeline, less the named passes that have this effect."""
        gone = {name for name in self.passes if self._registry[name].effect == effect}
        options = {name: value for name, value in self.options.items() if name not in gone}
        return Pipeline(
            [name for name in self.passes if name not in gone], self.level, options, self.target, self.excluded
        )

    def with_settings(self, settings: Mapping[str, object]) -> Pipeline:
        """The same pipeline with more settings. A pass's name with True adds that pass."""
        added = [name for name, value in settings.items() if value is True]
        options = {**self.options, **{name: value for name, value in settings.items() if name not in added}}
        return Pipeline([*self.passes, *added], self.level, options, self.target, self.excluded)

    def _unused_options(self) -> list[Event]:
        if self.target not in (None, "circle"):  # lowering may use any pass
            return []
        events = []
        for name in self.options:
            owners = self._owners(name)
            # The general passes of -O1 share their settings with others.
            if not any(info.name in self.passes or info.in_o1 for info in owners):
                message = f"{name} is a setting of {owners[0].name}, which was not asked for"
                events.append(Event("warning", "", "", "", "", message, False))
        return events

    def apply(self, model: Model, fuel: int = -1, keeps_layers: bool = False) -> Report:
        """Edits `model`, making at most `fuel` changes. After an exception it may be half done.

        With `keeps_layers`, recurrent layers are not lowered, whatever the target.
        """
        values = _core.OptionValues()
        for name, text in self.options.items():
            values.set(name, text)
        rows, operators, subgraphs = _core.optimize(
            model, self.passes, self.excluded, self.level, values, self.target, fuel, keeps_layers
        )
        fired = dict.fromkeys(row[1] for row in rows if row[0] == "changed")
        effects = {name: self._registry[name].effect for name in fired if name in self._registry}
        effects = {name: effect for name, effect in effects.items() if effect != "keeps_values"}
        if "changes_interface" in effects.values():
            from .._model.nesting import drop_stale

            if drop_stale(model):
                rows.append(
                    ("warning", "", "", "", "", "the outputs have changed, so their nesting was dropped", False)
                )
        return Report([*(Event(*row) for row in rows), *self._unused_options()], operators, subgraphs, effects)


def _name_of(item: object) -> str:
    name = item.name if isinstance(item, _core.PassInfo) else item
    if not isinstance(name, str):
        raise Error(f"a pass or an option is given by its name, not by {item!r}")
    return name.removeprefix("--").replace("-", "_")


def _option_text(value: object, repeats: bool = False) -> str:
    """A setting as the command line would give it: [1, 2] is "1,2", and {"x": [1, 2]} is "x=1,2"."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, dict):
        value = [f"{key}={_option_text(item)}" for key, item in value.items()]
    if isinstance(value, list | tuple):
        return ("\n" if repeats else ",").join(map(_option_text, value))
    return "-1" if value is None else str(value)
