// A tensor seen as rows of features: its last axis is the columns, and all other axes together are the rows.
#pragma once

#include "rewrite/builder.h"

namespace circleopt {

// Some columns of some rows of a tensor.
struct Region {
  Tensor* tensor = nullptr;
  int64_t begin = 0, width = 0;
  std::vector<int64_t> rows = {};  // empty: all of them, in order

  static Region whole(Tensor* tensor) { return {tensor, 0, tensor->rank() ? tensor->shape.back() : 1}; }
  Region on(Tensor* other) const { return {other, begin, width, rows}; }
  bool operator==(const Region&) const = default;
};

// The same elements in an operand of the region's producer, if that only moves whole rows or cuts columns.
std::optional<Region> look_through_layout(const Region& region);

// What `tensor` is a reshape of, for as long as its rows stay the same.
Tensor* skip_reshapes(Tensor* tensor);

// Those rows of `source`, as [steps, rows / steps, columns].
Tensor* pick_rows(Builder& builder, Tensor* source, const std::vector<int64_t>& rows, int64_t steps);

// Broadcasting `operand` to `result` repeats nothing. Two unknown batch sizes are taken to be equal: if they are not,
// the fused operator fails, and does not give wrong values.
bool same_rows(const Tensor& operand, const Tensor& result);

}  // namespace circleopt
