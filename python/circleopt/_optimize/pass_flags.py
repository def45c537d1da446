"""The flags that the registry of passes gives, for the commands and the test cases that run passes."""

from __future__ import annotations

import argparse

from .. import _core
from .pass_reference import describe_parameter, describe_pass
from .report import effect_note

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection

    from .._support.flags import FlagParser

_PASS, _OPTION = "pass:", "option:"


def add_plugin_flag(parser: FlagParser) -> None:
    """Adds --plugin, and loads the plugins at once, so that their passes are in the registry."""
    parser.add_argument(
        "--plugin", action="append", metavar="FILE", help="a Python file or module that registers passes of its own"
    )
    for name in parser.values_of("--plugin"):
        from .python_passes import load_plugin

        load_plugin(name)


def add_pass_flags(parser: FlagParser, only: Collection[str] = ()) -> None:
    """Adds a flag for each pass and each option, or `only` for those of these names."""
    if not only:
        add_plugin_flag(parser)
    group = parser.add_argument_group("flags of `circleopt optimize`" if only else "passes (* is in -O1)")
    taken = set()
    for info in _core.passes():
        note = effect_note(info.effect)
        summary = ("* " if info.in_o1 else "") + describe_pass(info) + (f" It {note}." if note else "")
        flags = [f"--{name}" for name in (info.name, *info.aliases)]
        try:
            if (not only or info.name in only) and all(parameter.name != info.name for parameter in info.parameters):
                group.add_argument(*flags, dest=_PASS + info.name, action="store_true", help=_escaped(summary))
            for parameter in info.parameters:
                if parameter.name in taken or (only and parameter.name not in only):
                    continue
                taken.add(parameter.name)
                is_own = parameter.name == info.name
                action = group.add_argument(
                    *(flags if is_own else [f"--{parameter.name}"]),
                    dest=_OPTION + parameter.name,
                    action="store_true" if not parameter.value_name else "append" if parameter.repeats else "store",
                    default=None,
                    help=_escaped(summary if is_own else describe_parameter(parameter)),
                )
                action.metavar = parameter.value_name or None
        except argparse.ArgumentError:
            raise _core.Error(f"the pass {info.name} has a flag that {parser.prog} has already") from None


def _escaped(text: str) -> str:
    return text.replace("%", "%%")


def selected_passes(args: argparse.Namespace) -> tuple[list[str], dict[str, object]]:
    """The passes and the options, as `optimize` takes them."""
    given = [(key, value) for key, value in vars(args).items() if value is not None and value is not False]
    passes = [key.removeprefix(_PASS) for key, _ in given if key.startswith(_PASS)]
    return passes, {key.removeprefix(_OPTION): value for key, value in given if key.startswith(_OPTION)}


def excluded_passes(args: argparse.Namespace) -> list[str]:
    """Those that a configuration file switches off, so that the level does not bring them in."""
    return [key.removeprefix(_PASS) for key in getattr(args, "switched_off", ()) if key.startswith(_PASS)]
