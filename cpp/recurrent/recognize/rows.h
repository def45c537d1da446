// A tensor seen as rows of features: its last axis is the columns, and all other axes together are the rows. Layout
// operators only pick rows and columns, so their results are regions of their operands.
//
//   y [2, 12] -> SPLIT -> third part -> RESHAPE    =>    columns 8 to 11 of y
#pragma once

#include "ir/op.h"

namespace circleopt {

// Some columns of some rows of a tensor.
struct Region {
  Tensor* tensor = nullptr;
  int64_t begin = 0;
  int64_t width = 0;
  std::vector<int64_t> rows = {};  // empty: all of them, in order
  bool before_activation = false;  // the value to which the tensor's producer applies its fused activation

  static Region whole(Tensor* tensor) { return {tensor, 0, tensor->rank() ? tensor->shape.back() : 1}; }
  Region on(Tensor* other) const { return {other, begin, width, rows}; }
  // The operator that computes it, unless that breaks its rule or a fused activation comes in between.
  const Op* op() const;
  bool operator==(const Region&) const = default;
};

// The same elements in an operand of the region's producer, if that only moves whole rows or cuts columns.
std::optional<Region> look_through_layout(const Region& region);
// The same, for as long as that goes. Two values are the same if their origins are equal.
Region origin_of(Region region);

// What `tensor` is a reshape of, for as long as its rows stay the same.
Tensor* skip_reshapes(Tensor* tensor);

int64_t row_count(const Region& region);  // negative if it is not known

// Broadcasting `operand` to `result` repeats nothing. Two unknown batch sizes are taken to be equal: if they are not,
// the fused operator fails, and does not give wrong values.
bool same_rows(const Tensor& operand, const Tensor& result);

}  // namespace circleopt
