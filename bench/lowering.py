"""Time stock LiteRT, with its default delegate and one thread, on converted models and on our lowering of them.

Outputs are compared before anything is timed. It needs the extra `bench`; keras_models.py makes a folder of models.
"""

import argparse
import time
from importlib.metadata import version
from pathlib import Path
from statistics import geometric_mean

import numpy as np

import circleopt
from gru_models import sizes_of
from measure import describe_machine, print_table, side_by_side
from runtimes import on_litert, sample

HEADER = ["Model", "Steps x batch x inputs, units", "Form", "Original, us", "Ours, us", "Speed-up"]
HEADER += ["Original, kB", "Ours, kB", "Loading ours, ms"]


def measure(path: Path, passes: list[str], seconds: float) -> tuple[float, list[str]]:
    model = circleopt.load(path)
    fused = circleopt.optimize(model, ["fuse_gru"]).model
    sizes = "; ".join(str(sizes_of(op)) for op in fused.operators if op.code == "GRU")
    lowered = circleopt.optimize(model, passes, target="tflite").model
    form = "loop" if any(op.code == "WHILE" for op in lowered.operators) else "unrolled"
    files, inputs = [path.read_bytes(), lowered.to_bytes("tflite")], sample(model)

    original = on_litert(files[0], inputs)
    start = time.perf_counter()
    ours = on_litert(files[1], inputs)
    loading = time.perf_counter() - start
    for got, want in zip(ours(), original(), strict=True):
        np.testing.assert_allclose(got, want, atol=1e-4, err_msg=path.name)

    times = side_by_side({"original": original, "ours": ours}, seconds)
    speed_up = times["original"] / times["ours"]
    figures = [*(f"{1e6 * t:,.0f}" for t in times.values()), f"{speed_up:.2f}"]
    figures += [*(f"{len(file) / 1e3:,.0f}" for file in files), f"{1e3 * loading:,.0f}"]
    return speed_up, [path.stem, sizes, form, *figures]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help=".tflite models with static shapes")
    parser.add_argument("--seconds", type=float, default=1, help="time spent on each figure (default: 1)")
    parser.add_argument("--unroll", action="store_true", help="force the loop-free form, as --unroll_while does")
    args = parser.parse_args()
    paths = sorted(args.folder.glob("*.tflite"))
    if not paths:
        parser.error(f"{args.folder} holds no .tflite model")

    passes = ["fuse_gru", *["unroll_while"] * args.unroll]
    speed_ups, rows = zip(*(measure(path, passes, args.seconds) for path in paths), strict=True)
    print(f"{describe_machine()}, LiteRT {version('ai-edge-litert')}")
    print_table("LiteRT with XNNPACK, one thread", HEADER, list(rows))
    print(f"\nspeed-up: geometric mean {geometric_mean(speed_ups):.2f}, least {min(speed_ups):.2f}")


if __name__ == "__main__":
    main()
