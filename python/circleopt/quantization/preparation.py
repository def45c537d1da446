"""Before quantization: recurrent layers become plain operators, and all weights plain float constants."""

from .._core import Error, Model, Operator
from .._model.arrays import to_real
from .._optimize.pipeline import Pipeline
from .operators import is_real
from .respelling import respell

# Each saves a rounding, or gives an operator that has an integer form. None moves a factor into the layer after it,
# which would undo smoothing.
_PASSES = (
    "fold_constants",
    "fold_densify",
    "fold_dequantize",
    "fuse_activation_function",
    "fuse_add_with_conv",
    "fuse_add_with_fully_connected",
    "fuse_add_with_tconv",
    "fuse_batchnorm_with_conv",
    "fuse_batchnorm_with_dwconv",
    "fuse_batchnorm_with_tconv",
    "fuse_mul_with_conv",
    "fuse_mul_with_fullyconnected",
    "fuse_prelu",
    "fuse_rsqrt",
    "replace_non_const_fc_with_batch_matmul",
    "resolve_customop_add",
    "resolve_customop_batchmatmul",
    "resolve_customop_matmul",
    "resolve_customop_splitv",
    "resolve_former_customop",
    "transform_sqrt_div_to_rsqrt_mul",
)
_HYBRIDS = ("BATCH_MATMUL", "CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "TRANSPOSE_CONV")


def prepare(original: Model, target: str | None, is_integer: bool) -> tuple[Model, list[str]]:
    """A float model with the same values, and notes for the report. With no target, TFLite Micro is tried."""
    model = original.copy()
    for op in model.operators:
        _widen_weights(op)
    codes = {op.code for op in model.operators}
    passes = list(_PASSES)
    if (is_integer or target != "tflite") and codes & {"WHILE", "GRU"}:
        passes += ["fuse_gru", "unroll_while", "lower_tensor_list"]
    report = Pipeline(passes, target="tflite").apply(model)
    notes = [str(event) for event in report.warnings]
    if "WHILE" in {op.code for op in model.operators}:
        notes += [str(event) for event in report.declined_loops]
    for op in model.operators:
        if is_integer and not op.is_erased:
            respell(op)
    if target != "tflite":
        lowered = model.copy()
        try:
            Pipeline(target="tflite-micro").apply(lowered)
            model = lowered
        except Error as error:
            if target:
                raise
            notes.append(str(error))
    for graph in model.subgraphs:
        graph.remove_unused()
    return model, notes


def _widen_weights(op: Operator) -> None:
    """Integer weights beside float activations."""
    if op.code not in _HYBRIDS or len(op.inputs) < 2 or not op.outputs or not is_real(op.output):
        return
    weights = op.inputs[1]
    if weights is None or not weights.is_constant or weights.type not in ("INT8", "INT4"):
        return
    values = to_real(weights.numpy(), weights)
    if values.dtype.kind != "f":
        return
    wide = op.subgraph.builder().constant(values, "float32", name=weights.name)
    for user, index in weights.uses:
        if user.code in _HYBRIDS and index == 1 and user.outputs and is_real(user.output):
            user.set_input(index, wide)
            user.reset_version()
            if user.options.get("asymmetric_quantize_inputs"):
                user.set_options(asymmetric_quantize_inputs=False)
