// Reading the values of constants, in each encoding that a file may use.
#pragma once

#include "ir/tensor.h"

namespace circleopt {

// The elements of a constant of an integer or bool type, or of a computed tensor that shape inference knows in full.
// Nothing for any other tensor, null included.
std::optional<std::vector<int64_t>> constant_ints(const Tensor* tensor);
std::optional<int64_t> constant_int(const Tensor* tensor);  // the same, if it has one element

// The elements of a FLOAT32 constant. Nothing for any other tensor, null included.
std::optional<std::span<const float>> constant_floats(const Tensor* tensor);
std::optional<float> uniform_float(const Tensor* tensor);  // the same, if they are all equal and there is one

// `count` elements of an integer or bool type, one to a byte or wider.
std::vector<int64_t> widen_ints(TensorType type, const void* data, size_t count);
bool is_integer(TensorType type);  // of 8 bits or more

// A STRING tensor's buffer: a count, the offsets, the characters. A malformed one is an Error.
std::vector<std::string> decode_strings(const Bytes& data);
Bytes encode_strings(const std::vector<std::string>& strings);

float half_to_float(uint16_t half);
uint16_t float_to_half(float value);  // rounds to nearest even

}  // namespace circleopt
