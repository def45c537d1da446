"""What the optimizer costs as a whole process at -O1, beside what it is measured against.

python bench/optimizer.py [--huge]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

import circleopt

RES = Path(__file__).resolve().parents[1] / "res"
GIB = 1 << 30
LITERT = """
import sys, time
from ai_edge_litert.interpreter import Interpreter, OpResolverType as Kernels
start = time.perf_counter()
Interpreter(sys.argv[1], experimental_op_resolver_type=Kernels.BUILTIN_WITHOUT_DEFAULT_DELEGATES).allocate_tensors()
print(time.perf_counter() - start)
"""


def start(*shape: int) -> tuple[circleopt.Model, circleopt.OpBuilder, circleopt.Tensor]:
    model = circleopt.chef(f'operand {{ name: "x" shape {{ dim: {list(shape)} }} }} input: "x"')
    return model, model.main.builder(), model.inputs[0]


def dense_blocks(path: Path, blocks: int, width: int) -> Path:
    """Five operators a block, which -O1 makes one."""
    rng = np.random.default_rng(0)
    model, b, x = start(1, width)
    for _ in range(blocks):
        weights, bias, shift = (rng.random(shape, "f") for shape in ((width, width), width, width))
        x = b.op("RELU", b.op("ADD", b.op("FULLY_CONNECTED", x, weights, bias), shift))
        x = b.reshape(b.reshape(x, [width, 1]), [1, width])
    model.main.outputs = [x]
    model.save(path)
    return path


def stacked_grus(path: Path, layers: int) -> Path:
    """The converter's loop, again and again."""
    model = circleopt.load(RES / "rnn/keras3_stacked.tflite")
    first = next(op for op in model.main.operators if op.code == "WHILE")
    b, x = model.main.builder(), first.outputs[2]
    for _ in range(layers - 1):
        narrowed = b.slice(x, 2, 0, first.inputs[4].shape[2])
        x = b.op_n("WHILE", *first.inputs[:4], narrowed, outputs=first.outputs, callees=first.callees)[2]
    model.main.outputs = [x]
    model.main.remove_unused()
    model.save(path)
    return path


def unrolled_gru(path: Path, steps: int) -> Path:
    model = circleopt.load(RES / "rnn/keras3_any_length.tflite")
    options = {"input_shape": {"x": [1, steps, 3]}, "unroll_limit": 100 * steps}
    circleopt.optimize(model, ["unroll_while"], options=options).model.save(path)
    return path


def timed(*command: object) -> Callable[[], float]:
    def run() -> float:
        begin = time.perf_counter()
        subprocess.run(list(map(str, command)), check=True, capture_output=True)
        return time.perf_counter() - begin

    return run


def optimizing(path: Path) -> list[str]:
    return [sys.executable, "-m", "circleopt", "optimize", "-O1", str(path), str(path.with_name("out.circle"))]


def own_memory(command: Sequence[str]) -> float:
    """The peak, in MB, of the resident memory that is not a mapped file."""
    process, peak = subprocess.Popen(command, stdout=subprocess.DEVNULL), 0
    while process.poll() is None:
        for line in Path(f"/proc/{process.pid}/status").read_text().splitlines():
            if line.startswith("RssAnon:"):
                peak = max(peak, int(line.split()[1]))
        time.sleep(0.002)
    if process.returncode:
        raise SystemExit(f"{command} failed")
    return peak / 1000


def row(what: str, ours: Callable[[], float], other: Callable[[], float], rounds: int, scratch: Path) -> None:
    def fresh(measure: Callable[[], float]) -> float:
        for old in scratch.glob("out.*"):
            old.unlink()
        return measure()

    a, b = map(min, zip(*((fresh(ours), fresh(other)) for _ in range(rounds)), strict=True))
    print(f"| {what} | {a:.3f} s | {b:.3f} s | {a / b:.2f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--huge", action="store_true", help="also a model of 3 GB")
    huge = parser.parse_args().huge
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    print("| Measure | First | Second | Ratio |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)

        def at(make: Callable[..., Path], *sizes: int) -> Callable[[], float]:
            return timed(*optimizing(make(scratch / f"{make.__name__}{sizes[0]}.tflite", *sizes)))

        small = scratch / "keyword.tflite"
        small.write_bytes((RES / "models/keyword.tflite").read_bytes())
        numpy = timed(sys.executable, "-c", "import numpy")
        row("keyword.tflite against `import numpy`", timed(*optimizing(small)), numpy, 10, scratch)

        many = at(dense_blocks, 20_000, 4)
        row("100,000 operators against 10,000", many, at(dense_blocks, 2_000, 4), 3, scratch)
        litert = [sys.executable, "-c", LITERT, scratch / "dense_blocks20000.tflite"]
        row(
            "100,000 operators against LiteRT's load and allocate",
            many,
            lambda: float(subprocess.run(litert, check=True, capture_output=True).stdout),
            3,
            scratch,
        )
        row("200 stacked GRUs against 20", at(stacked_grus, 200), at(stacked_grus, 20), 3, scratch)
        row("1,000 unrolled steps against 100", at(unrolled_gru, 1000), at(unrolled_gru, 100), 3, scratch)

        for blocks in (64, 180) if huge else (64,):
            heavy = dense_blocks(scratch / "heavy.tflite", blocks, 2048)
            os.sync()
            size, memory = heavy.stat().st_size / GIB, own_memory(optimizing(heavy))
            copy = timed("cp", "--reflink=never", heavy, scratch / "out.copy")
            what = f"{size:.1f} GiB of weights against `cp` ({memory:.0f} MB of own memory)"
            row(what, timed(*optimizing(heavy)), copy, 3, scratch)


if __name__ == "__main__":
    main()
