"""Builds bare-metal programs for Cortex-M cores, and runs them under QEMU, which counts their instructions exactly."""

import shutil
import struct
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from .._core import Error
from .._support.processes import describe_exit, last_words, run_to_end

_HERE = Path(__file__).parent
_COMPILER, _SIZE, _EMULATOR = "arm-none-eabi-gcc", "arm-none-eabi-size", "qemu-system-arm"
_PACKAGES = "qemu-system-arm gcc-arm-none-eabi libnewlib-arm-none-eabi"
_TIMEOUT = 600
# With `-icount shift=7`, each instruction lasts 2^7 ns of the board's time, whatever the host is doing.
_ICOUNT_SHIFT = 7


@dataclass(frozen=True)
class _Machine:
    name: str
    memory_start: int
    memory_bytes: int
    fpgaio: int
    ticks_per_second: int


_MACHINES = {
    "cortex-m4": _Machine("mps2-an386", 0x2100_0000, 16 << 20, 0x4002_8000, 25_000_000),
    "cortex-m55": _Machine("mps3-an547", 0x6000_0000, 256 << 20, 0x4930_2000, 20_000_000),
}
CORES = tuple(_MACHINES)


def missing_tools() -> str | None:
    """What must be installed before a board can be used, or None."""
    absent = [tool for tool in (_COMPILER, _SIZE, _EMULATOR) if not shutil.which(tool)]
    if not absent:
        return None
    return f"cannot find {', '.join(absent)} on PATH; on Debian and Ubuntu, install the packages {_PACKAGES}"


class Board:
    """An emulated core. Objects, programs and the files of board.h go to `folder`."""

    def __init__(self, core: str, folder: Path) -> None:
        if problem := missing_tools():
            raise Error(problem)
        self.folder = folder.resolve()
        self._machine = _MACHINES[core]
        self._compiler = [_COMPILER, f"-mcpu={core}", "-mthumb", "-mfloat-abi=hard", "-O2"]
        self._compiler += ["-ffunction-sections", "-fdata-sections"]

    def compile(self, sources: Iterable[Path], flags: Sequence[str | Path] = ()) -> list[Path]:
        """An object for each C file. The files may include board.h. `flags` go to the compiler."""
        objects = []
        for source in sources:
            target = Path(tempfile.mkdtemp(dir=self.folder), "code.o")
            self._call(*self._compiler, *flags, f"-I{_HERE}", "-c", source.resolve(), "-o", target)
            objects.append(target)
        return objects

    def flash_bytes(self, objects: Sequence[Path], functions: Sequence[str]) -> int:
        """The code and constants that `functions` need, with what they take from the C library."""
        roots = [f"-Wl,--entry={functions[0]}", *(f"-Wl,--undefined={name}" for name in functions)]
        table = self._call(_SIZE, self._link("alone.elf", *roots, *objects))
        text, data = table.splitlines()[1].split()[:2]
        return int(text) + int(data)

    def run(self, objects: Sequence[Path]) -> None:
        """Links the objects, one of which has main, and runs them. A fault or a status other than 0 is an Error."""
        machine = self._machine
        program = self._link(
            "program.elf",
            f"-DBOARD_FPGAIO={machine.fpgaio:#x}",
            f"-Wl,--defsym=memory_start={machine.memory_start:#x},--defsym=memory_bytes={machine.memory_bytes:#x}",
            f"-T{_HERE / 'board.ld'}",
            _HERE / "board.c",
            *objects,
        )
        self._call(
            _EMULATOR,
            *("-machine", machine.name, "-display", "none", "-monitor", "none", "-serial", "none"),
            *("-nic", "none", "-icount", f"shift={_ICOUNT_SHIFT},align=off,sleep=off"),
            *("-semihosting-config", "enable=on,target=native", "-kernel", program.name),
        )

    def cost(self, name: str) -> tuple[int, int]:
        """The instructions and the bytes of stack that board_measure wrote to the file `name`."""
        idle_ticks, ticks, centiseconds, stack_bytes = struct.unpack("<4I", (self.folder / name).read_bytes())
        rate = self._machine.ticks_per_second
        # The fast counter wraps after about 10^9 instructions, and the slow one tells how often it did.
        ticks += round((centiseconds * rate / 100 - ticks) / 2**32) * 2**32
        # An instruction lasts over two ticks, so rounding gives the exact count.
        ticks_per_instruction = rate * 2**_ICOUNT_SHIFT / 1e9
        return round(ticks / ticks_per_instruction) - round(idle_ticks / ticks_per_instruction), stack_bytes

    def _link(self, name: str, *arguments: str | Path) -> Path:
        self._call(*self._compiler, "-nostartfiles", "-Wl,--gc-sections", *arguments, "-lm", "-o", self.folder / name)
        return self.folder / name

    def _call(self, *words: str | Path) -> str:
        with tempfile.TemporaryFile() as log:
            status = run_to_end([str(word) for word in words], log.fileno(), _TIMEOUT, self.folder)
            if status != 0:
                raise Error(f"{words[0]} {describe_exit(status, _TIMEOUT)}{last_words(log)}")
            log.seek(0)
            return log.read().decode(errors="replace")
