"""Timing side by side, and the machine's multiply-add peak."""

import ctypes
import os
import platform
import statistics
import subprocess
import time
from collections.abc import Callable, Mapping
from pathlib import Path

Job = Callable[[], object]

ROUNDS = 15

# The lanes and registers of each kernel variant's instruction set, and the compiler's flags for it.
INSTRUCTION_SETS = {
    "avx512": (16, 32, ["-mavx512f"]),
    "avx2": (8, 16, ["-mavx2", "-mfma"]),
    "baseline": (4, 16, []),
    "neon": (4, 32, []),
}
# These variants add only a dot product of bytes to another.
FLOAT_KERNELS = {"avx512vnni": "avx512", "avxvnni": "avx2", "neondot": "neon"}


def side_by_side(jobs: Mapping[str, Job], seconds: float) -> dict[str, float]:
    """Seconds per call of each job: the median over rounds in which the jobs take turns, `seconds` each in all.

    Taking turns exposes all to the same drift in the machine's speed. A turn starts with a call that is not timed,
    as the job before it has taken over the caches.
    """
    calls = {name: max(1, round(seconds / ROUNDS / _turn(job, 2))) for name, job in jobs.items()}
    rounds = [{name: _turn(job, calls[name]) for name, job in jobs.items()} for _ in range(ROUNDS)]
    return {name: statistics.median(times[name] for times in rounds) for name in jobs}


def _turn(job: Job, calls: int) -> float:
    job()
    start = time.perf_counter()
    for _ in range(calls):
        job()
    return (time.perf_counter() - start) / calls


class Peak:
    """A job that only multiplies and adds, on the widest vectors of a variant, and its count of operations."""

    def __init__(self, variant: str, scratch: Path) -> None:
        lanes, registers, flags = INSTRUCTION_SETS[FLOAT_KERNELS.get(variant, variant)]
        source, library = Path(__file__).with_name("fma_peak.cpp"), scratch / "fma_peak.so"
        options = ["-O3", "-ffp-contract=fast", "-shared", "-fPIC", f"-DLANES={lanes}", f"-DREGISTERS={registers}"]
        subprocess.run([os.environ.get("CXX", "c++"), *options, *flags, source, "-o", library], check=True)
        self._function = ctypes.CDLL(str(library)).multiply_add
        self._function.restype = ctypes.c_double
        self.operations = self()

    def __call__(self) -> float:
        return float(self._function(ctypes.c_long(100_000), ctypes.c_float(1e-6), ctypes.byref(ctypes.c_float())))


def describe_machine() -> str:
    processor = platform.processor() or platform.machine()
    details = Path("/proc/cpuinfo")
    for line in details.read_text().splitlines() if details.exists() else []:
        if line.startswith("model name"):
            processor = line.partition(":")[2].strip()
    return f"{processor}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}"


def print_table(title: str, header: list[str], rows: list[list[str]]) -> None:
    """As Markdown, with the columns aligned."""
    widths = [max(len(row[column]) for row in [header, *rows]) for column in range(len(header))]
    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]
    print(f"\n{title}\n")
    for row in [header, rule, *rows]:
        cells = [row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]
        print("| " + " | ".join(cells) + " |", flush=True)
