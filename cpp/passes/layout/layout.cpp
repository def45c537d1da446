#include "passes/layout/layout.h"

#include <algorithm>

#include "ir/constants.h"
#include "ops/core/strided.h"
#include "ops/tensor/slicing.h"
#include "passes/simplify/folding.h"

namespace circleopt::layout {

using enum BuiltinOperator;

std::optional<Order> order_of(const Op* op) {
  if (!op || op->code != TRANSPOSE || !op->is_checked) return std::nullopt;
  std::optional<Order> order = constant_ints(op->input(1));
  if (order)
    for (int64_t& axis : *order) axis = static_cast<int64_t>(normalize_axis(axis, order->size()));
  return order;
}

Order inverse(const Order& order) {
  Order back(order.size());
  for (size_t i = 0; i < order.size(); ++i) back[order[i]] = static_cast<int64_t>(i);
  return back;
}

std::vector<int64_t> permuted(const std::vector<int64_t>& values, const Order& order) {
  std::vector<int64_t> result;
  for (int64_t axis : order) result.push_back(values.at(axis));
  return result;
}

bool is_identity(const Order& order) { return std::is_sorted(order.begin(), order.end()); }

bool moves_no_data(const Shape& shape, const Order& order) {
  Order moved = order;
  std::erase_if(moved, [&](int64_t axis) { return shape[axis] == 1; });
  return is_identity(moved);
}

bool is_reshape(const Op* op) {
  return op && op->is_checked && (op->code == RESHAPE || op->code == SQUEEZE || op->code == EXPAND_DIMS);
}

bool takes_everything(const Op& slice) {
  const std::optional<Slicing> slicing = slicing_of(slice);
  if (!slicing) return false;
  const auto takes_all = [](const AxisSlice& axis, int64_t dim) {
    return dim == 1 ? axis.size == 1 : axis.takes_all(dim);
  };
  return std::equal(slicing->axes.begin(), slicing->axes.end(), slice.input(0)->shape.begin(), takes_all);
}

Pattern any_reshape(Pattern input) {
  return pattern::op_among({RESHAPE, SQUEEZE, EXPAND_DIMS}, {std::move(input)}).with_quantized();
}

Pattern any_transpose(Pattern input) {
  return pattern::op(TRANSPOSE, {std::move(input), pattern::constant()}).with_quantized();
}

void check_stands_for(const Tensor& source, const Tensor& copy) {
  for (const Tensor* tensor : {&source, &copy})
    if (tensor->is_variable) decline(quote(tensor->name), " is a variable, which may change meanwhile");
  if (source.is_stored() && !source.is_constant()) decline(quote(source.name), " is sparse or compressed");
  if (source.type != TensorType::FLOAT32 && !same_quantization(source, copy))
    decline(quote(copy.name), " is quantized otherwise than ", quote(source.name));
}

void check_free_of_axes(const Tensor& tensor) {
  const Quantization* q = tensor.quantization.get();
  if (q && (q->scale.size() > 1 || q->details != Quantization::Details::kNone))
    decline(quote(tensor.name), " is quantized along an axis");
}

Tensor* reshape_like(Builder& builder, Tensor* x, const Tensor& like) {
  Shape request = like.shape;
  for (int64_t& dim : request) dim = std::max(dim, kUnknown);
  const auto unknown = std::count(request.begin(), request.end(), kUnknown);
  require(like.ranked && (unknown == 0 || (unknown == 1 && element_count(request) != 0)), "the shape ", like.shape,
          " has more unknown dimensions than a RESHAPE can work out");
  return builder.op_like(like, RESHAPE, {x, builder.ints(request)}, {{"new_shape", request}});
}

Tensor* transposed(Builder& builder, Tensor* x, const Order& order) {
  if (is_identity(order)) return x;
  check_free_of_axes(*x);
  return builder.op(TRANSPOSE, {x, builder.ints(order)});
}

Tensor* transposed_constant(Builder& builder, const Tensor& constant, const Order& order) {
  if (!constant.is_constant() || bit_width(constant.type) < 8)
    decline("the constant ", quote(constant.name), " is sparse, compressed or packed");
  check_free_of_axes(constant);
  Shape shape = constant.shape;
  shape.insert(shape.begin(), order.size() - shape.size(), 1);
  const Shape result = permuted(shape, order);
  if (moves_no_data(shape, order)) return constant_like(builder, constant, result, constant.data);
  std::vector<uint8_t> data(constant.data.size());
  copy_walk({View(shape).permute(order), View(result)}, bit_width(constant.type) / 8, constant.data.data(),
            data.data());
  return constant_like(builder, constant, result, Bytes::adopt(std::move(data)));
}

}  // namespace circleopt::layout
