"""A case's `test.flags`: what to do to the model, and what to expect of it."""

from __future__ import annotations

import math
import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path

from .. import _core
from .._core import Error
from .._optimize.pass_flags import add_pass_flags, selected_passes
from .._optimize.pipeline import Pipeline
from .._support.flags import FlagParser
from .._support.text import decode_text

_TEXTS = ("declined", "unchanged", "changed", "warning", "error")
_KEYS = [*_TEXTS, "tolerance", "range", "compare", "litert"]


@dataclass
class CaseFlags:
    pipeline: Pipeline = field(default_factory=Pipeline)
    expected: dict[str, list[str]] = field(default_factory=lambda: {key: [] for key in _TEXTS})
    tolerance: float | None = None
    input_range: tuple[float, float] | None = None
    compare: bool | None = None
    """None leaves it to the effects of the passes that made a change."""
    litert: bool = True

    @property
    def is_near_miss(self) -> bool:
        return bool(self.expected["declined"] or self.expected["unchanged"]) and not self.expected["changed"]

    def set(self, key: str, value: str) -> None:
        if key not in _KEYS:
            raise Error(f"there is no expectation '{key}'{_core.suggestion(key, _KEYS)}")
        if not value:
            raise Error(f"'{key}:' needs something after it")
        if key in _TEXTS:
            self.expected[key].append(value)
        elif key == "tolerance":
            (self.tolerance,) = _numbers(value, 1)
        elif key == "range":
            low, high = sorted(_numbers(value, 2))
            self.input_range = low, high
        elif value == "yes" or re.fullmatch(r"no\W+\w.*", value):
            setattr(self, key, value == "yes")
        else:
            raise Error(f"'{key}:' takes 'yes', or 'no' and the reason")


def _numbers(value: str, count: int) -> list[float]:
    numbers = [float(word) for word in re.split(r",?\s+", value.partition("#")[0].strip())]
    if len(numbers) != count or not all(map(math.isfinite, numbers)):
        raise Error(f"expected {'a number' if count == 1 else 'two numbers'}, not '{value}'")
    return numbers


def _pipeline_of(words: list[str]) -> Pipeline:
    parser = FlagParser("circleopt optimize", None, words)
    parser.add_argument("-O1", "--O1", action="store_true")
    parser.add_argument("--target")
    add_pass_flags(parser)
    args = parser.parse()
    passes, options = selected_passes(args)
    return Pipeline(passes, int(args.O1), options, args.target)


def read_case_flags(path: Path) -> CaseFlags:
    flags, words, place = CaseFlags(), [], str(path)
    contents = decode_text(_core.read_contents(path), place)
    try:
        for number, line in enumerate(contents.removesuffix("\x1a").splitlines(), 1):
            place = f"{path}:{number}"
            if expectation := re.fullmatch(r"\s*(\w+)\s*:(.*)", line):
                flags.set(expectation[1], expectation[2].strip())
            else:
                words += shlex.split(line, comments=True)
        place = str(path)
        # A case is data: it may not run code, change the process's limits or end the process.
        for word in words:
            if word.partition("=")[0] in ("--plugin", "--limit", "--help", "--version") or word.startswith("-h"):
                raise Error(f"a case cannot use {word}")
        flags.pipeline = _pipeline_of(words)
    except (Error, ValueError) as error:
        raise Error(f"{place}: {error}") from None
    return flags
