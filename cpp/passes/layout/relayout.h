// Builds an operator anew for data that is laid out otherwise. What cannot be built is an Error with the reason.
#pragma once

#include "passes/layout/layout.h"

namespace circleopt::layout {

bool is_elementwise(const Op& op);
bool is_reduction(const Op& op);  // MEAN, SUM and their like
std::vector<bool> reduced_axes(const Op& reduction);

// Whether `op` can work on its axes in any order: it is elementwise, or names its axes by constants.
bool takes_any_order(const Op& op);
// Whether that input of such an operator is data, and not an axis, a margin or the like.
bool is_data_operand(const Op& op, size_t index);

struct Reordered {
  std::vector<Tensor*> results;
  Order back;  // transposing the results by it gives those of the original
};

// `op` on its data transposed by `order`. Constants are transposed here, and `reorder` does it for what is computed.
Reordered in_order(Builder& builder, const Op& op, const Order& order, const std::function<Tensor*(Tensor*)>& reorder);

// The elementwise `op` in the shape of `source`. Its operands must be constants, single elements, or reshaped from that
// shape.
Tensor* in_shape_of(Builder& builder, const Op& op, const Tensor& source);

}  // namespace circleopt::layout
