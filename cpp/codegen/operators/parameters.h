// Spells the parameters that several kernels share (ops/math/integer_params.h) as C.
#pragma once

#include "codegen/lowering.h"
#include "ops/core/numbers.h"
#include "ops/math/integer_params.h"
#include "ops/packing/descriptor.h"

namespace circleopt::codegen {

std::string spelled(co_type type);
std::string spelled(co_multiplier multiplier);
std::string spelled(const co_output_range& range);
std::string format_of(const Tensor& tensor);  // a co_format
Fields fields_of(const co_rescale_params& params);

// Expressions between stored values and real numbers. They need portable/real.h.
std::string dequantized(std::string_view stored, Affine affine);
std::string quantized(std::string_view real, Affine affine, Range<int32_t> range);

// `real`, within the limits of a fused activation. It needs portable/scalar_float.h.
std::string activated(std::string real, Activation activation);

// An optional bias or factor, as constant floats or as it is computed.
Operand real_operand(const Tensor* tensor, Lowering& out);

}  // namespace circleopt::codegen
