// Building on constants without copying or widening them.
#pragma once

#include "ops/core/value.h"
#include "rewrite/builder.h"

namespace circleopt {

// A constant like `like`, with the shape and data given. Data that is not changed is shared, not copied.
Tensor* constant_like(Builder& builder, const TensorInfo& like, Shape shape, Bytes data);

// As Builder's `reshape`, and `slice` along axis 0, but a constant gives a view of its data, and so does float16 data
// behind a DEQUANTIZE: weights are neither copied nor widened.
Tensor* reshaped(Builder& builder, Tensor* x, const Shape& shape);
Tensor* rows(Builder& builder, Tensor* x, int64_t first, int64_t count);
Tensor* float16_source(const Tensor* x);  // the constant of which x is the DEQUANTIZE, or null

// `x`, or its value if it is small and has just been computed from constants.
Tensor* folded(Builder& builder, Tensor* x);

// A concatenation of any number of parts, in operators of at most `most` inputs.
Tensor* concat_in_groups(Builder& builder, std::vector<Tensor*> parts, int64_t axis, size_t maximum);

bool reads_only_constants(const Op& op);

// The results of an operator whose inputs are known. Declines if its kernel cannot compute them.
std::vector<Array> evaluate_or_decline(const Op& op);

}  // namespace circleopt
