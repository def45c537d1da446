"""The argument parser that all commands share."""

from __future__ import annotations

import argparse

from .. import __version__
from .._core import Error, limits, printable, suggestion

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import NoReturn

_UNITS = {"K": 2**10, "M": 2**20, "G": 2**30, "T": 2**40}


def _formatter(prog: str) -> argparse.HelpFormatter:
    # argparse makes a formatter for every flag. Given no width, each asks the terminal, which is slow.
    return argparse.RawDescriptionHelpFormatter(prog, max_help_position=34, width=110)


class Parser(argparse.ArgumentParser):
    """Takes a flag with `_` or `-`, never abbreviated; suggests for one that is misspelt; and has --limit."""

    def __init__(self, program: str, description: str | None, words: list[str]) -> None:
        super().__init__(program, description=description, allow_abbrev=False, formatter_class=_formatter)
        self.words = words
        self.add_argument("--version", action="version", version=f"circleopt {__version__}")
        self.add_argument(
            "--limit",
            action="append",
            default=[],
            metavar="NAME=N",
            help="change a limit; N may end in K, M or G. Now: "
            + ", ".join(f"{name}={getattr(limits, name)}" for name in limits.names),
        )

    def add_json(self) -> None:
        self.add_argument("--json", action="store_true", help="print the result as JSON")

    def add_samples(self, purpose: str = "inputs") -> None:
        self.add_argument(
            "--samples",
            metavar="PATH",
            help=f"{purpose}: a .npy, .npz or HDF5 file, or a folder of them (default: generated)",
        )
        self.add_argument("--seed", type=at_least(0), default=0, metavar="N", help="seed of the generated inputs")

    def add_tolerance(self) -> None:
        self.add_argument(
            "--tolerance",
            type=float,
            metavar="X",
            help="the error allowed, as a share of an output's largest magnitude (at least 1). "
            "By default each element is held to its own rounding noise",
        )

    def add_runtime(self, purpose: str) -> None:
        self.add_argument(
            "--runtime",
            metavar="NAME",
            help=f"{purpose}. The runtimes are circleopt, litert, litert-xnnpack (with LiteRT's default delegate), "
            "litert-delegate (with ours), tflite-micro, and 'command:PROGRAM ARGUMENTS'",
        )
        self.add_argument(
            "--timeout", type=float, metavar="SECONDS", help="the time after which a runtime has hung (default: 60)"
        )

    def values_of(self, flag: str) -> list[str]:
        """The values of a flag that must be known before the other flags are."""
        words = self.words[: self.words.index("--")] if "--" in self.words else self.words
        values = []
        for word, following in zip(words, [*words[1:], ""], strict=False):
            name, equals, value = word.partition("=")
            if name == flag:
                values.append(value if equals else following)
        return [value for value in values if value]

    def long_flags(self) -> dict[str, argparse.Action]:
        return {name: action for name, action in self._option_string_actions.items() if name.startswith("--")}

    @staticmethod
    def repeats(action: argparse.Action) -> bool:
        return isinstance(action, argparse._AppendAction)

    def find_flag(self, flag: str) -> tuple[str, argparse.Action]:
        """A long flag as it was registered, and what it does."""
        known = self.long_flags()
        for name, action in known.items():
            if name.replace("-", "_") == flag.replace("-", "_"):
                return name, action
        hint = suggestion(flag, list(known)) or f"; see {self.prog} --help"
        raise Error(f"there is no flag '{printable(flag)}'{hint}")

    def parse(self) -> argparse.Namespace:
        words = list(self.words)
        for index, word in enumerate(words):
            flag, equals, value = word.partition("=")
            if word == "--":
                break
            if word.startswith("--"):
                words[index] = self.find_flag(flag)[0] + equals + value
            elif word.startswith("-") and len(word) > 3 and word[1].isalpha():
                raise Error(f"a long flag takes two dashes: '{self.find_flag('-' + flag)[0]}'")
        # Only the intermixed parser lets flags stand between optional positionals, but it is slower.
        has_optional = any(action.nargs in ("?", "*", "+") and not action.option_strings for action in self._actions)
        intermixed = has_optional and "--" not in words
        args = self.parse_intermixed_args(words) if intermixed else self.parse_args(words)
        for assignment in args.limit:
            _set_limit(assignment)
        args.program = self.prog
        return args

    def error(self, message: str) -> NoReturn:
        raise Error(f"{message}; see {self.prog} --help")


def at_least(least: int) -> Callable[[str], int]:
    """The type of an integer argument that has a least value."""

    def integer(word: str) -> int:
        if int(word) > 2**31 - 1:
            raise argparse.ArgumentTypeError("is too large")
        if int(word) < least:
            raise argparse.ArgumentTypeError(f"must be at least {least}")
        return int(word)

    return integer


def _set_limit(assignment: str) -> None:
    name, _, amount = assignment.partition("=")
    name = name.replace("-", "_")
    if name not in limits.names:
        raise Error(f"there is no limit '{name}'; the limits are {', '.join(limits.names)}")
    unit = _UNITS.get(amount[-1:].upper(), 1)
    try:
        setattr(limits, name, int(amount[:-1] if unit > 1 else amount) * unit)
    except ValueError:
        raise Error(f"--limit takes NAME=N with a whole number, not '{assignment}'") from None
