// Moves of data that a microcontroller's runtime cannot make, as moves that it can. Its shapes are static.
#include <algorithm>
#include <numeric>

#include "ir/constants.h"
#include "ops/tensor/slicing.h"
#include "targets/legalize/rules.h"

namespace circleopt {
namespace {

using enum BuiltinOperator;

const Shape& static_shape(const Tensor* x) {
  require(x->has_static_shape(), "the shape of ", quote(x->name), " is not static");
  return x->shape;
}

std::vector<int64_t> constant_operand(const Op& op, size_t index) {
  const auto values = constant_ints(op.input(index));
  require(values.has_value(), "its operand ", index, " is not constant");
  return *values;
}

// A CONCATENATION may requantize its parts; operators that only move data may not.
void require_one_quantization(const Op& op) {
  for (const Tensor* part : op.inputs())
    require(same_quantization(*part, *op.output()), "its parts are not all quantized like its result");
}

Tensor* joined(Rewriter& b, std::vector<Tensor*> parts, size_t axis) {
  return concat_in_groups(b, std::move(parts), static_cast<int64_t>(axis), b.context.target().can.max_concatenated);
}

Outcome as_reshape(const Op& op, Rewriter& b) { return b.reshape(op.input(0), static_shape(op.output())); }

Outcome concatenation(const Op& op, Rewriter& b) {
  if (op.inputs().size() <= b.context.target().can.max_concatenated) return skip();
  require_one_quantization(op);
  return joined(b, op.inputs(), normalize_axis(op.int_option("axis"), op.output()->rank()));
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

// SPLIT, SPLIT_V and UNPACK: the same with an axis that is not negative, or else a SLICE for each result that is used.
Outcome split(const Op& op, Rewriter& b) {
  Tensor* x = op.input(op.code == SPLIT);
  const size_t axis_operand = op.code == SPLIT ? 0 : 2;
  const int64_t given = op.code == UNPACK ? op.int_option("axis") : constant_operand(op, axis_operand).at(0);
  const size_t axis = normalize_axis(given, x->rank());
  if (given < 0 && op.code != UNPACK) {
    std::vector<Tensor*> operands = op.inputs();
    operands[axis_operand] = b.int_scalar(static_cast<int64_t>(axis));
    return b.copy(op, operands)->outputs();
  }
  std::vector<Tensor*> results;
  int64_t first = 0;
  for (const Tensor* old : op.outputs()) {
    const int64_t size = op.code == UNPACK ? 1 : static_shape(old)[axis];
    results.push_back(old->is_used() ? b.reshape(b.slice(x, axis, first, size), static_shape(old)) : nullptr);
    first += size;
  }
  return results;
}

// With every axis spelled out, no mask that changes the rank, and no offset.
Outcome strided_slice(const Op& op, Rewriter& b) {
  const std::optional<Slicing> slicing = slicing_of(op);
  if (!slicing || static_shape(op.input(0)).empty()) return skip();
  std::vector<int64_t> begins, ends, strides, sizes;
  int64_t to_the_start = 0;
  for (const AxisSlice& axis : slicing->axes) {
    const int64_t stride = axis.size > 1 ? axis.stride : 1, begin = axis.size > 0 ? axis.begin : 0;
    const int64_t end = begin + (axis.size - 1) * stride + (stride > 0 ? 1 : -1);
    if (end < 0) to_the_start |= int64_t{1} << begins.size();
    begins.push_back(begin);
    ends.push_back(end);
    strides.push_back(stride);
    sizes.push_back(axis.size);
  }
  const bool is_plain = std::all_of(strides.begin(), strides.end(), [](int64_t stride) { return stride == 1; });
  Tensor* part = is_plain ? b.op(SLICE, {op.input(0), b.ints(begins), b.ints(sizes)})
                          : b.op(STRIDED_SLICE, {op.input(0), b.ints(begins), b.ints(ends), b.ints(strides)},
                                 {{"end_mask", to_the_start}});
  if (!is_plain && !b.context.target().runs(*part->producer())) return skip();
  return b.reshape(part, slicing->shape);
}

Outcome reverse(const Op& op, Rewriter& b) {
  constexpr int64_t kLongestAxis = 1 << 20;
  Tensor* x = op.input(0);
  for (int64_t given : constant_operand(op, 1)) {
    const size_t axis = normalize_axis(given, x->rank());
    require(static_shape(x)[axis] <= kLongestAxis, "its axis is longer than ", kLongestAxis);
    std::vector<int64_t> backwards(x->shape[axis]);
    std::iota(backwards.rbegin(), backwards.rend(), 0);
    if (backwards.size() > 1) x = b.op(GATHER, {x, b.ints(backwards)}, {{"axis", axis}});
  }
  return x;
}

// TILE and BROADCAST_TO. The copies double, so the operators are few.
Outcome tile(const Op& op, Rewriter& b) {
  const Shape& wanted = static_shape(op.output());
  if (element_count(wanted) == 0) return skip();
  Shape shape = static_shape(op.input(0));
  shape.insert(shape.begin(), wanted.size() - shape.size(), 1);
  Tensor* x = b.reshape(op.input(0), shape);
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

// As the mean over the height and width of an image.
Outcome mean_over_one_axis(const Op& op, Rewriter& b) {
  const std::vector<int64_t> axes = constant_operand(op, 1);
  const Shape& shape = static_shape(op.input(0));
  if (!b.context.target().has_kernel(GRU) || shape.size() != 3 || axes.empty()) return skip();
  const size_t axis = normalize_axis(axes[0], 3);
  for (int64_t other : axes)
    if (normalize_axis(other, 3) != axis) return skip();
  Tensor* image =
      b.reshape(op.input(0), {element_count(shape, 0, axis), shape[axis], 1, element_count(shape, axis + 1)});
  return b.reshape(b.op_like(*op.output(), MEAN, {image, b.ints({1, 2})}, {{"keep_dims", true}}), op.output()->shape);
}

Outcome pad_with_zeros(const Op& op, Rewriter& b) {
  if (uniform_float(op.input(2)) != 0.f) return decline("it does not pad with the constant 0");
  return b.op(PAD, {op.input(0), op.input(1)});
}

Outcome embedding_lookup(const Op& op, Rewriter& b) {
  if (op.input(1)->type != op.output()->type) return skip();
  return b.op(GATHER, {op.input(1), op.input(0)});
}

// PyTorch's indices and paddings are INT64.
Outcome narrow_indices(const Op& op, Rewriter& b) {
  std::vector<Tensor*> operands = op.inputs();
  if (op.input(1)->type != TensorType::INT64) return skip();
  operands[1] = b.ints(constant_operand(op, 1), op.input(1)->shape);
  return b.copy(op, operands)->outputs();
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
      rule_folding_what_cannot_run(),
      lowering_rule({EXPAND_DIMS, SQUEEZE}, as_reshape),
      lowering_rule({CONCATENATION}, concatenation),
      lowering_rule({PACK}, pack),
      lowering_rule({ADD_N}, add_n),
      lowering_rule({SPLIT, SPLIT_V, UNPACK}, split),
      lowering_rule({STRIDED_SLICE}, strided_slice),
      lowering_rule({REVERSE_V2}, reverse),
      lowering_rule({BROADCAST_TO, TILE}, tile),
      lowering_rule({MEAN}, mean_over_one_axis),
      lowering_rule({GATHER, GATHER_ND, MIRROR_PAD, PAD, PADV2}, narrow_indices),
      lowering_rule({PADV2}, pad_with_zeros),
      lowering_rule({EMBEDDING_LOOKUP}, embedding_lookup),
      lowering_rule({CALL, STABLEHLO_COMPOSITE}, inline_call),
  };
}

}  // namespace circleopt
