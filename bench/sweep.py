"""Counts how many random models a microcontroller target gets right on its real runtime, and how many it refuses.

    python bench/sweep.py tflite-micro
    python bench/sweep.py onert-micro --runtime "command:PROGRAM"

PROGRAM runs a model with the exchange of files that docs/verification.md describes.
"""

import argparse
import sys
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from helpers.sweep import outcome


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("target")
    parser.add_argument("--runtime", help="by default, the target's Python package")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=3000, help="the number of seeds")
    parser.add_argument("--refusals", action="store_true", help="list the refused models too")
    arguments = parser.parse_args()

    counts: Counter[str] = Counter()
    floats: Counter[str] = Counter()
    for seed in range(arguments.first, arguments.first + arguments.count):
        kind, description = outcome(seed, arguments.target, arguments.runtime or arguments.target)
        counts[kind] += 1
        floats[kind] += description.startswith("float32")
        if kind in ("wrong", "failed") or (kind == "refused" and arguments.refusals):
            print(f"{kind} {seed} {description}", flush=True)
    kinds = ["right", "refused", "wrong", "failed"]
    print(f"\n| Models | Valid | {' | '.join(kind.title() for kind in kinds)} |\n|---|--:|--:|--:|--:|--:|")
    for title, row in ("All", counts), ("Float", floats):
        print(f"| {title} | {sum(row[kind] for kind in kinds)} | {' | '.join(str(row[kind]) for kind in kinds)} |")
    return int(counts["wrong"] + counts["failed"] > 0)


if __name__ == "__main__":
    sys.exit(main())
