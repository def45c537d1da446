"""TFLite's SVDF, in each of its number formats."""

from helpers.layers import Layer, Operand, constant, variable
from helpers.lstm_operator import BATCH, CELLS, WIDTH


def weights(kind, *shape):
    return constant(shape, span=(-0.6, 0.6)) if kind == "float" else constant(shape, "INT8", 0.005)


def hybrid_option(kind):
    return " asymmetric_quantize_inputs: true" * (kind == "asymmetric")


def svdf(kind, rank):
    options = f"rank: {rank} activation: RELU" + hybrid_option(kind)
    if kind != "integer":
        matrices = [weights(kind, CELLS, WIDTH), weights(kind, CELLS, 2)]
        operands = [Operand((BATCH, WIDTH)), *matrices, constant((CELLS // rank,)), variable((BATCH, CELLS * 2))]
        return Layer("SVDF", operands, options)
    operands = [
        Operand((BATCH, WIDTH), "INT8", 0.02, -7),
        weights("integer", CELLS, WIDTH),
        constant((CELLS, 2), "INT16", 1e-4, span=(-9000, 9000)),
        constant((CELLS // rank,), "INT32", 2e-8, span=(-(10**7), 10**7)),
        variable((BATCH, CELLS * 2), "INT16", 2e-4),
    ]
    return Layer("SVDF", operands, options, [Operand(None, "INT8", 0.03, -20)])
