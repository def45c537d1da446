// Axes and indices in the one spelling that small runtimes read: INT32 constants, with axes that are not negative and
// that ascend. PyTorch's are INT64, and Keras counts axes from the end.
#include <algorithm>
#include <set>

#include "ir/constants.h"
#include "targets/kernel_list.h"
#include "targets/legalize/rules.h"

namespace circleopt {
namespace {

using enum BuiltinOperator;

constexpr int kMaxTraced = 16;

// The values of an INT64 tensor as INT32, by computing them so from the start. Null if they may not fit.
Tensor* narrowed(Rewriter& b, Tensor* x, int depth = 0) {
  if (const auto values = constant_ints(x)) return b.ints(*values, x->shape);
  const Op* op = x->producer();
  if (!op || !op->is_checked || depth == kMaxTraced) return nullptr;
  switch (op->code) {
    case CAST:
      return op->input(0)->type == TensorType::INT64 ? narrowed(b, op->input(0), depth + 1)
                                                     : cast(b, op->input(0), TensorType::INT32);
    case ARG_MAX:
    case ARG_MIN:
      return b.op_like({.type = TensorType::INT32}, op->code, op->inputs(), {{"output_type", TensorType::INT32}});
    case RESHAPE:
    case SQUEEZE:
    case EXPAND_DIMS: {
      Tensor* source = narrowed(b, op->input(0), depth + 1);
      return source ? b.reshape(source, static_shape(x)) : nullptr;
    }
    default:
      return nullptr;
  }
}

// The axes in the operand at `position`, in canonical form. Nothing if it holds no axes.
std::optional<std::vector<int64_t>> plain_axes(const Op& op, size_t position) {
  constexpr OpCode kSets[] = {MEAN, SUM, REDUCE_ALL, REDUCE_ANY, REDUCE_MAX, REDUCE_MIN, REDUCE_PROD, REVERSE_V2};
  constexpr OpCode kLists[] = {ARG_MAX, ARG_MIN, CUMSUM, SPLIT, SPLIT_V, TRANSPOSE};
  const bool is_set = std::count(std::begin(kSets), std::end(kSets), op.code);
  const bool is_list = std::count(std::begin(kLists), std::end(kLists), op.code);
  std::optional<std::vector<int64_t>> axes = constant_ints(op.input(position));
  if (!axes || !(is_set || is_list) || (op.code == SPLIT_V && position == 1)) return {};
  const size_t rank = data_operand(op)->rank();
  for (int64_t& axis : *axes) axis = rank ? static_cast<int64_t>(normalize_axis(axis, rank)) : 0;
  if (!is_set) return axes;
  const std::set<int64_t> distinct(axes->begin(), axes->end());
  return std::vector(distinct.begin(), distinct.end());
}

Outcome canonicalize_indices(const Op& op, Rewriter& b) {
  std::vector<Tensor*> operands = op.inputs();
  for (const auto [position, is_fixed] : index_operands(op.code)) {
    Tensor* index = op.input(position);
    if (!index) continue;
    const auto given = constant_ints(index);
    if (const auto axes = plain_axes(op, position); axes && axes != given) {
      operands[position] = b.ints(*axes, axes->size() == given->size() ? index->shape : Shape{std::ssize(*axes)});
    } else if (index->type == TensorType::INT64 || (given && !index->is_constant())) {
      operands[position] = narrowed(b, index);
      require(operands[position], "its indices are computed in INT64, and may not fit INT32");
    }
  }
  return operands == op.inputs() ? skip() : Outcome(b.copy(op, operands)->outputs());
}

Outcome canonicalize_axis_option(const Op& op, Rewriter& b) {
  const int64_t axis = op.int_option("axis");
  if (axis >= 0) return skip();
  return b
      .copy(op, op.inputs(), {{"axis", normalize_axis(axis, (op.code == PACK ? op.output() : op.input(0))->rank())}})
      ->outputs();
}

// As after TensorFlow's argmax, which gives INT64.
Outcome cast_of_narrow_values(const Op& op, Rewriter& b) {
  Tensor* x = op.input(0);
  const bool may_be_large = x->producer() && x->producer()->code == CAST;  // a float may be
  Tensor* narrow = x->type == TensorType::INT64 && !may_be_large ? narrowed(b, x) : nullptr;
  return narrow && op.output()->type != TensorType::INT64 ? Outcome(cast(b, narrow, op.output()->type)) : skip();
}

}  // namespace

std::vector<Rule> index_rules() {
  return {
      lowering_rule({}, canonicalize_indices),
      lowering_rule({PACK, UNPACK}, canonicalize_axis_option),
      lowering_rule({CAST}, cast_of_narrow_values),
  };
}

}  // namespace circleopt
