// The rules that legalize operators, and what they share. Each fires only on an operator that the context's target
// cannot run, and what it builds is legalized in turn. All but arithmetic_rules need static shapes.
#pragma once

#include "rewrite/pass.h"
#include "rewrite/views.h"

namespace circleopt {

// In the order in which they are tried.
std::vector<Rule> index_rules();          // axes and indices in the one spelling that kernels read
std::vector<Rule> data_movement_rules();  // joining, splitting, slicing and padding
std::vector<Rule> image_rules();          // resizing, and moving blocks of an image
std::vector<Rule> broadcast_rules();      // elementwise operators and reductions, at a lower rank
std::vector<Rule> layer_rules();          // matmuls and convolutions
std::vector<Rule> arithmetic_rules();     // functions in terms of other functions
std::vector<Rule> type_rules();           // the last resort: computing in another type
Rule rule_folding_what_cannot_run();

using Lowering = Outcome (*)(const Op&, Rewriter&);
// No codes means any operator. `lower` must take care of a fused activation, and of quantized operands.
Rule lowering_rule(std::vector<OpCode> codes, Lowering lower);

// Whether the target runs the operator that computes `result`. A rule may build several forms and return the first
// that runs: the driver removes the others.
bool runs(const Rewriter& rewriter, const Tensor* result);

// Each declines if it has no answer.
const Shape& static_shape(const Tensor* x);
std::vector<int64_t> constant_operand(const Op& op, size_t index);

// x as [outer, middle, inner], where the middle is the axes from `first` up to `last`.
Tensor* around_axes(Builder& builder, Tensor* x, size_t first, size_t last);

Tensor* cast(Builder& builder, Tensor* x, TensorType type);
Tensor* broadcast_to(Builder& builder, Tensor* x, const Shape& shape);  // x itself if it has that shape

Tensor* real_zero(Builder& builder, const Tensor& x);  // a scalar of x's type and quantization

// A quantized activation as an ADD of 0, which rescales to `result` and clamps.
Tensor* clamped_by_sum(Builder& builder, Tensor* x, const TensorInfo& result, Activation activation);

// A constant of x's type, FLOAT32 or INT32.
Tensor* scalar_like(Builder& builder, const Tensor* x, int value);

}  // namespace circleopt
