"""Other spellings of float operators, which have an integer form or lose less in it."""

from collections.abc import Callable

import numpy as np

from .._core import OpBuilder, Operator, Tensor
from .layers import is_adjoint, is_real_constant, layer_of
from .operators import activation_of, is_real


def respell(op: Operator) -> None:
    operands = [tensor for tensor in op.inputs if tensor is not None]
    rule, count = _RULES.get(op.code, (None, 0))
    if rule is None or len(operands) != count or len(op.outputs) != 1 or not is_real(op.output):
        return
    value = rule(op.subgraph.builder(op), op, *operands)
    if value is not None:
        value.name = op.output.name
        op.output.replace_with(value)
        op.erase()


def _quotient(b: OpBuilder, op: Operator, x: Tensor, y: Tensor) -> Tensor | None:
    if not is_real_constant(y) or not (np.abs(y.numpy()) > 1e-30).all():
        return None
    return b.op("MUL", x, 1 / y.numpy(), fused_activation_function=activation_of(op))


def _product(b: OpBuilder, op: Operator, x: Tensor, y: Tensor) -> Tensor | None:
    """FULLY_CONNECTED has a scale for each channel, and BATCH_MATMUL only one."""
    if layer_of(op) is None or not y.is_constant or len(y.shape) != 2 or is_adjoint(op, 0):
        return None
    weights = b.constant(y.numpy() if is_adjoint(op, 1) else y.numpy().T, name=y.name)
    return b.op("FULLY_CONNECTED", x, weights, None, keep_num_dims=True)


def _space_to_batch(b: OpBuilder, _: Operator, x: Tensor, block: Tensor, padding: Tensor) -> Tensor | None:
    """TFLite Micro's kernel pads with the integer 0, and not with the zero point."""
    if not padding.is_constant or not padding.numpy().any() or not x.is_ranked:
        return None
    widths = np.zeros((len(x.shape), 2), np.int32)
    widths[1 : 1 + padding.shape[0]] = padding.numpy()
    return b.op("SPACE_TO_BATCH_ND", b.op("PAD", x, widths), block, np.zeros_like(padding.numpy()))


def _operands_of(tensor: Tensor, code: str) -> list[Tensor | None]:
    """Those of the plain operator that computes `tensor` for one user alone, or none."""
    op = tensor.producer
    is_plain = op is not None and op.code == code and activation_of(op) == "NONE"
    return op.inputs if op and is_plain and len(tensor.uses) == 1 and not tensor.is_output else []


def _is_gate(tensor: Tensor | None) -> bool:
    op = tensor.producer if tensor else None
    if op is not None and op.code == "SPLIT" and (whole := op.inputs[-1]) is not None:
        op = whole.producer
    return op is not None and op.code == "LOGISTIC"


def _blend(b: OpBuilder, op: Operator, *terms: Tensor) -> Tensor | None:
    """A GRU's n + z (h - n) as z h + (1 - z) n. The difference has twice the range, and so twice the rounding error."""
    for n, gated in (terms, terms[::-1]):
        factors = _operands_of(gated, "MUL")
        for z, difference in (factors, factors[::-1]) if len(factors) == 2 else ():
            sides = _operands_of(difference, "SUB") if difference else []
            if _is_gate(z) and sides[1:] == [n] and activation_of(op) == "NONE":
                return b.op("ADD", b.op("MUL", z, sides[0]), b.op("MUL", b.op("SUB", 1.0, z), n))
    return None


# With the number of operands.
_RULES: dict[str, tuple[Callable[..., Tensor | None], int]] = {
    "ADD": (_blend, 2),
    "BATCH_MATMUL": (_product, 2),
    "DIV": (_quotient, 2),
    "NEG": (lambda b, _, x: b.op("MUL", x, -1.0), 1),
    "SPACE_TO_BATCH_ND": (_space_to_batch, 3),
    "SQUARE": (lambda b, _, x: b.op("MUL", x, x), 1),
}
