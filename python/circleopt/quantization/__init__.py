"""Post-training quantization: prepare, smooth, calibrate, plan the scales, lower, check. Each step has a module."""

from .quantizer import Quantized, quantize, quantize_with_report
from .report import FloatOperator, FloatOperatorWarning, QuantizationReport, QuantizationWarning
from .smoothing import smooth

__all__ = [
    "FloatOperator",
    "FloatOperatorWarning",
    "QuantizationReport",
    "QuantizationWarning",
    "Quantized",
    "quantize",
    "quantize_with_report",
    "smooth",
]
