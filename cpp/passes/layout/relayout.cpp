#include "passes/layout/relayout.h"

#include <algorithm>

#include "ir/constants.h"
#include "ops/core/op.h"
#include "passes/simplify/folding.h"

namespace circleopt::layout {
namespace {

using enum BuiltinOperator;

bool is_pad(const Op& op) { return op.code == PAD || op.code == PADV2 || op.code == MIRROR_PAD; }

// A constant with a row for each axis, such as margins or begins, with its rows in the new order.
Tensor* reordered_rows(Builder& builder, const Tensor& table, const Order& order) {
  const std::vector<int64_t> values = *constant_ints(&table);
  const size_t width = values.size() / order.size();
  std::vector<int64_t> rows;
  for (int64_t axis : order)
    rows.insert(rows.end(), values.begin() + axis * width, values.begin() + (axis + 1) * width);
  return builder.ints(rows, table.shape, table.type == TensorType::INT64 ? table.type : TensorType::INT32);
}

// Gives the new axes to reduce, and leaves in `kept` the old numbers of the result's axes.
Tensor* reordered_reduction(Builder& builder, const Op& op, Order& kept) {
  const std::vector<bool> reduced = reduced_axes(op);
  std::vector<int64_t> axes;
  for (size_t i = 0; i < kept.size(); ++i)
    if (reduced[kept[i]]) axes.push_back(static_cast<int64_t>(i));
  if (!op.int_option("keep_dims")) {
    std::erase_if(kept, [&](int64_t axis) { return reduced[axis]; });
    for (int64_t& axis : kept) axis -= std::count(reduced.begin(), reduced.begin() + axis, true);
  }
  return builder.ints(axes);
}

// The shape in which `constant` broadcasts to `source` as it does to `shape`, which has the same elements.
Shape broadcast_shape_for(const Tensor& constant, const Shape& shape, const Shape& source) {
  struct Run {  // neighbouring axes, along all or none of which the constant varies
    int64_t size;
    bool varies;
  };
  const auto require = [&](bool holds) {
    if (!holds) decline("the constant ", quote(constant.name), " cannot be broadcast to the shape ", source);
  };
  std::vector<Run> runs;  // from the outermost that varies
  for (size_t i = 0; i < constant.rank(); ++i) {
    const int64_t dim = shape[shape.size() - constant.rank() + i];
    const bool varies = constant.shape[i] != 1;
    if (dim == 1 || (runs.empty() && !varies)) continue;
    require(dim > 0);
    if (runs.empty() || runs.back().varies != varies) runs.push_back({1, varies});
    runs.back().size *= dim;
  }
  Shape result(source.size(), 1);
  for (size_t i = source.size(); i-- && !runs.empty();) {
    require(source[i] > 0 && runs.back().size % source[i] == 0);
    if (runs.back().varies) result[i] = source[i];
    if ((runs.back().size /= source[i]) == 1) runs.pop_back();
  }
  require(runs.empty());
  return result;
}

Tensor* operand_in_shape_of(Builder& builder, const Op& op, Tensor* operand, const Tensor& source) {
  const Shape& shape = op.output()->shape;
  const Op* reshape = operand->producer();
  if (is_reshape(reshape) && same_shape(operand->shape, shape) && same_shape(reshape->input(0)->shape, source.shape)) {
    check_stands_for(*reshape->input(0), *operand);
    check_free_of_axes(*operand);
    return reshape->input(0);
  }
  const bool broadcasts = op.code != ADD_N;
  if (broadcasts && element_count(operand->shape) == 1 && operand->rank() <= source.rank()) return operand;
  if (!operand->is_constant()) decline(quote(operand->name), " is neither a constant nor reshaped alike");
  check_free_of_axes(*operand);
  return constant_like(builder, *operand, broadcast_shape_for(*operand, shape, source.shape), operand->data);
}

}  // namespace

bool is_elementwise(const Op& op) {
  const OpDef* def = find_op_def(op);
  return op.is_checked && def && def->is(kElementwise) && op.outputs().size() == 1 &&
         !std::count(op.inputs().begin(), op.inputs().end(), nullptr);
}

bool is_reduction(const Op& op) {
  return op.code == MEAN || op.code == SUM || op.code == REDUCE_MAX || op.code == REDUCE_MIN ||
         op.code == REDUCE_PROD || op.code == REDUCE_ANY || op.code == REDUCE_ALL;
}

std::vector<bool> reduced_axes(const Op& reduction) {
  std::vector<bool> reduced(reduction.input(0)->rank());
  const std::vector<int64_t> axes = *constant_ints(reduction.input(1));
  for (int64_t axis : axes) reduced[normalize_axis(axis, reduced.size())] = true;
  return reduced;
}

bool takes_any_order(const Op& op) {
  if (!op.is_checked || op.outputs().empty()) return false;
  const auto is_known = [&](size_t index) { return constant_ints(op.input(index)).has_value(); };
  if (is_pad(op) || is_reduction(op)) return is_known(1);
  if (op.code == SLICE) return is_known(1) && is_known(2);
  if (op.code == SPLIT || op.code == SPLIT_V) return is_known(op.code == SPLIT ? 0 : 2);
  return op.code == CONCATENATION || is_elementwise(op);
}

bool is_data_operand(const Op& op, size_t index) {
  const OpDef* def = find_op_def(op);
  return op.code == CONCATENATION || (def && def->is(kElementwise)) || index == (op.code == SPLIT);
}

Reordered in_order(Builder& builder, const Op& op, const Order& order, const std::function<Tensor*(Tensor*)>& reorder) {
  for (const Tensor* output : op.outputs()) check_free_of_axes(*output);
  std::vector<Tensor*> inputs = op.inputs();
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!is_data_operand(op, i) || element_count(inputs[i]->shape) == 1) continue;
    inputs[i] = inputs[i]->is_stored() ? transposed_constant(builder, *inputs[i], order) : reorder(inputs[i]);
  }
  const Order places = inverse(order);
  const auto new_axis = [&](int64_t axis) { return places[normalize_axis(axis, places.size())]; };
  if (op.code == CONCATENATION)
    return {builder.copy(op, inputs, {{"axis", new_axis(op.int_option("axis"))}})->outputs(), places};
  Order kept = order;
  if (is_reduction(op)) inputs[1] = reordered_reduction(builder, op, kept);
  if (is_pad(op) || op.code == SLICE) inputs[1] = reordered_rows(builder, *inputs[1], order);
  if (op.code == SLICE) inputs[2] = reordered_rows(builder, *inputs[2], order);
  if (op.code == SPLIT || op.code == SPLIT_V) {
    Tensor*& axis = inputs[op.code == SPLIT ? 0 : 2];
    axis = builder.int_scalar(new_axis(constant_ints(axis)->at(0)));
  }
  return {builder.copy(op, inputs)->outputs(), inverse(kept)};
}

Tensor* in_shape_of(Builder& builder, const Op& op, const Tensor& source) {
  constexpr size_t kRankThatAllRuntimesBroadcast = 4;
  const Tensor& result = *op.output();
  check_free_of_axes(result);
  require(source.rank() <= std::max(result.rank(), kRankThatAllRuntimesBroadcast), "it would have to work on ",
          source.rank(), " axes, which some runtimes cannot");
  std::vector<Tensor*> inputs = op.inputs();
  for (Tensor*& input : inputs) input = operand_in_shape_of(builder, op, input, source);
  return builder.copy(op, inputs)->output();
}

}  // namespace circleopt::layout
