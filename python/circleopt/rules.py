"""Checking a model against a rule file."""

from __future__ import annotations

import os
from dataclasses import asdict, dataclass
from typing import Any

from . import _core
from ._core import Model
from .recipes import contents_of


@dataclass(frozen=True)
class Verdict:
    """One rule. `found` is the value of its left side, or the reason why that has none."""

    name: str
    line: int
    statement: str
    found: str
    ok: bool
    warning: str

    def __str__(self) -> str:
        outcome = "ok    " if self.ok else "FAILED"
        return f"{outcome} {self.name}: {self.statement}" + ("" if self.ok else f" (found: {self.found})")


@dataclass(frozen=True, repr=False)
class RuleCheck:
    """The verdict on each rule of a file. It is true if all of them hold."""

    file: str
    """The name of the rule file."""
    verdicts: list[Verdict]
    """One for each rule, in the file's order."""

    @property
    def failed(self) -> list[Verdict]:
        """The verdicts on the rules that do not hold."""
        return [verdict for verdict in self.verdicts if not verdict.ok]

    @property
    def ok(self) -> bool:
        """Whether all rules hold."""
        return not self.failed

    @property
    def warnings(self) -> list[str]:
        """A line for each rule that is probably mistaken, such as one that counts an unknown operator."""
        return [f"{_core.printable(self.file)}:{v.line}: {v.warning}" for v in self.verdicts if v.warning]

    def __bool__(self) -> bool:
        return self.ok

    def to_dict(self) -> dict[str, Any]:
        """The verdicts as plain data, as `--json` prints them."""
        return {"ok": self.ok, "rules": [asdict(verdict) for verdict in self.verdicts]}

    def summary(self) -> str:
        """One line that counts the rules that hold."""
        return f"rules that hold: {len(self.verdicts) - len(self.failed)} of {len(self.verdicts)}"

    def __repr__(self) -> str:
        return "\n".join([*map(str, self.verdicts), self.summary()])


def check(model: Model | str | bytes | os.PathLike[str], rules: str | bytes | os.PathLike[str]) -> RuleCheck:
    """Checks a model, or its file, against rules given as text or by their path."""
    contents, name = contents_of(rules, "$(", "rules")
    size = None
    if not isinstance(model, Model):
        source, model = model, _core.load(model)
        size = len(source) if isinstance(source, bytes) else os.path.getsize(source)
    return RuleCheck(name, [Verdict(*row) for row in _core.check_rules(model, contents, name, size)])
