"""Compares the estimate of TFLite Micro's arena with the smallest arena in which the `tflite-micro` package starts.

    python bench/arena.py FOLDER... [--every N]

Each .tflite file is measured as it is, and in each form that we give it for TFLite Micro, if the package takes that.
"""

import argparse
import contextlib
import os
import resource
import signal
import statistics
import warnings
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from tflite_micro.python.tflite_micro import _runtime

import circleopt

LARGEST_ARENA = 64 << 20
CPU_SECONDS = 2  # the package's planner takes minutes for tens of thousands of tensors
CONFIG = _runtime.PythonInterpreterConfig.kAllocationRecording


def starts(data: bytes, variables: int, arena: int) -> bool:
    """Whether the package allocates the model. It may crash in too small an arena, so it runs in a child process."""
    if child := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if status == -signal.SIGKILL:
            raise TimeoutError
        return status == 0
    try:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
        _runtime.InterpreterWrapper(data, [], arena, variables, CONFIG, 0)
        os._exit(0)
    finally:
        os._exit(1)


def smallest_arena(model: circleopt.Model, estimate: int) -> int | None:
    """To half a percent. None if the package does not take the model."""
    data = model.to_bytes("tflite")
    variables = len({op.options["shared_name"] for op in model.operators if op.code == "VAR_HANDLE"})
    low, high = int(0.98 * estimate), int(1.02 * estimate)
    if not starts(data, variables, high):
        low, high = high, LARGEST_ARENA
        if not starts(data, variables, high):
            return None
    elif starts(data, variables, low):
        low, high = estimate // 4, low
    while high - low > max(16, high // 200):
        middle = int((low * high) ** 0.5)
        low, high = (low, middle) if starts(data, variables, middle) else (middle, high)
    return high


def forms(path: Path) -> Iterator[tuple[str, circleopt.Model]]:
    """The model as it is, and as we would deploy it."""
    model = circleopt.load(path)
    yield "as it is", model
    for name, passes, goal in ("-O1", [], "speed"), ("memory", [], "memory"), ("streaming", ["stream"], "speed"):
        with contextlib.suppress(circleopt.Error):
            passes = ["dynamic_batch_to_single_batch", *passes]
            result = circleopt.optimize(model, passes, level=1, options={"optimize_for": goal}, target="tflite-micro")
            yield name, result.model
    with contextlib.suppress(circleopt.Error):
        yield "int8", circleopt.quantize(model, circleopt.generate_samples(model, 1), target="tflite-micro")


def main() -> None:
    """Prints the errors for each form."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--every", type=int, default=1, help="take only every Nth file")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    errors = defaultdict(list)
    for path in [path for folder in args.folders for path in sorted(folder.glob("*.tflite"))][:: args.every]:
        for form, model in forms(path):
            estimate = circleopt.footprint(model).host_arena_bytes
            try:
                if needed := smallest_arena(model, estimate):
                    errors[form].append((estimate / needed - 1, path.stem))
            except TimeoutError:
                print(f"left out, since the package takes too long: {path.stem} ({form})")
    print("| Form | Models | Median error | Lowest | Highest |\n|---|--:|--:|--:|--:|")
    for form, found in errors.items():
        median = statistics.median(abs(error) for error, _ in found)
        extremes = " | ".join(f"{error:+.1%} ({name})" for error, name in (min(found), max(found)))
        print(f"| {form} | {len(found)} | {median:.1%} | {extremes} |")


if __name__ == "__main__":
    main()
