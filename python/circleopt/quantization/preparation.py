"""The passes around quantization. Before it, each recurrent layer becomes one operator; after it, that is lowered."""

from .._core import Model, TargetError, expose_layers, has_arena, rewrite_for_integers
from .._optimize.pipeline import Pipeline
from .._optimize.report import Report
from .operators import RULES, real_results
from .request import Request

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
    "fuse_recurrent",
    "fuse_rsqrt",
    "replace_non_const_fc_with_batch_matmul",
    "resolve_customop_add",
    "resolve_customop_batchmatmul",
    "resolve_customop_matmul",
    "resolve_customop_splitv",
    "resolve_former_customop",
    "transform_sqrt_div_to_rsqrt_mul",
)
_STREAM_OPTIONS = ("frames", "time_axis")
# Who quantizes weights alone wants a smaller file, and unrolled steps can outweigh the weights.
_UNROLL_LIMIT_FOR_SMALL_FILES = "30"


class Preparation:
    """A float model, ready to be quantized for a target."""

    def __init__(self, original: Model, request: Request) -> None:
        self._request = request
        self.notes: list[str] = []
        """For the report."""
        asked = request.pipeline
        self._settings = {
            name: value
            for name, value in asked.without_effect("changes_interface").options.items()
            if name not in _STREAM_OPTIONS
        }

        self.reference = original.copy()
        """The original with the interface that was asked for, but for streaming. The samples are of this model."""
        first = {name: value for name, value in asked.options.items() if name not in self._settings}
        streams = "stream" in asked.passes
        stream_options = {name: first.pop(name) for name in _STREAM_OPTIONS if streams and name in first}
        self._unrolls_first = "unroll_while" in asked.passes
        if (passes := [name for name in asked.passes if name not in ("stream", "unroll_while")]) or first:
            self._note(Pipeline(passes, 0, first).apply(self.reference))

        model = self.reference.copy()
        self.target = asked.target or "tflite-micro"
        """Whose limits apply. With none asked for it is TFLite Micro, if that can run the model at all."""
        if streams:
            self._note(Pipeline("stream", 0, stream_options, "tflite").apply(model, keeps_layers=True))
        expose_layers(model, self.target)
        self._note(Pipeline(_PASSES, target="tflite").apply(model, keeps_layers=True))
        expose_layers(model, self.target)
        if request.is_integer:
            rewrite_for_integers(model)
        self.model = self._fit_to_target(
            model, keeps_layers=request.activations != "float32" and not self._unrolls_first
        )
        """Its recurrent layers are single operators, unless they are to be quantized as plain operators."""
        for graph in self.model.subgraphs:
            graph.remove_unused()

    def lower(self, quantized: Model) -> Model:
        """The quantized model as the target runs it."""
        return self._fit_to_target(quantized, keeps_layers=False)

    def _fit_to_target(self, model: Model, keeps_layers: bool) -> Model:
        """With no target asked for, TFLite Micro is given up rather than paid for with float operators."""
        if self._request.pipeline.target or self.target == "tflite":
            return self._legalized(model, keeps_layers)
        try:
            result = self._legalized(model, keeps_layers)
            before = self._float_codes(model)
            # One float operator in the place of another costs nothing.
            if not (added := self._float_codes(result) - before) or before - self._float_codes(result):
                return result
            self.notes.append(
                f"TFLite Micro cannot run this model as it is; --target tflite-micro gives one that it runs, with "
                f"{' and '.join(sorted(added))} in float"
            )
        except TargetError as error:
            self.notes.append(str(error))
        self.target = "tflite"
        return self._legalized(model, keeps_layers)

    def _float_codes(self, model: Model) -> set[str]:
        """Of the operators that compute in float and have no integer form."""
        codes = {op.code for op in model.operators if op.code not in RULES and not op.callees and real_results(op)}
        return codes - {"DEQUANTIZE"} if self._request.is_integer else set()

    def _legalized(self, model: Model, keeps_layers: bool) -> Model:
        # NPU compilers take no loops, and a loop that is no recurrent layer passes its values in float.
        unrolls = self._request.is_integer and self._settings.get("optimize_for") != "memory"
        # A microcontroller's target unrolls layers by itself, and then advises a loop where they are too long.
        unrolls &= keeps_layers or not has_arena(self.target)
        passes = ["unroll_while", "lower_tensor_list"] if unrolls or self._unrolls_first else []
        settings = dict(self._settings)
        if not self._request.is_integer and self.target == "tflite":
            settings.setdefault("unroll_limit", _UNROLL_LIMIT_FOR_SMALL_FILES)
        result = model.copy()
        report = Pipeline(passes, 0, settings, self.target).apply(result, keeps_layers=keeps_layers)
        self._note(report)
        if not keeps_layers and any(op.code == "WHILE" for op in result.operators):
            self.notes += map(str, report.declined_loops)
        return result

    def _note(self, report: Report) -> None:
        self.notes += [note for note in map(str, report.warnings) if note not in self.notes]
