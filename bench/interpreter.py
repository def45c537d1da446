"""Time whole models: our interpreter, after fusing their GRUs, beside LiteRT on the original.

One thread, and LiteRT's default delegate. Outputs are compared before anything is timed. It needs the extra `bench`.
"""

import argparse
import sys
from importlib.metadata import version
from pathlib import Path

import circleopt
from measure import describe_machine, print_table, side_by_side
from runtimes import agreeing, on_circleopt, on_litert, sample


def measure(path: Path, seconds: float) -> list[str]:
    model = circleopt.load(path)
    inputs = sample(model)
    litert = on_litert(path.read_bytes(), inputs)
    ours = on_circleopt(circleopt.optimize(model, ["fuse_gru"]).model, inputs)
    if any(tensor.is_quantized for op in model.operators for tensor in op.outputs):
        # XNNPACK rounds in its own way, so the judge is LiteRT's reference arithmetic.
        if not circleopt.compare(model, model, [inputs], runtime=("litert", "circleopt")).ok:
            sys.exit(f"{path.name}: the outputs differ, so the times would mean nothing")
    else:
        agreeing(path.name, ours, litert)
    ours_time, litert_time = side_by_side({"ours": ours, "litert": litert}, seconds).values()
    return [path.stem, f"{1e6 * ours_time:,.0f}", f"{1e6 * litert_time:,.0f}", f"{litert_time / ours_time:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "models", nargs="+", type=Path, help="float or quantized .tflite models; an unknown dimension is taken as 1"
    )
    parser.add_argument("--seconds", type=float, default=1, help="time spent on each figure (default: 1)")
    args = parser.parse_args()
    rows = [measure(path, args.seconds) for path in args.models]
    print(f"{describe_machine()}, LiteRT {version('ai-edge-litert')}")
    print_table("One thread, microseconds a call", ["Model", "Ours", "LiteRT", "LiteRT / ours"], rows)


if __name__ == "__main__":
    main()
