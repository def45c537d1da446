"""Compares the estimate of TFLite Micro's arena with the smallest arena in which the `tflite-micro` package starts.

    python bench/arena.py FOLDER... [--every N]

Each .tflite file is measured as it is if the package takes it, and after -O1 --target tflite-micro.
"""

import argparse
import contextlib
import os
import statistics
from pathlib import Path

from tflite_micro.python.tflite_micro import _runtime

import circleopt

LARGEST_ARENA = 64 << 20
CONFIG = _runtime.PythonInterpreterConfig.kAllocationRecording


def starts(data: bytes, variables: int, arena: int) -> bool:
    """Whether the package allocates the model. It may crash in too small an arena, so it runs in a child process."""
    if child := os.fork():
        return os.waitpid(child, 0)[1] == 0
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    try:
        _runtime.InterpreterWrapper(data, [], arena, variables, CONFIG, 0)
        os._exit(0)
    finally:
        os._exit(1)


def smallest_arena(model: circleopt.Model, estimate: int) -> int | None:
    """To half a percent. None if the package does not take the model."""
    data = model.to_bytes("tflite")
    variables = len({op.options["shared_name"] for op in model.operators if op.code == "VAR_HANDLE"})
    low, high = estimate // 2, 2 * estimate
    if not starts(data, variables, high):
        low, high = high, LARGEST_ARENA
        if not starts(data, variables, high):
            return None
    while high - low > max(16, high // 200):
        middle = (low + high) // 2
        low, high = (low, middle) if starts(data, variables, middle) else (middle, high)
    return high


def forms(path: Path) -> dict[str, circleopt.Model]:
    """The model as it is, and as we would deploy it."""
    model = circleopt.load(path)
    found = {"original": model}
    with contextlib.suppress(circleopt.Error):
        result = circleopt.optimize(model, ["dynamic_batch_to_single_batch"], level=1, target="tflite-micro")
        found["-O1"] = result.model
    return found


def main() -> None:
    """Prints the models that are furthest off, and the errors over all."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--every", type=int, default=1, help="take only every Nth file")
    args = parser.parse_args()
    rows = []
    for path in [path for folder in args.folders for path in sorted(folder.glob("*.tflite"))][:: args.every]:
        for form, model in forms(path).items():
            estimate = circleopt.footprint(model).host_arena_bytes
            if needed := smallest_arena(model, estimate):
                rows.append((estimate / needed - 1, f"{path.stem} ({form})", estimate, needed))
    rows.sort(key=lambda row: -abs(row[0]))
    print(f"{'furthest off':<60}{'estimate':>10}{'needed':>10}{'error':>8}")
    for error, name, estimate, needed in rows[:8]:
        print(f"{name:<60}{estimate:>10,}{needed:>10,}{error:>+8.1%}")
    errors = [abs(row[0]) for row in rows]
    print(f"{len(rows)} models: median error {statistics.median(errors):.1%}, largest {max(errors):.1%}")


if __name__ == "__main__":
    main()
