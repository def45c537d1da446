"""The argument parser that all commands share."""

from __future__ import annotations

import argparse

from .. import __version__
from .._core import Error, limits
from .._support.flags import FlagParser

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_UNITS = {"K": 2**10, "M": 2**20, "G": 2**30, "T": 2**40}


class Parser(FlagParser):
    """Has --help, --version and --limit, and adds the flags that several commands share."""

    def __init__(self, program: str, description: str | None, words: list[str]) -> None:
        super().__init__(program, description, words)
        self.add_argument("-h", "--help", action="help", help="show this help message and exit")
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

    def add_tolerance(self, default: str = "each element is held to its own rounding noise") -> None:
        self.add_argument(
            "--tolerance",
            type=float,
            metavar="X",
            help=f"the error allowed, as a share of an output's largest magnitude (at least 1). By default {default}",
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

    def add_memory_limits(self) -> None:
        for flag, what in ("--arena_limit", "the arena on a 32-bit device"), ("--flash_limit", "the file"):
            self.add_argument(
                flag,
                type=_byte_count,
                metavar="BYTES",
                help=f"choose a form in which {what} takes at most this much, or fail; 64K is 65,536",
            )

    def parse(self) -> argparse.Namespace:
        args = super().parse()
        for assignment in args.limit:
            _set_limit(assignment)
        args.program = self.prog
        return args


def at_least(least: int) -> Callable[[str], int]:
    """The type of an integer argument that has a least value."""

    def integer(word: str) -> int:
        if int(word) > 2**31 - 1:
            raise argparse.ArgumentTypeError("is too large")
        if int(word) < least:
            raise argparse.ArgumentTypeError(f"must be at least {least}")
        return int(word)

    return integer


def _amount(word: str) -> int:
    """A whole number, which may end in K, M, G or T. Anything else is a ValueError."""
    unit = _UNITS.get(word[-1:].upper(), 1)
    return int(word[:-1] if unit > 1 else word) * unit


def _byte_count(word: str) -> int:
    try:
        return _amount(word.upper().removesuffix("IB").removesuffix("B"))
    except ValueError:
        raise argparse.ArgumentTypeError(f"takes a number of bytes, such as 20000 or 64K, not {word!r}") from None


def _set_limit(assignment: str) -> None:
    name, _, amount = assignment.partition("=")
    name = name.replace("-", "_")
    if name not in limits.names:
        raise Error(f"there is no limit '{name}'; the limits are {', '.join(limits.names)}")
    try:
        setattr(limits, name, _amount(amount))
    except ValueError:
        raise Error(f"--limit takes NAME=N with a whole number, not '{assignment}'") from None
