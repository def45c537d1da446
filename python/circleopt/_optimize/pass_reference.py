"""The registry of passes as text, as data and as a page of the manual."""

from __future__ import annotations

from .report import effect_note

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from .._core import Parameter, PassInfo

_PREFACE = """\
# Passes

<!-- Generated from the registry: circleopt passes --markdown > docs/passes.md -->

Each pass is a flag of `circleopt optimize`, and a name for `circleopt.optimize`. A setting is a flag too, and a key of
`options`. The order of the flags does not matter: passes run by stage, until none changes anything.
[The command line](command-line.md) has the flags that are not passes.
"""
_SECTIONS = {
    "keeps_values": "Passes that keep the values",
    "changes_interface": "Passes that change the interface",
    "changes_state": "Passes that change the state kept between calls",
    "changes_values": "Passes that change values",
}


def _usage(parameter: Parameter) -> str:
    return f"--{parameter.name} {parameter.value_name}".strip()


def _flags(info: PassInfo) -> list[str]:
    own = [_usage(parameter) for parameter in info.parameters if parameter.name == info.name]
    return [*(own or [f"--{info.name}"]), *(f"--{alias}" for alias in info.aliases)]


def describe_parameter(parameter: Parameter) -> str:
    notes = [f"default: {parameter.default}"] if parameter.default and parameter.value_name else []
    notes += ["may be repeated"] * parameter.repeats
    return parameter.help + (f" ({'; '.join(notes)})" if notes else "")


def describe_pass(info: PassInfo) -> str:
    """Its help, with that of its flag's own value, and its guards."""
    own = [f"{p.value_name}: {describe_parameter(p)}" for p in info.parameters if p.name == info.name and p.help]
    guards = (
        [f"-O1 alone holds back where {', or '.join(info.guards)}; naming the pass forces it."] if info.guards else []
    )
    return " ".join([info.help, *own, *guards])


def _settings(info: PassInfo) -> list[Parameter]:
    return [parameter for parameter in info.parameters if parameter.name != info.name]


def as_text(info: PassInfo) -> list[str]:
    note = effect_note(info.effect)
    return [
        f"{'*' if info.in_o1 else ' '} {', '.join(_flags(info))}" + (f"  ({note})" if note else ""),
        f"      {describe_pass(info)}",
        *(f"      {_usage(parameter)}: {describe_parameter(parameter)}" for parameter in _settings(info)),
    ]


def as_dict(info: PassInfo) -> dict[str, object]:
    fields = ("name", "value_name", "default", "help", "repeats")
    return {
        **{name: getattr(info, name) for name in ("name", "help", "in_o1", "effect", "stage", "aliases", "guards")},
        "parameters": [{name: getattr(parameter, name) for name in fields} for parameter in info.parameters],
    }


def _row(*cells: str) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def _prose(text: str) -> str:
    return text.replace("*", "\\*").replace("<", "&lt;")


def as_markdown(passes: Sequence[PassInfo]) -> str:
    lines = [_PREFACE]
    for effect, title in _SECTIONS.items():
        rows = [
            _row(", ".join(f"`{flag}`" for flag in _flags(info)), "yes" * info.in_o1, _prose(describe_pass(info)))
            for info in passes
            if info.effect == effect
        ]
        if rows:
            lines += [f"## {title}\n", "| Flag | In `-O1` | What it does |", "|---|---|---|", *rows, ""]
    rows = [
        _row(f"`{_usage(parameter)}`", f"`{info.name}`", _prose(describe_parameter(parameter)))
        for info in passes
        for parameter in _settings(info)
    ]
    if rows:
        lines += ["## Settings\n", "| Flag | Pass | Meaning |", "|---|---|---|", *rows, ""]
    return "\n".join(lines)
