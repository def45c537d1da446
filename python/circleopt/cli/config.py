"""The [one-optimize] section of the INI files that ONE's users keep for onecc."""

import configparser
import os
import re
import string

from .._core import Error, suggestion
from .._support.text import decode_text
from .._support.wording import quoted, quoted_path
from .parser import Parser

_SECTION = "one-optimize"
_READ_SECTIONS = (_SECTION, "onecc", "Environment")
_POSITIONALS = {"input_path": "input", "output_path": "output"}
_PATH_KEYS = (*_POSITIONALS, "samples")
_NOT_KEYS = ("--config", "--plugin", "--help", "--version")
_TRUTH = {**configparser.ConfigParser.BOOLEAN_STATES, "y": True, "n": False, "": False}
_LARGEST_BYTES = 1 << 20

# ONE's O1 has these, and our -O1 does not, since they make a model larger.
_ONLY_IN_ONES_O1 = ("fold_dequantize", "fold_densify")
# ONE's O1 makes no GRU operator, and ONE's quantizer fails on one.
_MAKE_A_GRU = ("fuse_gru", "fuse_recurrent")


def apply_config(parser: Parser, path: str) -> None:
    """Makes the file's settings the parser's defaults, so that the command line has the last word.

    It also sets `switched_off`, the flags that the file turns off, and `config_notes`, warnings for the user.
    """
    try:
        config = _read(os.path.expanduser(path))
        values = _values(config, parser)
        notes = _notes_on_other_sections(config)
        if _includes_o1(config):
            values = dict.fromkeys(("O1", *_ONLY_IN_ONES_O1), "True") | values
            if _runs_ones_quantizer(config) and values.keys().isdisjoint(_MAKE_A_GRU):
                values |= {name: "False" for name in _MAKE_A_GRU if f"--{name}" in parser.long_flags()}
                notes.append("include=O1 makes no GRU operator here, since the [one-quantize] step would fail on one")
        parser.set_defaults(
            **_defaults(parser, values), config_notes=[f"{quoted_path(path)}: {note}" for note in notes]
        )
    except configparser.InterpolationMissingOptionError as error:
        raise Error(f"{quoted_path(path)}: {error.option} refers to %({error.reference})s, which is not set") from None
    except (Error, configparser.Error) as error:
        raise Error(f"{quoted_path(path)}: {' '.join(str(error).split())}") from None


def _read(path: str) -> configparser.ConfigParser:
    try:
        with open(path, "rb") as file:
            contents = file.read(_LARGEST_BYTES + 1)
    except OSError as error:
        raise Error(error.strerror) from None
    if len(contents) > _LARGEST_BYTES:
        raise Error("it is too large to be a configuration file")
    text = decode_text(contents, "the file").removesuffix("\x1a")
    text = re.sub(r"%%|%(?!\()", "%%", text)  # a percent sign that starts no reference stands for itself
    config = configparser.ConfigParser(inline_comment_prefixes=("#", ";"))
    config.optionxform = str  # type: ignore[assignment, method-assign]
    try:
        # An indented line would continue the value above it.
        config.read_file((line.strip() for line in text.splitlines()), path)
    except configparser.MissingSectionHeaderError as error:
        raise Error(f"line {error.lineno} stands before any [section]") from None
    except configparser.ParsingError as error:
        raise Error(f"line {error.errors[0][0]} is not of the form key=value") from None
    except configparser.DuplicateOptionError as error:
        raise Error(f"line {error.lineno} repeats the key {quoted(error.option)}") from None
    if not config.has_section(_SECTION):
        raise Error(f"there is no [{_SECTION}] section")
    return config


def _includes_o1(config: configparser.ConfigParser) -> bool:
    groups = config.get("onecc", "include", fallback="").replace(",", " ").split()
    for name in groups:
        if name != "O1":
            raise Error(f"[onecc] can include only O1, not {quoted(name)}")
    return bool(groups)


def _runs_ones_quantizer(config: configparser.ConfigParser) -> bool:
    switch = config.get("onecc", "one-quantize", fallback="True")
    return config.has_section("one-quantize") and _TRUTH.get(switch.lower(), True)


def _notes_on_other_sections(config: configparser.ConfigParser) -> list[str]:
    left = [f"[{name}]" for name in config.sections() if name not in _READ_SECTIONS]
    if not left:
        return []
    hint = "; `circleopt quantize` can take the place of [one-quantize]" if "[one-quantize]" in left else ""
    return [f"only [{_SECTION}] is run, and not {', '.join(left)}{hint}"]


def _values(config: configparser.ConfigParser, parser: Parser) -> dict[str, str]:
    """The section's keys, spelled with `_`, and their values with references, variables and `~` expanded."""
    known = [*_POSITIONALS, *(flag[2:].replace("-", "_") for flag in parser.long_flags() if flag not in _NOT_KEYS)]
    variables = {**os.environ, **(config["Environment"] if config.has_section("Environment") else {})}
    unexpanded = " ".join(value for _, value in config.items(_SECTION, raw=True))
    values = {}
    for written, value in config.items(_SECTION):
        key = written.replace("-", "_")
        if key not in known:
            if written in config.defaults() or f"%({written})s" in unexpanded:  # it is there to be referred to
                continue
            raise Error(f"[{_SECTION}] has the unknown key {quoted(written)}{suggestion(key, known)}")
        if value[:1] in ("'", '"') and value[1:].endswith(value[0]):
            value = value[1:-1]
        if key in _PATH_KEYS:
            value = os.path.expanduser(string.Template(value).safe_substitute(variables))
        values[key] = value
    return values


def _defaults(parser: Parser, values: dict[str, str]) -> dict[str, object]:
    defaults: dict[str, object] = {}
    switched_off = []
    for key, value in values.items():
        if key in _POSITIONALS:
            defaults[_POSITIONALS[key]] = value
            continue
        flag = parser.long_flags()[parser.spelling_of(f"--{key}")]
        if flag.action.nargs != 0:
            if value.lower() not in ("", "false"):
                defaults[flag.action.dest] = value.split() if flag.repeats else value
        elif value.lower() not in _TRUTH:
            raise Error(f"{key} must be True or False, not {quoted(value)}")
        elif _TRUTH[value.lower()]:
            defaults[flag.action.dest] = True
        else:
            switched_off.append(flag.action.dest)
    return {**defaults, "switched_off": switched_off}
