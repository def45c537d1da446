"""What TFLite's integer specification asks of each operator, and which integer kernels the runtimes have."""

from enum import Enum, auto
from typing import NamedTuple

from .._core import Operator, Tensor
from .encoding import Encoding


class Kind(Enum):
    LAYER = auto()
    """Weights with a scale for each channel, and a bias at the scale of the products."""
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
    litert: tuple[str, ...]
    micro: tuple[str, ...]
    """The types that do not cost TFLite Micro a model which it runs in float."""


_BOTH, _INT8, _NONE = ("int8", "int16"), ("int8",), ()

RULES = {
    code: Rule(kind, litert, micro)
    for kind, litert, micro, codes in (
        (Kind.LAYER, _BOTH, _BOTH, "CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED TRANSPOSE_CONV"),
        (Kind.RESCALES, _BOTH, _BOTH, "ABS ADD BATCH_MATMUL LEAKY_RELU LOGISTIC MEAN MUL RELU RELU6 RSQRT"),
        (Kind.RESCALES, _BOTH, _BOTH, "SOFTMAX SUB SUM TANH"),
        (Kind.RESCALES, _BOTH, _NONE, "EXP"),
        (Kind.RESCALES, _INT8, _INT8, "ELU GELU HARD_SWISH L2_NORMALIZATION LOG_SOFTMAX PRELU RELU_0_TO_1"),
        (Kind.RESCALES, _INT8, _INT8, "RELU_N1_TO_1 SQUARED_DIFFERENCE"),
        (Kind.SELECTS, _BOTH, _BOTH, "BROADCAST_TO CONCATENATION EXPAND_DIMS MAXIMUM MAX_POOL_2D MINIMUM PACK PAD"),
        (Kind.SELECTS, _BOTH, _BOTH, "PADV2 RESHAPE RESIZE_NEAREST_NEIGHBOR REVERSE_V2 SELECT SELECT_V2 SLICE SPLIT"),
        (Kind.SELECTS, _BOTH, _BOTH, "SPLIT_V SQUEEZE STRIDED_SLICE TILE TRANSPOSE UNPACK DYNAMIC_UPDATE_SLICE"),
        (Kind.SELECTS, _BOTH, _INT8, "BATCH_TO_SPACE_ND FILL GATHER GATHER_ND MIRROR_PAD REDUCE_MAX REDUCE_MIN"),
        (Kind.SELECTS, _BOTH, _INT8, "SPACE_TO_BATCH_ND"),
        (Kind.SELECTS, _INT8, _INT8, "DEPTH_TO_SPACE SPACE_TO_DEPTH"),
        (Kind.AVERAGES, _BOTH, _BOTH, "AVERAGE_POOL_2D"),
        (Kind.AVERAGES, _BOTH, _INT8, "RESIZE_BILINEAR"),
        (Kind.INSPECTS, _BOTH, _BOTH, "RANK SHAPE"),
        (Kind.INSPECTS, _INT8, _INT8, "ARG_MAX ARG_MIN"),
        (Kind.VARIABLE, _BOTH, _BOTH, "ASSIGN_VARIABLE READ_VARIABLE"),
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


def missing_kernel(op: Operator, dtype: str, for_micro: bool) -> str | None:
    """Why the runtimes cannot run this operator on `dtype`."""
    rule = RULES.get(op.code)
    if op.callees:
        return "values pass between subgraphs in float"
    if rule is None:
        return "it has no integer form here"
    if dtype not in rule.litert:
        return f"LiteRT has no {dtype} kernel for it"
    if for_micro and dtype not in rule.micro:
        return f"TFLite Micro has no {dtype} kernel for it, though the target tflite has"
    activation = activation_of(op)
    if activation in ("TANH", "SIGN_BIT") or (activation != "NONE" and op.code == "CONCATENATION"):
        return f"its integer kernel has no fused {activation}"
    return None
