// From the scales of an operator's operands to the integers that its kernel in runtime/portable takes. The interpreter
// and generated C both start here, so they give the same bits. Scales that make no sense are an Error.
#pragma once

#include "ir/op.h"
#include "ops/core/fixed_point.h"
#include "portable/scalar_quantized.h"
#include "portable/scalar_sigmoid_s16.h"
#include "portable/softmax_integer.h"

namespace circleopt {

co_multiplier to_c(Multiplier multiplier);
co_type element_type(TensorType type);  // FLOAT32, INT8, UINT8 or INT16
co_output_range output_range(const Value& output, Activation activation = Activation::NONE);

co_binary_params sum_params(const OpInfo& op, const Value& a, const Value& b, const Value& output);  // ADD and SUB
co_binary_params squared_difference_params(const Value& a, const Value& b, const Value& output);
co_binary_params product_params(const OpInfo& op, const Value& a, const Value& b, const Value& output);

// `slope` is the scale and zero point of the stored slope, and the result is clamped to the real `limits`.
co_slopes_params slopes_params(const Value& input, Affine slope, Range<float> limits, const Value& output);

co_comparable_params comparable_params(const Value& operand, const Value& other);

// For a sum of `terms` stored inputs, to be divided by `divisor`.
co_rescale_params rescale_params(const Value& input, const Value& output, int64_t terms = 1, int64_t divisor = 1);

// The grid of FAKE_QUANT: `num_bits` bits between min and max, moved so that zero lies on it.
struct FakeQuantGrid {
  float low, high, scale;
};
FakeQuantGrid fake_quant_grid(const OpInfo& op);

// Each gives nothing unless the types and scales are those for which TFLite has that kernel. Tables are static.
constexpr size_t kSigmoidTableSize = 256;
constexpr size_t kSoftmaxTableSize = 513;
std::optional<co_sigmoid_s16_params> sigmoid_s16_params(const Value& input, const Value& output);
std::optional<co_softmax_8_params> softmax_8_params(const Value& input, float beta, const Value& output);
std::optional<co_softmax_16_params> softmax_16_params(const Value& input, float beta, const Value& output);

}  // namespace circleopt
