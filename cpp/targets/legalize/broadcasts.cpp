// Elementwise operators and reductions whose rank, axes or broadcasting a kernel gets wrong. Axes that are treated
// alike are merged, which costs nothing but views:
//
//   ADD([2, 3, 4, 5, 6], [5, 6])      =>   ADD([24, 30], [1, 30])
//   SUM([2, 3, 4, 5], axes 1, 2)      =>   SUM([2, 12, 5], axis 1)
#include <algorithm>

#include "ops/core/op.h"
#include "targets/legalize/rules.h"

namespace circleopt {
namespace {

using enum BuiltinOperator;

// The operands' shapes at the lowest rank that gives the same broadcast.
std::vector<Shape> merged_shapes(const Op& op) {
  const Shape& result = static_shape(op.output());
  std::vector<Shape> shapes(op.inputs().size());
  std::vector<bool> previous;
  for (size_t axis = 0; axis < result.size(); ++axis) {
    if (result[axis] == 1) continue;
    std::vector<bool> spans;
    for (const Tensor* operand : op.inputs()) {
      const size_t missing = result.size() - operand->rank();
      spans.push_back(axis >= missing && operand->shape[axis - missing] != 1);
    }
    for (size_t i = 0; i < shapes.size(); ++i) {
      if (spans != previous) shapes[i].push_back(1);
      if (spans[i]) shapes[i].back() *= result[axis];
    }
    previous = spans;
  }
  for (Shape& shape : shapes)
    if (shape.empty()) shape = {1};
  return shapes;
}

// The operator on these operands, in either order if that is the same. Null if the target runs neither.
Tensor* runnable(Rewriter& b, const Op& op, std::vector<Tensor*> operands) {
  for (int order = 0; order <= is_commutative(op.code); ++order) {
    if (order) std::swap(operands[0], operands[1]);
    if (Tensor* result = b.copy(op, operands)->output(); runs(b, result)) return result;
  }
  return nullptr;
}

Outcome elementwise(const Op& op, Rewriter& b) {
  const OpDef* def = find_op_def(op);
  if (!def || !(def->is(kElementwise) || op.code == PRELU) || !b.context.target().has_kernel(op.code)) return skip();
  if (Tensor* result = runnable(b, op, op.inputs())) return result;

  const std::vector<Shape> shapes = merged_shapes(op);
  const auto viewed = [&](size_t raised) {
    std::vector<Tensor*> operands;
    for (size_t i = 0; i < shapes.size(); ++i) {
      Shape shape = shapes[i];
      if (i == raised) shape.insert(shape.begin(), 1);
      operands.push_back(reshaped(b, op.input(i), shape));
    }
    return operands;
  };
  Tensor* result = runnable(b, op, viewed(SIZE_MAX));
  // One more axis on one operand tells a kernel that the other is not of the result's size.
  for (size_t raised = 0; !result && shapes.size() == 2 && raised < 2; ++raised)
    result = runnable(b, op, viewed(raised));
  if (!result && shapes.size() > 1) {
    Shape whole;
    for (const Shape& shape : shapes) whole = broadcast(whole, shape);
    std::vector<Tensor*> operands = viewed(SIZE_MAX);
    for (Tensor*& operand : operands) operand = reshaped(b, broadcast_to(b, operand, whole), {element_count(whole)});
    result = runnable(b, op, operands);
  }
  return result ? Outcome(b.reshape(result, op.output()->shape)) : skip();
}

// SOFTMAX and the like treat all axes but the last alike.
Outcome row_wise(const Op& op, Rewriter& b) {
  const Shape& shape = static_shape(op.input(0));
  if (shape.empty()) return skip();
  Tensor* result = runnable(b, op, {b.reshape(op.input(0), {element_count(shape, 0, shape.size() - 1), shape.back()})});
  return result ? Outcome(b.reshape(result, shape)) : skip();
}

// The middle axis of x is halved until one element is left.
Tensor* reduced_by_halves(Builder& b, Tensor* x, OpCode combine) {
  while (x->shape[1] > 1) {
    const int64_t length = x->shape[1];
    const int64_t half = length / 2;
    Tensor* pairs = b.op(combine, {b.slice(x, 1, 0, half), b.slice(x, 1, half, half)});
    x = length % 2 ? b.concat({pairs, b.slice(x, 1, length - 1, 1)}, 1) : pairs;
  }
  return x;
}

// The elementwise operator that reduces two values as `op` does, if `op` has no kernel for its type.
std::optional<OpCode> combination_for(const Op& op) {
  const Tensor& x = *op.input(0);
  if (op.code == REDUCE_PROD && !x.is_quantized()) return MUL;
  if (x.type != TensorType::INT32) return {};
  if (op.code == SUM) return ADD;
  if (op.code == REDUCE_MAX || op.code == REDUCE_MIN) return op.code == REDUCE_MAX ? MAXIMUM : MINIMUM;
  return {};
}

// Each run of adjacent axes is reduced on its own, as the middle of three.
Outcome reduction(const Op& op, Rewriter& b) {
  Tensor* x = op.input(0);
  Shape shape = static_shape(x);
  if (element_count(shape) == 0) return skip();
  std::vector<bool> is_reduced(shape.size());
  for (int64_t axis : constant_operand(op, 1))
    if (!shape.empty()) is_reduced[normalize_axis(axis, shape.size())] = true;
  bool is_first = true;
  for (size_t first = 0; first < shape.size(); ++first) {
    if (!is_reduced[first] || shape[first] == 1) continue;
    // A second quantized step would round and saturate again.
    if (x->is_quantized() && !is_first) return skip();
    is_first = false;
    size_t last = first;
    while (last < shape.size() && (is_reduced[last] || shape[last] == 1)) ++last;
    Tensor* view =
        b.reshape(x, {element_count(shape, 0, first), element_count(shape, first, last), element_count(shape, last)});
    x = b.copy(op, {view, b.ints({1})}, {{"keep_dims", true}})->output();
    if (!runs(b, x)) {
      const std::optional<OpCode> combine = combination_for(op);
      if (!combine) return skip();
      x = reduced_by_halves(b, view, *combine);
    }
    std::fill(shape.begin() + first, shape.begin() + last, 1);
  }
  if (x->is_quantized() && !same_quantization(*x, *op.output())) return skip();
  return b.reshape(x, static_shape(op.output()));
}

}  // namespace

std::vector<Rule> broadcast_rules() {
  return {
      lowering_rule({}, elementwise),
      lowering_rule({SOFTMAX, LOG_SOFTMAX, L2_NORMALIZATION}, row_wise),
      lowering_rule({MEAN, SUM, REDUCE_MAX, REDUCE_MIN, REDUCE_PROD, REDUCE_ALL}, reduction),
  };
}

}  // namespace circleopt
