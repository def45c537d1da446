// Operands as real numbers, so that one float kernel serves FLOAT32, FLOAT16 and quantized tensors.
#pragma once

#include "ops/core/fixed_point.h"
#include "ops/core/op.h"

namespace circleopt {

// The scales and zero points of an operand in the order of its elements: each holds for `run` elements in turn.
struct AffineRuns {
  explicit AffineRuns(const Value& value);
  const Affine& at(int64_t element) const { return affines[element / run % affines.size()]; }

  std::vector<Affine> affines;
  int64_t run;
};

void load_reals(const Value& value, float* to);
void store_reals(const float* from, const Value& value);  // does nothing if `from` is the value's own data

// A FLOAT32 operand's own elements, or else scratch memory. Hand an output's to store_reals() when it is filled.
const float* real_input(const Call& call, const Value& value);
float* real_output(const Call& call, const Value& value);

inline float logistic(float x) { return 1 / (1 + std::exp(-x)); }

// Adds `bias`, which may be null, to each row of `columns` elements, and clamps.
void add_bias_and_clamp(float* rows, int64_t count, int64_t columns, const float* bias, Range<float> range);

// The type of the first output of an operator that may widen a quantized input: the declared one in that case.
TensorType result_type(const Call& call, const Value& input);

// The element of an operand of shape `own` that is broadcast to element `index` of `shape`.
int64_t broadcast_source(int64_t index, const Shape& shape, const Shape& own);

// For shape rules.
void check_rank(const Value& value, size_t rank, std::string_view role);
void check_shape(const Value& value, const Shape& shape, std::string_view role);
void check_size(const Value& value, int64_t count, std::string_view role);

}  // namespace circleopt
