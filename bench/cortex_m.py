"""Instructions, flash and RAM of generated C on emulated Cortex-M4 and M55 cores. Instructions are not cycles.

A float model is compiled in each number format, calibrated on normal noise. Every program passes its self-test on the
core before it is reported. The counts are exact, so the machine need not be quiet.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np

import circleopt
from circleopt._board.cost import measure_folder
from circleopt._board.emulator import CORES
from layers import CODE, random_layer
from measure import print_table

FORMATS = {"float": None, "int8 weights": "float32", "int8": "int8"}
CLIPS = 20


def nnom_denoiser() -> circleopt.Model:
    """Five GRUs with the sizes and the connections of NNoM's example rnn-denoise, on ten frames."""
    model = circleopt.Model()
    builder = model.main.builder()

    def gru(units: int, *sources: circleopt.Tensor) -> circleopt.Tensor:
        x = builder.op("CONCATENATION", *sources, axis=2) if len(sources) > 1 else sources[0]
        (op,) = random_layer("GRU", 10, 1, x.shape[2], units).model().operators
        parameters = [tensor and tensor.numpy() for tensor in op.inputs[1:]]
        return builder.op_n(CODE, x, *parameters, outputs=2, custom_options=op.custom_options)[0]

    first = gru(96, builder.input("x", [1, 10, 33]))
    second = gru(24, first)
    third = gru(24, second)
    model.main.outputs = [gru(64, first, second, gru(48, first, second, third))]
    return model


def measure(model: circleopt.Model, activations: str | None) -> list[str]:
    settings = {}
    if activations == "int8":
        rng = np.random.default_rng(0)
        clips = [[rng.normal(size=np.abs(x.shape)).astype(x.dtype) for x in model.inputs] for _ in range(CLIPS)]
        settings = {"samples": clips, "input_type": activations, "output_type": activations}
    with tempfile.TemporaryDirectory() as folder:
        circleopt.compile(model, folder, activations=activations, **settings)
        m4, m55 = costs = [measure_folder(Path(folder), core)[0] for core in CORES]
    if any(cost.wrong_values for cost in costs):
        sys.exit("the self-test fails, so the counts would mean nothing")
    return [
        *(f"{cost.instructions / 1e6:.2f}" for cost in costs),
        *(f"{cost.instructions / cost.multiply_adds:.2f}" for cost in costs),
        f"{max(m4.flash_bytes, m55.flash_bytes) / 1e3:.1f}",
        f"{(m4.arena_bytes + max(m4.stack_bytes, m55.stack_bytes)) / 1e3:.1f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path, help="float models with float inputs, or quantized ones")
    rows = []
    for path in parser.parse_args().models:
        model = circleopt.load(path)
        is_quantized = any(tensor.is_quantized for tensor in model.inputs)
        for label, activations in ({"as it is": None} if is_quantized else FORMATS).items():
            rows.append([f"{path.stem}, {label}", *measure(model, activations)])
    rows.append(["NNoM's denoiser, int8", *measure(nnom_denoiser(), "int8")])
    header = ["Model", "M4, millions", "M55, millions", "M4 per MAC", "M55 per MAC", "Flash, kB", "RAM, kB"]
    print_table("Instructions of one call; flash and RAM are the larger of the two cores'", header, rows)


if __name__ == "__main__":
    main()
