"""TFLite's LSTM operators, in each of their variants."""

from helpers.layers import Layer, Operand, constant, variable

BATCH, STEPS, WIDTH, CELLS = 2, 4, 5, 8
VARIANTS = ["plain", "coupled", "peephole", "projection", "norm", "coupled peephole projection norm clip"]


def lstm(variant, kind, time_major=False, type="UNIDIRECTIONAL_SEQUENCE_LSTM", options="activation: TANH"):
    integer = kind == "integer"
    # LiteRT's integer peepholes go wrong unless there are as many outputs as cells.
    outputs = 6 if "projection" in variant and not (integer and "peephole" in variant) else CELLS

    def matrix(*shape):
        return constant(shape, span=(-0.6, 0.6)) if kind == "float" else constant(shape, "INT8", 0.005)

    def bias(size):
        return constant((size,), "INT32", 1e-4) if integer else constant((size,), span=(-0.5, 0.5))

    def gates(operand, present=True, count=4):
        return [operand if present and (gate or "coupled" not in variant) else None for gate in range(count)]

    shape = (BATCH, WIDTH) if type == "LSTM" else (STEPS, BATCH, WIDTH) if time_major else (BATCH, STEPS, WIDTH)
    state = ("INT8", 1 / 128, 3) if integer else ()
    operands = [
        Operand(shape, "INT8", 0.02, -7) if integer else Operand(shape),
        *gates(matrix(CELLS, WIDTH)),
        *gates(matrix(CELLS) if "diagonal" in variant else matrix(CELLS, outputs)),
        *gates(constant((CELLS,), "INT16", 2e-5) if integer else matrix(CELLS), "peephole" in variant, 3),
        *gates(bias(CELLS)),
        *([matrix(outputs, CELLS), bias(outputs)] if "projection" in variant else [None, None]),
        variable((BATCH, outputs), *state),
        variable((BATCH, CELLS), *(("INT16", 2**-11) if integer else ())),
        *gates(constant((CELLS,), "INT16", 4e-5) if integer else constant((CELLS,)), "norm" in variant),
    ]
    options += " cell_clip: 0.8 proj_clip: 0.4" * ("clip" in variant)
    options += " time_major: true" * time_major + " asymmetric_quantize_inputs: true" * (kind == "asymmetric")
    options += " diagonal_recurrent_tensors: true" * ("diagonal" in variant)
    inner = [Operand((0,), "INT16", 2**-12)] * 4 + [Operand((0,), *state)] if integer else []
    return Layer(type, operands, options, [Operand(None, *state)], inner)
