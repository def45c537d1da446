"""What the passes did, and what they declined to do."""

from __future__ import annotations

from .._core import printable
from .._support.wording import plural, quoted

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

    from .._compare.comparison import Comparison
    from .memory import MemoryReport

_EFFECT_NOTES = {
    "changes_values": "changes values",
    "changes_interface": "changes the interface",
    "changes_state": "changes the state kept between calls",
}
_LOOPS_LISTED = 20
_LINES_AT_EACH_END = 20


def effect_note(effect: str) -> str:
    """A pass's effect in words, or nothing if it keeps everything."""
    return _EFFECT_NOTES.get(effect, "")


class Event:
    """One change, declined candidate or warning. `operator` and `tensor` are empty if it is about the whole model."""

    __slots__ = ("is_loop", "kind", "message", "operator", "pass_name", "subgraph", "tensor")

    def __init__(
        self, kind: str, pass_name: str, operator: str, tensor: str, subgraph: str, message: str, is_loop: bool
    ) -> None:
        self.kind = kind
        """"changed", "declined" or "warning"."""
        self.pass_name = pass_name
        """The pass that reported it, if one did."""
        self.operator = operator
        """The code of the operator that it is about."""
        self.tensor = tensor
        """The name of that operator's first result."""
        self.subgraph = subgraph
        """The name of that operator's subgraph."""
        self.message = message
        """What the operator became, why it was declined, or the warning."""
        self.is_loop = is_loop
        """Whether it is about a loop."""

    def to_dict(self) -> dict[str, Any]:
        """The event as plain data, as `--json` prints it."""
        return {name: getattr(self, name) for name in self.__slots__}

    def __str__(self) -> str:
        place = f"{self.operator} {quoted(self.tensor)}" if self.tensor else self.operator
        if place and self.subgraph not in ("", "main"):
            place += f" in {quoted(self.subgraph)}"
        message = printable(self.message)
        if self.kind == "declined":
            parts = [self.pass_name, f"declined {place or 'the model'} because {message}"]
        elif self.kind == "changed":
            parts = [self.pass_name, f"{place} -> {message}" if place and message else place or message]
        else:
            parts = [self.pass_name, place, message]
        return ": ".join(part for part in parts if part)

    def __repr__(self) -> str:
        return f"<Event {self}>"


class Report:
    """`str(report)` tells all of it. `operators` and `subgraphs` are counts before and after."""

    memory: MemoryReport | None = None
    """The file and the arena before and after, if the target is a microcontroller."""

    def __init__(
        self, events: Iterable[Event], operators: tuple[int, int], subgraphs: tuple[int, int], effects: dict[str, str]
    ) -> None:
        self.events = list(events)
        """The changes, declined candidates and warnings, in the order in which they happened."""
        self.operators = operators
        self.subgraphs = subgraphs
        self.effects = effects
        """For each pass that made a change and does not keep everything, its effect."""
        self.comparison: Comparison | None = None
        """What verification found, if it was asked for."""

    @property
    def changed(self) -> list[Event]:
        """The changes that the passes made."""
        return [event for event in self.events if event.kind == "changed"]

    @property
    def declined(self) -> list[Event]:
        """The candidates that a pass left as they were, each with the reason."""
        return [event for event in self.events if event.kind == "declined"]

    @property
    def declined_loops(self) -> list[Event]:
        """Those declined candidates that are loops. `--strict` fails if there are any."""
        return [event for event in self.declined if event.is_loop]

    @property
    def warnings(self) -> list[Event]:
        """The warnings of the passes and of verification."""
        return [event for event in self.events if event.kind == "warning"]

    def change_lines(self, every: bool = False) -> list[str]:
        """A line for each change if they are few or concern recurrent layers, or else a line for each pass."""
        by_pass: dict[str, list[Event]] = {}
        for event in self.changed:
            by_pass.setdefault(event.pass_name, []).append(event)
        lines = []
        for name, events in by_pass.items():
            note = f" ({effect_note(self.effects[name])})" if name in self.effects else ""
            is_recurrent = name in ("fuse_recurrent", "fuse_gru", "fuse_lstm") or events[0].operator == "WHILE"
            if every or len(events) <= (_LOOPS_LISTED if is_recurrent else 2):
                lines += [f"{event}{note}" for event in events]
            else:
                lines.append(f"{name}: {plural(len(events), 'change')}{note}")
        return lines or ["no pass changed anything"]

    def count_lines(self) -> list[str]:
        """A line each for the number of operators and of subgraphs, before and after."""
        return [count_line("operators", *self.operators), count_line("subgraphs", *self.subgraphs)]

    def verdict(self) -> str:
        """What verification found, in a line."""
        if self.comparison is None:
            return "not verified"
        meant = [name for name, effect in self.effects.items() if effect == "changes_values"]
        if self.comparison.ok:
            return f"verified   on {self.comparison.runtimes[1]}: {self.comparison.summary()}"
        return f"differs    {self.comparison.summary()}" + (f", after {' and '.join(meant)}" if meant else "")

    def to_dict(self) -> dict[str, Any]:
        """The report as plain data, as `--json` prints it."""
        return {
            "changed": [event.to_dict() for event in self.changed],
            "declined": [event.to_dict() for event in self.declined],
            "warnings": [event.to_dict() for event in self.warnings],
            "effects": self.effects,
            "operators": dict(zip(("before", "after"), self.operators, strict=True)),
            "subgraphs": dict(zip(("before", "after"), self.subgraphs, strict=True)),
            "memory": self.memory.to_dict() if self.memory else None,
            "verification": self.comparison.to_dict() if self.comparison is not None else None,
        }

    def __str__(self) -> str:
        lines = [*self.change_lines(), *map(str, self.declined), *(f"warning: {event}" for event in self.warnings)]
        lines += self.count_lines()
        if self.memory:
            lines += self.memory.lines()
        if self.comparison is not None:
            lines.append(self.verdict())
        return "\n".join(lines)

    def __repr__(self) -> str:
        lines = str(self).split("\n")
        if len(lines) > 2 * _LINES_AT_EACH_END:
            lines[_LINES_AT_EACH_END:-_LINES_AT_EACH_END] = ["... print(report) shows all ..."]
        return "\n".join(lines)


def count_line(what: str, before: int, after: int) -> str:
    return f"{what:<10} {before:,} -> {after:,}"
