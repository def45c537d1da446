// Moves of data that a microcontroller's runtime cannot make, as moves that it can. Its shapes are static.
#include <algorithm>

#include "ir/constants.h"
#include "ops/tensor/slicing.h"
#include "targets/kernel_list.h"
#include "targets/legalize/rules.h"

namespace circleopt {
namespace {

using enum BuiltinOperator;

// A CONCATENATION may requantize its parts; operators that only move data may not.
void require_one_quantization(const Op& op) {
  require(one_quantization(op).empty(), "its operands are not all quantized like its result");
}

Tensor* joined(Rewriter& b, std::vector<Tensor*> parts, size_t axis) {
  return concat_in_groups(b, std::move(parts), static_cast<int64_t>(axis), b.context.target().can.max_concatenated);
}

Outcome as_reshape(const Op& op, Rewriter& b) {
  const Shape& shape = static_shape(op.output());
  if (op.code != RESHAPE) return b.reshape(op.input(0), shape);
  if (op.input(0)->shape == shape && !op.output()->is_output()) return op.input(0);
  Tensor* result = b.op(RESHAPE, {op.input(0), b.ints(shape)}, {{"new_shape", shape}});
  if (runs(b, result)) return result;
  // No RESHAPE gives a scalar, but a GATHER does.
  if (!shape.empty()) return skip();
  result = b.op(GATHER, {b.reshape(op.input(0), {1}), b.int_scalar(0)});
  return runs(b, result) ? Outcome(result) : skip();
}

Outcome concatenation(const Op& op, Rewriter& b) {
  std::vector<Tensor*> parts = op.inputs();
  std::erase_if(parts, [](const Tensor* part) { return element_count(static_shape(part)) == 0; });
  if (parts.empty() || op.activation() != Activation::NONE) return skip();
  require_one_quantization(op);
  const size_t axis = normalize_axis(op.int_option("axis"), op.output()->rank());
  if (parts.size() < op.inputs().size() || parts.size() == 1 || parts.size() > b.context.target().can.max_concatenated)
    return joined(b, parts, axis);
  for (Tensor*& part : parts) part = around_axes(b, part, axis, axis + 1);
  Tensor* result = b.concat(parts, 1);
  return runs(b, result) ? Outcome(b.reshape(result, op.output()->shape)) : skip();
}

Outcome pack(const Op& op, Rewriter& b) {
  require_one_quantization(op);
  Shape shape = static_shape(op.output());
  const size_t axis = normalize_axis(op.int_option("axis"), shape.size());
  if (axis + 1 < shape.size()) return b.reshape(joined(b, op.inputs(), axis), shape);
  shape[axis] = 1;
  std::vector<Tensor*> parts;
  for (Tensor* part : op.inputs()) parts.push_back(reshaped(b, part, shape));
  return joined(b, parts, axis);
}

Outcome add_n(const Op& op, Rewriter& b) {
  if (op.output()->is_quantized()) return skip();
  Tensor* sum = op.input(0);
  for (size_t i = 1; i < op.inputs().size(); ++i) sum = b.op(ADD, {sum, op.input(i)});
  return sum;
}

// SPLIT, SPLIT_V and UNPACK: a SLICE for each result that is used.
Outcome split(const Op& op, Rewriter& b) {
  require_one_quantization(op);
  Tensor* x = op.input(op.code == SPLIT);
  const int64_t given =
      op.code == UNPACK ? op.int_option("axis") : constant_operand(op, op.code == SPLIT ? 0 : 2).at(0);
  const size_t axis = normalize_axis(given, x->rank());
  std::vector<Tensor*> results;
  int64_t first = 0;
  for (const Tensor* old : op.outputs()) {
    const int64_t size = op.code == UNPACK ? 1 : static_shape(old)[axis];
    results.push_back(old->is_used() ? b.reshape(b.slice(x, axis, first, size), static_shape(old)) : nullptr);
    first += size;
  }
  return results;
}

// A SLICE or a STRIDED_SLICE with every axis spelled out, whichever runs. Null if neither does.
Tensor* sliced(Rewriter& b, Tensor* x, const std::vector<AxisSlice>& axes) {
  std::vector<int64_t> begins, ends, strides, sizes;
  int64_t to_the_start = 0;
  for (const AxisSlice& axis : axes) {
    const int64_t stride = axis.size > 1 ? axis.stride : 1;
    const int64_t end = axis.begin + (axis.size - 1) * stride + (stride > 0 ? 1 : -1);
    if (end < 0) to_the_start |= int64_t{1} << begins.size();
    begins.push_back(axis.begin);
    ends.push_back(end);
    strides.push_back(stride);
    sizes.push_back(axis.size);
  }
  if (strides == std::vector<int64_t>(strides.size(), 1))
    if (Tensor* part = b.op(SLICE, {x, b.ints(begins), b.ints(sizes)}); runs(b, part)) return part;
  Tensor* part = b.op(STRIDED_SLICE, {x, b.ints(begins), b.ints(ends), b.ints(strides)}, {{"end_mask", to_the_start}});
  return runs(b, part) ? part : nullptr;
}

// All axes at once, or else one axis at a time, at rank 3.
Outcome slice(const Op& op, Rewriter& b) {
  const std::optional<Slicing> slicing = slicing_of(op);
  Tensor* x = op.input(0);
  Shape shape = static_shape(x);
  if (!slicing || element_count(static_shape(op.output())) == 0) return skip();
  if (Tensor* part = shape.empty() ? x : sliced(b, x, slicing->axes)) return b.reshape(part, slicing->shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const AxisSlice& range = slicing->axes[axis];
    if (range.takes_all(shape[axis])) continue;
    x = b.reshape(x, {element_count(shape, 0, axis), shape[axis], element_count(shape, axis + 1)});
    x = sliced(b, x, {{.size = x->shape[0]}, range, {.size = x->shape[2]}});
    if (!x) return skip();
    shape[axis] = range.size;
  }
  return b.reshape(x, slicing->shape);
}

// With axes of size 1 dropped, and axes that stay neighbours merged.
Outcome transpose(const Op& op, Rewriter& b) {
  const Shape& shape = static_shape(op.input(0));
  std::vector<std::pair<size_t, size_t>> runs_of_axes;  // the first and the last of each, in the result's order
  for (int64_t given : constant_operand(op, 1)) {
    const size_t axis = normalize_axis(given, shape.size());
    if (shape[axis] == 1) continue;
    const bool continues = !runs_of_axes.empty() && runs_of_axes.back().second < axis &&
                           element_count(shape, runs_of_axes.back().second + 1, axis) == 1;
    if (continues) {
      runs_of_axes.back().second = axis;
    } else {
      runs_of_axes.emplace_back(axis, axis);
    }
  }
  if (runs_of_axes.size() <= 1) return b.reshape(op.input(0), op.output()->shape);
  auto in_input_order = runs_of_axes;
  std::sort(in_input_order.begin(), in_input_order.end());
  Shape merged;
  for (const auto& [first, last] : in_input_order) merged.push_back(element_count(shape, first, last + 1));
  std::vector<int64_t> order;
  for (const auto& run : runs_of_axes)
    order.push_back(std::find(in_input_order.begin(), in_input_order.end(), run) - in_input_order.begin());
  Tensor* x = b.reshape(op.input(0), merged);
  if (Tensor* result = b.transpose(x, order); runs(b, result)) return b.reshape(result, op.output()->shape);

  // Bringing one axis to its place is a TRANSPOSE of rank 4 at most.
  std::vector<int64_t> waiting(order.size());
  for (size_t i = 0; i < waiting.size(); ++i) waiting[i] = static_cast<int64_t>(i);
  int64_t placed = 1;
  for (int64_t axis : order) {
    const size_t place = std::find(waiting.begin(), waiting.end(), axis) - waiting.begin();
    if (place > 0) {
      x = b.reshape(x, {placed, element_count(merged, 0, place), merged[place], element_count(merged, place + 1)});
      x = b.transpose(x, {0, 2, 1, 3});
      if (!runs(b, x)) return skip();
    }
    placed *= merged[place];
    merged.erase(merged.begin() + place);
    waiting.erase(waiting.begin() + place);
  }
  return b.reshape(x, op.output()->shape);
}

// TILE, BROADCAST_TO and FILL. The copies double, so the operators are few.
Outcome tile(const Op& op, Rewriter& b) {
  const Shape& wanted = static_shape(op.output());
  if (element_count(wanted) == 0) return skip();
  Tensor* x = op.input(op.code == FILL);
  Shape shape = static_shape(x);
  shape.insert(shape.begin(), wanted.size() - shape.size(), 1);
  x = b.reshape(x, shape);
  for (size_t axis = shape.size(); axis--;) {
    std::vector<Tensor*> parts;
    for (int64_t copies = wanted[axis] / shape[axis]; copies > 0; copies /= 2) {
      if (copies % 2) parts.push_back(x);
      if (copies > 1) x = b.concat({x, x}, static_cast<int64_t>(axis));
    }
    x = joined(b, parts, axis);
  }
  return x;
}

// PAD and PADV2, as a CONCATENATION along each padded axis.
Outcome pad(const Op& op, Rewriter& b) {
  require_one_quantization(op);
  Tensor* x = op.input(0);
  if (uniform_float(op.input(2)) == 0.f) return b.op(PAD, {x, op.input(1)});
  Tensor* value = op.input(2) ? reshaped(b, op.input(2), {}) : real_zero(b, *x);
  const std::vector<int64_t> paddings = constant_operand(op, 1);
  for (size_t axis = 0; axis < x->rank(); ++axis) {
    std::vector<Tensor*> parts = {x};
    for (size_t side : {0, 1}) {
      Shape margin = static_shape(x);
      margin[axis] = paddings[2 * axis + side];
      if (margin[axis] > 0) parts.insert(side ? parts.end() : parts.begin(), broadcast_to(b, value, margin));
    }
    x = b.concat(parts, static_cast<int64_t>(axis));
  }
  return x;
}

// Along each axis, what lies before the update and what lies after it are joined to it.
Outcome update_slice(const Op& op, Rewriter& b) {
  require_one_quantization(op);
  const std::vector<int64_t> starts = constant_operand(op, 2);
  const Shape& whole = static_shape(op.input(0));
  const Shape& part = static_shape(op.input(1));
  const auto start = [&](size_t axis) { return std::clamp<int64_t>(starts[axis], 0, whole[axis] - part[axis]); };
  std::vector<Tensor*> surroundings = {op.input(0)};  // the input, cut to the update along the axes before each
  for (size_t axis = 0; axis + 1 < whole.size(); ++axis)
    surroundings.push_back(b.slice(surroundings.back(), axis, start(axis), part[axis]));
  Tensor* result = op.input(1);
  for (size_t axis = whole.size(); axis--;) {
    const int64_t end = start(axis) + part[axis];
    std::vector<Tensor*> parts = {result};
    if (start(axis) > 0) parts.insert(parts.begin(), b.slice(surroundings[axis], axis, 0, start(axis)));
    if (end < whole[axis]) parts.push_back(b.slice(surroundings[axis], axis, end, whole[axis] - end));
    result = b.concat(parts, static_cast<int64_t>(axis));
  }
  return result;
}

// SHAPE, RANK and ZEROS_LIKE.
Outcome from_shape_alone(const Op& op, Rewriter& b) {
  const Shape& shape = static_shape(op.input(0));
  if (op.code == SHAPE) return b.ints(shape, {std::ssize(shape)}, op.output()->type);
  if (op.code == RANK) return b.int_scalar(std::ssize(shape));
  return op.output()->is_quantized() ? skip() : Outcome(broadcast_to(b, real_zero(b, *op.output()), shape));
}

Outcome embedding_lookup(const Op& op, Rewriter& b) {
  if (op.input(1)->type != op.output()->type) return skip();
  return b.op(GATHER, {op.input(1), op.input(0)});
}

// The operators of its subgraph, in its place. Only one that calls nothing in turn, which bounds the growth.
Outcome inline_call(const Op& op, Rewriter& b) {
  const Graph& callee = *op.callees[0];
  std::vector<Tensor*> copies(callee.tensor_capacity());
  for (size_t i = 0; i < op.inputs().size(); ++i) copies[callee.inputs()[i]->id()] = op.input(i);
  const auto copies_of = [&](std::vector<Tensor*> tensors) {
    for (Tensor*& tensor : tensors) {
      if (!tensor) continue;
      Tensor*& copy = copies[tensor->id()];
      require(copy || (tensor->is_stored() && !(tensor->quantization && tensor->quantization->scales)),
              "its subgraph has the state or the block-quantized weights ", quote(tensor->name));
      tensor = copy ? copy : copy = b.tensor(*tensor);
    }
    return tensors;
  };
  for (const Op* inner = callee.first(); inner; inner = inner->next()) {
    if (!inner->callees.empty()) return decline("its subgraph calls another");
    const Op* made = b.copy(*inner, copies_of(inner->inputs()));
    for (size_t i = 0; i < inner->outputs().size(); ++i) copies[inner->output(i)->id()] = made->output(i);
  }
  return copies_of(callee.outputs());
}

}  // namespace

std::vector<Rule> data_movement_rules() {
  return {
      lowering_rule({EXPAND_DIMS, SQUEEZE, RESHAPE}, as_reshape),
      lowering_rule({CONCATENATION}, concatenation),
      lowering_rule({PACK}, pack),
      lowering_rule({ADD_N}, add_n),
      lowering_rule({SPLIT, SPLIT_V, UNPACK}, split),
      lowering_rule({SLICE, STRIDED_SLICE}, slice),
      lowering_rule({TRANSPOSE}, transpose),
      lowering_rule({BROADCAST_TO, TILE, FILL}, tile),
      lowering_rule({PAD, PADV2}, pad),
      lowering_rule({DYNAMIC_UPDATE_SLICE}, update_slice),
      lowering_rule({SHAPE, RANK, ZEROS_LIKE}, from_shape_alone),
      lowering_rule({EMBEDDING_LOOKUP}, embedding_lookup),
      lowering_rule({CALL, STABLEHLO_COMPOSITE}, inline_call),
  };
}

}  // namespace circleopt
