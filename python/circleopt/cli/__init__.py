"""The command line. Each command is a module here, imported only when it is used, that has:

def add_arguments(parser: Parser) -> None
def run(args: Namespace) -> int           # the exit status: 0 done, 1 a check failed

Its docstring is the description in `--help`. A circleopt.Error becomes one line and exit status 2.
"""

from __future__ import annotations

import os
import sys
import warnings

from .. import __version__
from .._core import Error, printable, suggestion
from .parser import Parser
from .terminal import complain, warn

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

COMMANDS = {
    "optimize": "run passes over a model, and write it for a target",
    "inspect": "show a model: a summary, its graph as text, JSON or a picture",
    "run": "run a model on samples",
    "compare": "check that two models compute the same values",
    "quantize": "turn a float model into an integer one",
    "compile": "compile a model to plain C",
    "embed": "write a model as the source files that a TFLite Micro project needs",
    "chef": "build a model from a text recipe, or write a model as one",
    "check": "check a model against a rule file",
    "reduce": "shrink a model to a minimal one that still shows a fault",
    "passes": "list the passes",
    "bench": "time one model, or two side by side",
}

INTERRUPTED = 130
BROKEN_PIPE = 141


def main(argv: Sequence[str] | None = None) -> int:
    """The `circleopt` command. Returns the exit status."""
    words = list(sys.argv[1:] if argv is None else argv)
    if words and words[0] in COMMANDS:
        return _guarded(f"circleopt {words[0]}", words[0], words[1:])
    if words[:1] == ["circle2circle"]:
        return circle2circle(words[1:])
    if words[:1] == ["help"] and words[1:] and words[1] in COMMANDS:
        return main([words[1], "--help"])
    if words[:1] in (["-h"], ["--help"], ["help"]):
        print(_overview())
        return 0
    if words == ["--version"]:
        print(f"circleopt {__version__}")
        return 0
    if words:
        hint = suggestion(words[0], list(COMMANDS)) or "; see circleopt --help"
        complain(f"there is no command '{printable(words[0])}'{hint}")
    else:
        print(_overview(), file=sys.stderr)
    return 2


def circle2circle(argv: Sequence[str] | None = None) -> int:
    """`circleopt optimize`, under ONE's name."""
    return _guarded("circle2circle", "optimize", list(sys.argv[1:] if argv is None else argv))


def _overview() -> str:
    commands = "\n".join(f"  {name:<10} {summary}" for name, summary in COMMANDS.items())
    return (
        "usage: circleopt COMMAND ...\n\nOptimizes Circle and TFLite models.\n\n"
        f"commands:\n{commands}\n\n"
        "`circleopt COMMAND --help` explains each. Exit status: 0 done, 1 a check failed, 2 bad usage or input."
    )


def _dispatch(program: str, name: str, words: list[str]) -> int:
    command = __import__(f"{__name__}.{name}", fromlist=["run"])
    parser = Parser(program, command.__doc__, words)
    command.add_arguments(parser)
    try:
        args = parser.parse()
    except SystemExit as stop:  # --help and --version
        return int(stop.code or 0)
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: warn(str(message))
        return int(command.run(args))


def _guarded(program: str, name: str, words: list[str]) -> int:
    if hasattr(sys.stdout, "reconfigure"):  # names need not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = _dispatch(program, name, words)
        sys.stdout.flush()
        return status
    except Error as error:
        complain(str(error))
        return int(getattr(error, "exit_status", 2))
    except BrokenPipeError:  # the reader has seen enough, as `head` has
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return BROKEN_PIPE
    except OSError as error:
        complain(f"'{error.filename}': {error.strerror}" if error.filename else str(error))
    except MemoryError:
        complain("out of memory")
    except KeyboardInterrupt:
        complain("interrupted")
        return INTERRUPTED
    return 2
