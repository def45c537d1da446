"""The [one-optimize] section of the INI files that ONE's users keep for onecc."""

import codecs
import configparser
import os
import string

from .._core import Error, suggestion
from .._support.wording import quoted
from .parser import Parser

_SECTION = "one-optimize"
_PATHS = {"input_path": "input", "output_path": "output"}
_NOT_KEYS = ("--config", "--plugin", "--help", "--version")
_TRUTH = {**configparser.ConfigParser.BOOLEAN_STATES, "y": True, "n": False}
_LARGEST = 1 << 20


def apply_config(parser: Parser, path: str) -> None:
    """Makes the file's settings the parser's defaults, so that the command line has the last word."""
    try:
        config = _read(path)
        parser.set_defaults(**_settings(parser, config))
    except Error as error:
        raise Error(f"{quoted(path)}: {error}") from None


def _read(path: str) -> configparser.ConfigParser:
    config = configparser.ConfigParser(inline_comment_prefixes=("#", ";"), interpolation=None)
    config.optionxform = str  # type: ignore[assignment, method-assign]
    try:
        with open(path, "rb") as file:
            data = file.read(_LARGEST + 1)
        if len(data) > _LARGEST:
            raise Error("it is too large to be a configuration file")
        is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        text = data.decode("utf-16") if is_wide else data.decode("utf-8-sig", "surrogateescape")
        # An indented line would continue the value above it.
        config.read_file((line.strip() for line in text.splitlines()), path)
    except OSError as error:
        raise Error(error.strerror) from None
    except configparser.MissingSectionHeaderError as error:
        raise Error(f"line {error.lineno} stands before any [section]") from None
    except configparser.ParsingError as error:
        raise Error(f"line {error.errors[0][0]} is not of the form key=value") from None
    except configparser.DuplicateOptionError as error:
        raise Error(f"line {error.lineno} repeats the key {quoted(error.option)}") from None
    except (configparser.Error, UnicodeError) as error:
        raise Error(" ".join(str(error).split())) from None
    if not config.has_section(_SECTION):
        raise Error(f"there is no [{_SECTION}] section")
    return config


def _settings(parser: Parser, config: configparser.ConfigParser) -> dict[str, object]:
    settings: dict[str, object] = {}
    switched_off = []
    for name in config.get("onecc", "include", fallback="").replace(",", " ").split():
        if name != "O1":
            raise Error(f"[onecc] can include only O1, not {quoted(name)}")
        settings["O1"] = True
    variables = {**os.environ, **(config["Environment"] if config.has_section("Environment") else {})}
    flags = [flag[2:] for flag in parser.long_flags() if flag not in _NOT_KEYS]
    for written, value in config.items(_SECTION):
        key = written.replace("-", "_")
        value = value[1:-1] if value[:1] in ("'", '"') and value[1:].endswith(value[0]) else value
        if key in _PATHS:
            settings[_PATHS[key]] = string.Template(value).safe_substitute(variables)
            continue
        if key not in flags:
            raise Error(f"[{_SECTION}] has the unknown key {quoted(written)}{suggestion(key, [*_PATHS, *flags])}")
        _, action = parser.find_flag(f"--{key}")
        if action.nargs != 0:
            if value.lower() not in ("", "false"):
                settings[action.dest] = value.split() if parser.repeats(action) else value
        elif value.lower() not in _TRUTH:
            raise Error(f"{written} must be True or False, not {quoted(value)}")
        elif _TRUTH[value.lower()]:
            settings[action.dest] = True
        else:
            switched_off.append(action.dest)
    return {**settings, "switched_off": switched_off}
