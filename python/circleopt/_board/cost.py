"""What a compiled model costs on an emulated core. The calls that are counted are those of its own self-test."""

import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

from .._compile.interface import ALIGNMENT, NOTICE
from .._core import Error
from .._support.wording import quoted_path
from .emulator import Board

# The self-test is compiled with NAME_run defined as counted_run, and each of its calls overwrites the cost of the last.
_PROGRAM = """#include "board.h"

static void* arguments[{count}];
static void call(void) {{ {name}_run({stored}); }}

void counted_run({parameters}) {{
  {store}
  board_measure("cost", call);
}}

int main(void) {{
  static unsigned char arena[{arena_bytes} + 1] __attribute__((aligned({alignment})));
  const int32_t wrong = {name}_self_test(arena);
  board_write("wrong", &wrong, sizeof wrong);
  return 0;
}}
"""


@dataclass(frozen=True)
class Cost:
    """Of one call of one model. Flash has the code, the weights and what they take from the C library."""

    name: str
    instructions: int
    multiply_adds: int
    flash_bytes: int
    arena_bytes: int
    stack_bytes: int
    wrong_values: int


def measure_folder(folder: Path, core: str) -> list[Cost]:
    """The cost of each model that `compile` wrote to the folder."""
    try:
        paths = (source.with_suffix(".h") for source in sorted(folder.glob("*.c")))
        texts = [path.read_text("utf-8", "replace") for path in paths if path.is_file()]
    except OSError as error:
        raise Error(f"cannot read {quoted_path(error.filename)}: {error.strerror}") from None
    headers = [text for text in texts if text.startswith(f"/* {NOTICE}")]
    if not headers:
        raise Error(f"{quoted_path(folder)} holds no model that `circleopt compile` wrote")
    return [_measure(folder.resolve(), header, core) for header in headers]


def _measure(folder: Path, header: str, core: str) -> Cost:
    def find(pattern: str) -> re.Match[str]:
        if match := re.search(pattern, header, re.MULTILINE | re.ASCII):
            return match
        raise Error(f"a header in {quoted_path(folder)} is not as `circleopt compile` wrote it")

    name, parameters = find(r"^void (\w+)_run\(([\w\s*,]+)\);").groups()
    arena_bytes = int(find(r"^#define \w+_ARENA_BYTES (\d+)")[1])
    multiply_adds = int(find(r"^#define \w+_MULTIPLY_ADDS (\d+)")[1])
    arguments = [parameter.split()[-1] for parameter in parameters.split(",")]
    program = _PROGRAM.format(
        name=name,
        parameters=parameters,
        count=len(arguments),
        stored=", ".join(f"arguments[{i}]" for i in range(len(arguments))),
        store=" ".join(f"arguments[{i}] = (void*){argument};" for i, argument in enumerate(arguments)),
        arena_bytes=arena_bytes,
        alignment=ALIGNMENT,
    )
    with tempfile.TemporaryDirectory(prefix="circleopt-") as scratch:
        board = Board(core, Path(scratch))
        (board.folder / "main.c").write_text(program)
        model = board.compile([folder / f"{name}.c"])
        self_test = board.compile([folder / "self_test" / f"{name}_self_test.c"], [f"-D{name}_run=counted_run"])
        main = board.compile([board.folder / "main.c"], ["-include", folder / f"{name}.h"])
        board.run([*model, *self_test, *main])
        instructions, stack_bytes = board.cost("cost")
        flash_bytes = board.flash_bytes(model, [f"{name}_run", f"{name}_reset"])
        wrong_values = int.from_bytes((board.folder / "wrong").read_bytes(), "little")
    return Cost(name, instructions, multiply_adds, flash_bytes, arena_bytes, stack_bytes, wrong_values)
