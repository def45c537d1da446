"""Generated C on the emulated cores: every path of the kernels gives the interpreter's integers, to the bit."""

import itertools
import json

import numpy as np
import pytest

import circleopt
from circleopt._board.cost import measure_folder
from circleopt._board.emulator import CORES, Board
from helpers.boards import needs_boards
from helpers.integer_layer import IntegerLayer
from helpers.oracle import const, draw, given, one_op, result
from helpers.random_layers import CODES, SIZES, random_layer
from helpers.recurrent_layer import Layer

pytestmark = needs_boards

# Of the largest magnitude. The last bit of a float can move a hybrid layer's rounded input by a whole step.
TOLERANCES = {"float32": 1e-5, "hybrid": 5e-3}
CELLS = [
    {"kind": "GRU"},
    {"kind": "GRU", "reset_after": False, "gate_activation": "hard_sigmoid_keras2"},
    {"kind": "LSTM", "cell_clip": 0.5},
    {"kind": "RNN", "activation": "relu"},
]


def dense_s8(rng, code, depth, weights=None, x=None, factor=2.0**-9):
    """With a factor that is a power of two, many sums are ties."""
    shape = (1, 1, depth) if code == "CONV_2D" else (depth,)
    x = draw(rng, (3, *shape), "int8") if x is None else np.broadcast_to(np.int8(x), (3, *shape))
    weights = draw(rng, (7, *shape), "int8") if weights is None else np.broadcast_to(np.int8(weights), (7, *shape))
    options = {"padding": "VALID", "stride_h": 1, "stride_w": 1} if code == "CONV_2D" else {}
    operands = [given(x.copy(), scale=1.0, zero_point=0), const(weights.copy(), scale=1.0)]
    bias = const(np.arange(-3, 4), "int32", scale=1.0)
    return interpreted(*one_op(code, [*operands, bias], [result("int8", 1 / factor, 0)], **options))


def interpreted(model, sample):
    return model, sample, circleopt.Interpreter(model, variant="reference").run(sample)[0]


def cases():
    """The number format, the model, the sample and the right answer of each."""
    rng = np.random.default_rng(0)
    for code, numbers in itertools.product(CODES, ["int8"] * 4 + ["int16"] * 3 + ["hybrid", "float32"]):
        yield numbers, *interpreted(*random_layer(rng, code, numbers))
    for depth in (18, 35, 50, 64, 131):  # each number of registers in Helium's last strip
        yield "int8", *dense_s8(rng, "FULLY_CONNECTED", depth)
    for code in CODES[:2]:
        yield "int8", *dense_s8(rng, code, 1, weights=1, factor=0.25)
        yield "int8", *dense_s8(rng, code, 700, weights=-128, x=-128, factor=2.0**-17)  # the DSP's mixed sums wrap
    for cell, numbers in itertools.product(CELLS, ["int8", "int16", "hybrid", "float32"]):
        weights = "float32" if numbers == "float32" else "int8"
        sizes = {"steps": 3, "features": int(rng.choice(SIZES)), "units": int(rng.choice(SIZES[:-3]))}
        layer = Layer(**cell, **sizes, input_weights=weights, recurrent_weights=weights)
        if numbers == "float32":
            yield numbers, layer.model(), layer.sample(), layer.expected(layer.sample())[0].astype(np.float32)
        elif numbers == "hybrid":
            yield numbers, *interpreted(layer.model(), layer.sample())
        else:
            case = IntegerLayer(layer, numbers, numbers)
            yield numbers, *interpreted(case.model, case.sample)


