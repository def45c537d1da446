"""Post-training quantization: prepare, smooth, calibrate, plan the scales, rewrite. Each step has a module."""

from .quantizer import Quantized, quantize, quantize_with_report
from .report import FloatOperator, FloatOperatorWarning, QuantizationReport
from .smoothing import smooth

__all__ = [
    "FloatOperator",
    "FloatOperatorWarning",
    "QuantizationReport",
    "Quantized",
    "quantize",
    "quantize_with_report",
    "smooth",
]
