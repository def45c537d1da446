"""The methods of TFLite Micro's MicroMutableOpResolver that register a model's operators."""

from .._core import Error, Model, printable

# Every other builtin's method is its code in camel case: CONV_2D has AddConv2D.
_IRREGULAR = {
    "BATCH_MATMUL": "BatchMatMul",
    "CUMSUM": "CumSum",
    "PADV2": "PadV2",
    "UNIDIRECTIONAL_SEQUENCE_LSTM": "UnidirectionalSequenceLSTM",
}
_SIGNAL = [
    "Delay",
    "Energy",
    "FftAutoScale",
    "FilterBank",
    "FilterBankLog",
    "FilterBankSpectralSubtraction",
    "FilterBankSquareRoot",
    "Framer",
    "Irfft",
    "OverlapAdd",
    "PCAN",
    "Rfft",
    "Stacker",
    "Window",
]
_CUSTOM = {
    "CIRCULAR_BUFFER": "CircularBuffer",
    "TFLM_DECODE": "Decode",
    "TFLite_Detection_PostProcess": "DetectionPostprocess",
    "ethos-u": "EthosU",
    **{f"Signal{name}": name for name in _SIGNAL},
}


def resolver_methods(model: Model) -> list[str]:
    """One for each kind of operator, sorted. TFLite Micro prepares every subgraph, so all of them count."""
    return sorted({"Add" + _method(op.code) for op in model.operators})


def _method(code: str) -> str:
    if not code.startswith("CUSTOM("):
        return _IRREGULAR.get(code) or code.title().replace("_", "")
    name = code.removeprefix("CUSTOM(").removesuffix(")")
    if name not in _CUSTOM:
        raise Error(f"TFLite Micro has no kernel for the custom operator {printable(name)}")
    return _CUSTOM[name]
