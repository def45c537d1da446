"""Time unmodified LiteRT, with its default delegate and one thread, on converted models and on what -O1 makes of them.

Outputs are compared before anything is timed. It needs the extra `bench`; keras_models.py makes folders of models.
"""

import argparse
import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version
from pathlib import Path
from statistics import geometric_mean

import numpy as np

import circleopt
from measure import describe_machine, print_table, side_by_side
from runtimes import Array, on_litert, sample

HEADER = ["Model", "Form", "Time, us", "Speed-up", "File, kB", "Loading, ms", "Memory, kB"]
LOADS = 5


def resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


def loading_cost(content: bytes, inputs: list[Array]) -> tuple[float, float]:
    """The seconds until an interpreter is ready, and the memory that it holds after a call, besides the file.

    The first interpreter also pays for LiteRT's own start, so the figures are of those that are made beside it.
    """
    runs = [on_litert(content, inputs)]
    runs[0]()
    before, seconds = resident_bytes(), []
    for _ in range(LOADS):
        start = time.perf_counter()
        runs.append(on_litert(content, inputs))
        seconds.append(time.perf_counter() - start)
        runs[-1]()
    return min(seconds), (resident_bytes() - before) / LOADS


def loading_cost_in_new_process(content: bytes, inputs: list[Array]) -> tuple[float, float]:
    """This process would serve the interpreters from memory that earlier ones have freed."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["runtimes"])
    with ProcessPoolExecutor(1, context) as child:
        return child.submit(loading_cost, content, inputs).result()


def measure(path: Path, args: argparse.Namespace) -> tuple[float, list[str]]:
    model = circleopt.load(path)
    result = circleopt.optimize(model, ["unroll_while"] * args.unroll, level=1, target=args.target)
    forms = dict.fromkeys(event.message for event in result.report.changed if event.pass_name == "target")
    files, inputs = [path.read_bytes(), result.model.to_bytes("tflite")], sample(model)

    original, ours = (on_litert(content, inputs) for content in files)
    # A layer with INT8 weights rounds its inputs to 8 bits, and a value near a boundary may go either way.
    is_hybrid = any(tensor.dtype == np.int8 for graph in model.subgraphs for tensor in graph.tensors)
    for got, want in zip(ours(), original(), strict=True):
        np.testing.assert_allclose(got, want, atol=2e-2 if is_hybrid else 1e-4, err_msg=path.name)

    times = list(side_by_side({"original": original, "ours": ours}, args.seconds).values())
    loading, memory = zip(*(loading_cost_in_new_process(content, inputs) for content in files), strict=True)
    speed_up = times[0] / times[1]
    return speed_up, [
        path.stem,
        "; ".join(forms).replace(" of builtins", "") or "kept",
        " / ".join(f"{1e6 * seconds:,.0f}" for seconds in times),
        f"{speed_up:.2f}",
        " / ".join(f"{len(content) / 1e3:,.0f}" for content in files),
        " / ".join(f"{1e3 * seconds:,.1f}" for seconds in loading),
        " / ".join(f"{size / 1e3:,.0f}" for size in memory),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+", help="of .tflite models that LiteRT runs; each gets a table")
    parser.add_argument("--seconds", type=float, default=1, help="time spent on each figure (default: 1)")
    parser.add_argument("--unroll", action="store_true", help="force the loop-free form, as --unroll_while does")
    parser.add_argument(
        "--target",
        choices=["tflite", "tflite-delegate"],
        default="tflite",
        help="tflite-delegate times the composites' decompositions, without our delegate (default: tflite)",
    )
    args = parser.parse_args()

    print(f"{describe_machine()}, LiteRT {version('ai-edge-litert')}")
    for folder in args.folders:
        paths = sorted(folder.glob("*.tflite"))
        if not paths:
            parser.error(f"{folder} holds no .tflite model")
        speed_ups, rows = zip(*(measure(path, args) for path in paths), strict=True)
        print_table(f"{folder.name}: original / after -O1, on LiteRT with XNNPACK and one thread", HEADER, list(rows))
        print(f"\nspeed-up: geometric mean {geometric_mean(speed_ups):.2f}, least {min(speed_ups):.2f}")


if __name__ == "__main__":
    main()
