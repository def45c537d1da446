#include "targets/legalize/rules.h"

#include <algorithm>

#include "analysis/effects.h"
#include "interpreter/interpreter.h"
#include "ops/core/op.h"
#include "passes/simplify/folding.h"
#include "targets/obstacles.h"

namespace circleopt {
namespace {

using enum BuiltinOperator;

constexpr int64_t kMaxFoldedElements = 4096;

bool reads_only_constants(const Op& op) {
  return std::all_of(op.inputs().begin(), op.inputs().end(), [](auto* input) { return !input || input->is_stored(); });
}

bool can_be_viewed(const Tensor* x) { return x->is_constant() && !x->is_quantized() && bit_width(x->type) >= 8; }

Tensor* widened(Builder& builder, Tensor* half) {
  return builder.op_like({.type = TensorType::FLOAT32}, DEQUANTIZE, {half});
}

// Such as float16 weights, on a runtime that has no float16.
Outcome fold(const Op& op, Rewriter& rewriter) {
  if (op.outputs().empty() || !op.callees.empty() || !reads_only_constants(op) || !is_pure(op) || !find_op_def(op)->run)
    return skip();
  std::vector<Tensor*> values;
  for (const Array& result : evaluate(op))
    values.push_back(constant_like(rewriter, *op.output(values.size()), result.shape, result.data));
  return Outcome(values).saying("a constant");
}

}  // namespace

Rule lowering_rule(std::vector<OpCode> codes, Lowering lower) {
  return {pattern::op_among(std::move(codes)).with_activation().with_quantized(),
          [lower](const Match& match, Rewriter& rewriter) {
            const Target target = rewriter.context.target.value_or(Target::kCircle);
            return obstacle_of(match.root(), target).empty() ? skip() : lower(match.root(), rewriter);
          }};
}

Rule rule_folding_what_cannot_run() { return lowering_rule({}, fold); }

Tensor* float16_source(const Tensor* x) {
  const Op* op = x->producer();
  Tensor* source = op && op->code == DEQUANTIZE && op->is_checked ? op->input(0) : nullptr;
  return source && source->type == TensorType::FLOAT16 && can_be_viewed(source) ? source : nullptr;
}

Tensor* reshaped(Builder& builder, Tensor* x, const Shape& shape) {
  Tensor* half = float16_source(x);
  if (x->shape == shape || !(half || can_be_viewed(x))) return builder.reshape(x, shape);
  Shape known = shape;
  if (const auto unknown = std::find_if(known.begin(), known.end(), [](int64_t dim) { return dim < 0; });
      unknown != known.end()) {
    *unknown = 1;
    *unknown = element_count(x->shape) / std::max<int64_t>(element_count(known), 1);
  }
  return half ? widened(builder, builder.constant(half->type, known, half->data))
              : builder.constant(x->type, known, x->data);
}

Tensor* rows(Builder& builder, Tensor* x, int64_t first, int64_t count) {
  if (first == 0 && count == x->shape[0]) return x;
  if (Tensor* half = float16_source(x)) return widened(builder, rows(builder, half, first, count));
  if (!can_be_viewed(x)) return builder.slice(x, 0, first, count);
  const int64_t row_bytes = element_count(x->shape, 1) * bit_width(x->type) / 8;
  Shape shape = x->shape;
  shape[0] = count;
  return builder.constant(x->type, shape, x->data.slice(first * row_bytes, count * row_bytes));
}

Tensor* folded(Builder& builder, Tensor* x) {
  const Op* op = x->producer();
  if (!op || !reads_only_constants(*op) || !x->has_static_shape() || element_count(x->shape) > kMaxFoldedElements)
    return x;
  return constant_like(builder, *x, x->shape, evaluate(*op)[0].data);
}

Tensor* concat_in_groups(Builder& builder, std::vector<Tensor*> parts, int64_t axis, size_t maximum) {
  while (parts.size() > maximum) {
    std::vector<Tensor*> groups;
    for (size_t first = 0; first < parts.size(); first += maximum)
      groups.push_back(
          builder.concat({parts.begin() + first, parts.begin() + std::min(first + maximum, parts.size())}, axis));
    parts = std::move(groups);
  }
  return builder.concat(parts, axis);
}

GruView::GruView(const Op& op)
    : input(op.input(0)),
      input_weights(op.input(1)),
      input_bias(op.input(2)),
      recurrent_weights(op.input(3)),
      recurrent_bias(op.input(4)),
      state(op.input(5)),
      steps(input->shape[0]),
      batch(input->shape[1]),
      units(op.output()->shape[2]),
      is_sequence(op.int_option("return_sequences") != 0) {
  check(units >= 0, "its number of units is unknown");
  for (const Tensor* operand : op.inputs())
    if (operand && operand->is_stored() && !operand->is_constant())
      fail("its operand ", quote(operand->name), " is sparse or compressed");
}

Tensor* GruView::trivial_result(Builder& builder) const {
  const Shape shape = {is_sequence ? steps : 1, batch, units};
  if (is_static(shape) && element_count(shape) == 0) return builder.constant(TensorType::FLOAT32, shape, {});
  if (steps != 0) return nullptr;
  return builder.slice(reshaped(builder, state, {1, batch, units}), 0, 0, shape[0]);
}

std::string GruView::past_limit(int64_t operators, const Context& context) {
  const int64_t limit = context.int_option("unroll_limit");
  return operators <= limit ? "" : text("that would make ", operators, " operators, and --unroll_limit is ", limit);
}

void GruView::shorten_names(Builder& builder) {
  for (Tensor* tensor : builder.made_tensors()) tensor->name = builder.graph().model().new_name("gru");
}

}  // namespace circleopt
