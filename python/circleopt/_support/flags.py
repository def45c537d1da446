"""Parsing flags with argparse, and the project's rules on top of it.

A flag may be spelled with `_` or `-` and is never abbreviated, a misspelt one gets a suggestion, and every mistake is
an Error. These rules need the list of flags, which argparse keeps private, so it is wrapped and we keep our own.
"""

from __future__ import annotations

import argparse

from .._core import Error, printable, suggestion

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, NoReturn


class Flag:
    """One argument, as it was added."""

    def __init__(self, action: argparse.Action, repeats: bool) -> None:
        self.action = action
        self.repeats = repeats
        """It may be given several times, and its values are collected in a list."""


class FlagGroup:
    """Arguments that stand under one heading of the help, or that exclude each other."""

    def __init__(self, add: Callable[..., argparse.Action], flags: list[Flag]) -> None:
        self._add = add
        self.flags = flags

    def add_argument(self, *names: str, **settings: Any) -> argparse.Action:
        """As in argparse."""
        action = self._add(*names, **settings)
        self.flags.append(Flag(action, settings.get("action") == "append"))
        return action


class _RaisingParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise Error(f"{message}; see {self.prog} --help")


def _formatter(prog: str) -> argparse.HelpFormatter:
    # argparse makes a formatter for every flag. Given no width, each asks the terminal, which is slow.
    return argparse.RawDescriptionHelpFormatter(prog, max_help_position=34, width=110)


class FlagParser(FlagGroup):
    """Parses `words`, once its arguments have been added."""

    def __init__(self, program: str, description: str | None, words: list[str]) -> None:
        self._parser = _RaisingParser(
            program, description=description, allow_abbrev=False, add_help=False, formatter_class=_formatter
        )
        super().__init__(self._parser.add_argument, [])
        self.prog = program
        self.words = words
        self.usage: str | None = None
        """Replaces the generated usage line."""

    def add_argument_group(self, title: str, description: str | None = None) -> FlagGroup:
        """As in argparse."""
        return FlagGroup(self._parser.add_argument_group(title, description).add_argument, self.flags)

    def add_mutually_exclusive_group(self, required: bool = False) -> FlagGroup:
        """As in argparse."""
        return FlagGroup(self._parser.add_mutually_exclusive_group(required=required).add_argument, self.flags)

    def set_defaults(self, **defaults: object) -> None:
        """As in argparse."""
        self._parser.set_defaults(**defaults)

    def values_of(self, flag: str) -> list[str]:
        """The values of a flag that must be known before the other flags can be added."""
        words = self.words[: self.words.index("--")] if "--" in self.words else self.words
        values = []
        for word, following in zip(words, [*words[1:], ""], strict=False):
            name, equals, value = word.partition("=")
            if name == flag:
                values.append(value if equals else following)
        return [value for value in values if value]

    def long_flags(self) -> dict[str, Flag]:
        """The flags that start with two dashes, by each of their names."""
        return {name: flag for flag in self.flags for name in flag.action.option_strings if name.startswith("--")}

    def spelling_of(self, flag: str) -> str:
        """A long flag as it was added, whichever of `_` and `-` it is written with."""
        known = self.long_flags()
        for name in known:
            if name.replace("-", "_") == flag.replace("-", "_"):
                return name
        hint = suggestion(flag, list(known)) or f"; see {self.prog} --help"
        raise Error(f"there is no flag '{printable(flag)}'{hint}")

    def parse(self) -> argparse.Namespace:
        """The arguments' values."""
        words = list(self.words)
        for index, word in enumerate(words):
            flag, equals, value = word.partition("=")
            if word == "--":
                break
            if word.startswith("--"):
                words[index] = self.spelling_of(flag) + equals + value
            elif word.startswith("-") and len(word) > 3 and word[1].isalpha():
                raise Error(f"a long flag takes two dashes: '{self.spelling_of('-' + flag)}'")
        self._parser.usage = self.usage
        # Only the intermixed parser lets flags stand between optional positionals, but it is slower.
        positionals = [flag.action for flag in self.flags if not flag.action.option_strings]
        if "--" not in words and any(action.nargs in ("?", "*", "+") for action in positionals):
            return self._parser.parse_intermixed_args(words)
        return self._parser.parse_args(words)
