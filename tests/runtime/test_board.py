"""The emulated boards count exactly, and report what goes wrong."""

import pytest

import circleopt
from circleopt._board.emulator import CORES, Board, missing_tools
from helpers.boards import needs_boards

PROGRAM = r"""#include "board.h"
#define FUNCTION(name, body) __attribute__((naked)) static void name(void) { __asm__(body "\n bx lr"); }
FUNCTION(one, "nop")
FUNCTION(loop, "movw r0, #50000\n 1: smlad r1, r2, r3, r1\n vfma.f32 s0, s1, s2\n subs r0, #1\n bne 1b")
FUNCTION(deep, "sub sp, #400\n str r0, [sp]\n add sp, #400")
int main(void) {
  board_measure("one", one);
  board_measure("loop", loop);
  board_measure("deep", deep);
  return 0;
}
"""


def run(core, folder, program):
    (folder / "main.c").write_text(program)
    board = Board(core, folder)
    board.run(board.compile([folder / "main.c"]))
    return board


@needs_boards
@pytest.mark.parametrize("core", CORES)
def test_code_of_known_length(core, tmp_path):
    board = run(core, tmp_path, PROGRAM)
    assert [board.cost(name)[0] for name in ("one", "loop", "deep")] == [1, 200_001, 3]
    assert 400 <= board.cost("deep")[1] <= 432


@needs_boards
def test_a_fault_is_an_error(tmp_path):
    with pytest.raises(circleopt.Error, match="hard fault, with CFSR 0x00010000"):
        run("cortex-m4", tmp_path, "int main(void) { __builtin_trap(); }")


def test_the_packages_are_named(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "qemu-system-arm gcc-arm-none-eabi libnewlib-arm-none-eabi" in missing_tools()
    with pytest.raises(circleopt.Error, match="cannot find arm-none-eabi-gcc"):
        Board("cortex-m4", tmp_path)
