"""What TFLite's integer specification asks of each operator. Whether a runtime has the kernel is for its target."""

from enum import Enum, auto
from typing import NamedTuple

from .._core import Operator, Tensor, describe_cell
from .encoding import Encoding

RECURRENT = "CUSTOM(circleopt.recurrent)"


class Kind(Enum):
    LAYER = auto()
    """Weights with a scale for each channel, and a bias at the scale of the accumulator."""
    RECURRENT = auto()
    """Weights with a scale for each row, and states in 16 bits."""
    RESCALES = auto()
    """Each operand and result has a scale of its own."""
    SELECTS = auto()
    """One scale for operands and results, which are copies of their elements. So clipping may come first."""
    AVERAGES = auto()
    """One scale for operands and results, which are mixtures of their elements."""
    INSPECTS = auto()
    """No result is real."""
    VARIABLE = auto()
    """One scale for all that read or write the variable."""


class Rule(NamedTuple):
    kind: Kind
    types: tuple[str, ...]
    """The activations for which the specification has the operator."""


_BOTH, _INT8 = ("int8", "int16"), ("int8",)

RULES = {
    code: Rule(kind, types)
    for kind, types, codes in (
        (Kind.LAYER, _BOTH, "CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED TRANSPOSE_CONV"),
        (Kind.RECURRENT, _BOTH, RECURRENT),
        (Kind.RESCALES, _BOTH, "ABS ADD BATCH_MATMUL EXP LEAKY_RELU LOGISTIC MEAN MUL RELU RELU6 RSQRT SOFTMAX SUB"),
        (Kind.RESCALES, _BOTH, "SUM TANH"),
        (Kind.RESCALES, _INT8, "ELU GELU HARD_SWISH L2_NORMALIZATION LOG_SOFTMAX PRELU RELU_0_TO_1 RELU_N1_TO_1"),
        (Kind.RESCALES, _INT8, "SQUARED_DIFFERENCE"),
        (Kind.SELECTS, _BOTH, "BATCH_TO_SPACE_ND BROADCAST_TO CONCATENATION DYNAMIC_UPDATE_SLICE EXPAND_DIMS FILL"),
        (Kind.SELECTS, _BOTH, "GATHER GATHER_ND MAXIMUM MAX_POOL_2D MINIMUM MIRROR_PAD PACK PAD PADV2 REDUCE_MAX"),
        (Kind.SELECTS, _BOTH, "REDUCE_MIN RESHAPE RESIZE_NEAREST_NEIGHBOR REVERSE_V2 SELECT SELECT_V2 SLICE"),
        (Kind.SELECTS, _BOTH, "SPACE_TO_BATCH_ND SPLIT SPLIT_V SQUEEZE STRIDED_SLICE TILE TRANSPOSE UNPACK"),
        (Kind.SELECTS, _INT8, "DEPTH_TO_SPACE SPACE_TO_DEPTH"),
        (Kind.AVERAGES, _BOTH, "AVERAGE_POOL_2D RESIZE_BILINEAR"),
        (Kind.INSPECTS, _BOTH, "RANK SHAPE"),
        (Kind.INSPECTS, _INT8, "ARG_MAX ARG_MIN GREATER"),
        (Kind.VARIABLE, _BOTH, "ASSIGN_VARIABLE READ_VARIABLE"),
    )
    for code in codes.split()
}

_FIXED_RESULTS = {
    ("L2_NORMALIZATION", "int8"): (1 / 128, 0),
    ("LOGISTIC", "int8"): (1 / 256, -128),
    ("LOG_SOFTMAX", "int8"): (16 / 256, 127),
    ("SOFTMAX", "int8"): (1 / 256, -128),
    ("TANH", "int8"): (1 / 128, 0),
    ("LOGISTIC", "int16"): (1 / 32768, 0),
    ("SOFTMAX", "int16"): (1 / 32768, 0),
    ("TANH", "int16"): (1 / 32768, 0),
}


def kind_of(op: Operator) -> Kind | None:
    rule = RULES.get(op.code)
    return rule.kind if rule else None


def title_of(op: Operator) -> str:
    """Its code, or for a recurrent layer GRU, LSTM or RNN."""
    return str(describe_cell(op)["kind"]) if op.code == RECURRENT else op.code


def fixed_result(op: Operator, dtype: str) -> Encoding | None:
    fixed = _FIXED_RESULTS.get((op.code, dtype))
    return Encoding(dtype, *fixed) if fixed else None


def is_real(tensor: Tensor | None) -> bool:
    return tensor is not None and tensor.type == "FLOAT32"


def real_operands(op: Operator) -> list[tuple[int, Tensor]]:
    return [(index, tensor) for index, tensor in enumerate(op.inputs) if tensor is not None and is_real(tensor)]


def real_results(op: Operator) -> list[Tensor]:
    return [tensor for tensor in op.outputs if is_real(tensor)]


def activation_of(op: Operator) -> str:
    return str(op.options.get("fused_activation_function", "NONE"))


def has_clamp_or_no_activation(op: Operator) -> bool:
    return activation_of(op) not in ("TANH", "SIGN_BIT")


def missing_form(op: Operator, dtype: str) -> str | None:
    """Why the specification has no form of this operator in `dtype`."""
    rule = RULES.get(op.code)
    if op.callees:
        return "values pass between subgraphs in float"
    if rule is None:
        return "it has no integer form here"
    if dtype not in rule.types:
        return f"it has no {dtype} form"
    if not has_clamp_or_no_activation(op) or (activation_of(op) != "NONE" and op.code == "CONCATENATION"):
        return f"its integer kernel has no fused {activation_of(op)}"
    return None
