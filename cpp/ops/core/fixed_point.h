// TFLite's integer arithmetic, and checked access to the quantization of operands.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

#include "ops/core/value.h"

namespace circleopt {

template <class T>
struct Range {
  T low, high;
  // A NaN stays one. In two steps, it compiles to a maximum and a minimum.
  T clamp(T value) const {
    value = low > value ? low : value;
    return high < value ? high : value;
  }
};

// The value of T that is nearest to `value`.
template <class T>
T saturate(int64_t value) {
  return static_cast<T>(std::clamp<int64_t>(value, std::numeric_limits<T>::min(), std::numeric_limits<T>::max()));
}

// a * b / 2^31, rounded to nearest.
inline int32_t doubling_high_mul(int32_t a, int32_t b) {
  return saturate<int32_t>((int64_t{a} * b + (int64_t{1} << 30)) >> 31);
}

// value / 2^exponent, with ties away from zero. The exponent is from 0 to 62.
inline int32_t rounding_shift_right(int32_t value, int exponent) {
  const int64_t half = (int64_t{1} << exponent) >> 1;
  return static_cast<int32_t>((value + half - (value < 0 && exponent > 0)) >> exponent);
}

// A real factor as mantissa * 2^(shift - 31). Where TFLite's arithmetic would overflow, this saturates.
struct Multiplier {
  Multiplier() = default;
  explicit Multiplier(double real);  // one that is not finite is an Error

  // TFLite's MultiplyByQuantizedMultiplier, which rounds twice.
  int32_t apply(int32_t value) const {
    if (shift > 0) return doubling_high_mul(saturate<int32_t>(int64_t{value} * (int64_t{1} << shift)), mantissa);
    return rounding_shift_right(doubling_high_mul(value, mantissa), -shift);
  }
  // Its form for the 64-bit sums of 16-bit kernels, which keeps 16 bits of the mantissa.
  int32_t apply_wide(int64_t value) const;

  int32_t mantissa = 0;
  int shift = 0;  // from -31 to 30
};

// real = scale * (stored - zero_point)
struct Affine {
  float scale = 1;
  int32_t zero_point = 0;

  float dequantize(int32_t stored) const { return scale * static_cast<float>(int64_t{stored} - zero_point); }
  int32_t quantize(float real, Range<int32_t> range) const;  // ties away from zero; a NaN gives the zero point
  bool operator==(const Affine&) const = default;
};

// UINT8, INT8 or INT16: the types of quantized activations.
inline bool is_quantized_type(TensorType type) {
  return type == TensorType::UINT8 || type == TensorType::INT8 || type == TensorType::INT16;
}

// What an integer type of 4 to 32 bits can hold. Any other type is an Error.
Range<int32_t> range_of(TensorType type);

// The one scale and zero point of an operand. It is an Error if it has none or several, if the scale is not a positive
// number, or if its type cannot hold the zero point.
Affine affine_of(const Value& value);

// A scale and zero point for each index along `axis`, whether the operand has one for each or one for all. Checked as
// above, but a channel's scale may be zero.
std::vector<Affine> channel_affines(const Value& value, size_t axis);

// What a fused activation clamps to. One that is not a clamp (TANH, SIGN_BIT) is an Error.
Range<float> activation_range(Activation activation);
Range<int32_t> activation_range(Activation activation, const Value& quantized_output);

// Elements of an integer type of 4 to 32 bits, to and from int32, so that one kernel serves all the types.
void load_ints(TensorType type, const void* from, int64_t count, int32_t* to);
void store_ints(TensorType type, const int32_t* from, int64_t count, void* to);  // saturates

}  // namespace circleopt