def add_copy(builder, op, name):
    """The first result of the operator, on new inputs and a copy of its constants."""

    def copied(tensor):
        if tensor is not None and tensor.is_constant:
            return builder.constant(tensor.numpy(), tensor.dtype, tensor.quantization)
        return tensor and builder.input(name, tensor.shape, tensor.dtype, tensor.quantization)

    specs = [circleopt.TensorSpec(t.dtype, t.shape, t.quantization) for t in op.outputs]
    options = {"custom_options": op.custom_options} if op.custom_options else dict(op.options)
    return builder.op_n(op.code, *map(copied, op.inputs), outputs=specs, **options)[0]


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    """All cases side by side in one model, since building takes longer than running. It writes the file outN."""
    folder = tmp_path_factory.mktemp("layers")
    model = circleopt.load(circleopt.Model().to_bytes("tflite"))
    builder = model.main.builder()
    outputs, expected, declarations, reads, writes = [], [], [], [], []
    for i, (numbers, case, (x,), y) in enumerate(cases()):
        (op,) = case.operators
        outputs.append(add_copy(builder, op, f"x{i}"))
        expected.append((f"{numbers} {op.code} with weights {op.inputs[1].shape}", numbers, y))
        x.tofile(folder / f"in{i}")
        # One element into an aligned array: the kernels may count on no more than the alignment of an element.
        declarations.append(f"static int in{i}[{x.nbytes // 4 + 2}], out{i}[{y.nbytes // 4 + 2}];")
        reads.append((f"in{i}", f"(void*)((char*)in{i} + {x.itemsize})", x.nbytes))
        writes.append((f"out{i}", f"(void*)((char*)out{i} + {y.itemsize})", y.nbytes))
    model.main.outputs = outputs
    circleopt.compile(model, folder)
    lines = ['#include <string.h>\n#include "board.h"\n#include "model.h"', *declarations]
    lines += ["static char arena[MODEL_ARENA_BYTES] __attribute__((aligned(16)));", "int main(void) {"]
    lines += ["memset(arena, 0x7f, sizeof arena);", "model_reset(arena);"]
    lines += [f'board_read("{name}", {address}, {size});' for name, address, size in reads]
    lines += [f"model_run(arena, {', '.join(address for _, address, _ in reads + writes)});"]
    lines += [f'board_write("{name}", {address}, {size});' for name, address, size in writes]
    (folder / "main.c").write_text("\n".join([*lines, "return 0;", "}", ""]))
    return folder, expected


@pytest.mark.parametrize("level", ["-O0", "-Os"])
@pytest.mark.parametrize("core", CORES)
def test_every_path_gives_the_interpreters_values(program, core, level):
    folder, expected = program
    board = Board(core, folder)
    strict = ["-std=c99", "-Wall", "-Wextra", "-Werror", level]
    board.run(board.compile([folder / "model.c", folder / "main.c"], strict))
    for i, (label, numbers, want) in enumerate(expected):
        got = np.fromfile(folder / f"out{i}", want.dtype).reshape(want.shape)
        tolerance = TOLERANCES[numbers] * np.abs(want).max() if numbers in TOLERANCES else 0
        np.testing.assert_allclose(got, want, rtol=0, atol=tolerance, err_msg=label)


@pytest.mark.parametrize(("core", "budget"), [("cortex-m4", 1.85), ("cortex-m55", 0.7)])
def test_odd_sizes_fall_off_no_cliff(tmp_path, core, budget):
    circleopt.compile(IntegerLayer(Layer("GRU", steps=8, batch=1, features=13, units=37)).model, tmp_path)
    (cost,) = measure_folder(tmp_path, core)
    assert cost.wrong_values == 0
    assert cost.instructions < budget * 8 * 3 * 37 * (13 + 37)


def test_bench_takes_models_and_folders(cli, tmp_path):
    model, *_ = dense_s8(np.random.default_rng(0), "FULLY_CONNECTED", 100)
    model.save(tmp_path / "dense.tflite")
    circleopt.compile(model, tmp_path / "c", "dense")
    done = cli("bench", "--core", "cortex-m4", "--json", tmp_path / "dense.tflite", tmp_path / "c")
    first, second = json.loads(done.out)["runs"]
    assert done.status == 0
    assert first["multiply_adds"] == 2100
    assert 2100 * 0.75 < first["instructions"] == second["instructions"] < 2100 * 2
    assert 800 < first["flash_bytes"] < 3000

    source = tmp_path / "c" / "dense_constants.h"
    source.write_text(source.read_text().replace(".output_zero_point = 0", ".output_zero_point = 1"))
    done = cli("bench", "--core", "cortex-m4", tmp_path / "c")
    assert done.status == 1
    assert "wrong values on the cortex-m4" in done.err
    assert "Instructions are not cycles" in done.out


def test_bench_refuses_what_it_cannot_count(cli, tmp_path):
    assert "holds no model" in cli("bench", "--core", "cortex-m4", tmp_path).err
    assert "--threads is for timing" in cli("bench", "--core", "cortex-m4", "--threads", 2, tmp_path).err
