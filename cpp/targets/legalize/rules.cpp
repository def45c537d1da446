#include "targets/legalize/rules.h"

#include "analysis/effects.h"
#include "ir/constants.h"
#include "ops/core/op.h"

namespace circleopt {

using enum BuiltinOperator;

namespace {

// Such as float16 weights, on a runtime that has no float16.
Outcome fold(const Op& op, Rewriter& rewriter) {
  if (op.outputs().empty() || !op.callees.empty() || !reads_only_constants(op) || !is_pure(op) || !find_op_def(op)->run)
    return skip();
  std::vector<Tensor*> values;
  for (const Array& result : evaluate_or_decline(op))
    values.push_back(constant_like(rewriter, *op.output(values.size()), result.shape, result.data));
  return Outcome(values).saying("a constant");
}

}  // namespace

Rule lowering_rule(std::vector<OpCode> codes, Lowering lower) {
  return {pattern::op_among(std::move(codes)).with_activation().with_quantized(),
          [lower](const Match& match, Rewriter& rewriter) {
            const Op& op = match.root();
            // A constant that is an output stands behind a RESHAPE, which any rule would only make again.
            const bool is_constant_output = op.code == RESHAPE && op.output()->is_output() && reads_only_constants(op);
            return is_constant_output || rewriter.context.target().runs(op) ? skip() : lower(op, rewriter);
          }};
}

Rule rule_folding_what_cannot_run() { return lowering_rule({}, fold); }

bool runs(const Rewriter& rewriter, const Tensor* result) {
  return rewriter.context.target().runs(*result->producer());
}

const Shape& static_shape(const Tensor* x) {
  require(x->has_static_shape(), "the shape of ", quote(x->name), " is not static");
  return x->shape;
}

std::vector<int64_t> constant_operand(const Op& op, size_t index) {
  const auto values = constant_ints(op.input(index));
  require(values.has_value(), "its operand ", index, " is not constant");
  return *values;
}

Tensor* around_axes(Builder& builder, Tensor* x, size_t first, size_t last) {
  const Shape& shape = static_shape(x);
  return reshaped(builder, x,
                  {element_count(shape, 0, first), element_count(shape, first, last), element_count(shape, last)});
}

Tensor* cast(Builder& builder, Tensor* x, TensorType type) {
  if (x->type == type) return x;
  return folded(builder,
                builder.op_like({.type = type}, CAST, {x}, {{"in_data_type", x->type}, {"out_data_type", type}}));
}

Tensor* broadcast_to(Builder& builder, Tensor* x, const Shape& shape) {
  if (element_count(x->shape) == element_count(shape)) return reshaped(builder, x, shape);
  return folded(builder, builder.op_like(*x, BROADCAST_TO, {x, builder.ints(shape)}));
}

Tensor* real_zero(Builder& builder, const Tensor& x) {
  require(bit_width(x.type) >= 8, "it has no kernel for ", x.type);
  const int64_t zero_point =
      x.is_quantized() && !x.quantization->zero_point.empty() ? x.quantization->zero_point[0] : 0;
  return constant_like(builder, x, {}, Bytes::adopt(std::vector{zero_point}).slice(0, bit_width(x.type) / 8));
}

Tensor* clamped_by_sum(Builder& builder, Tensor* x, const TensorInfo& result, Activation activation) {
  return builder.op_like(result, ADD, {x, real_zero(builder, *x)},
                         {{"fused_activation_function", activation}, {"pot_scale_int16", false}});
}

Tensor* scalar_like(Builder& builder, const Tensor* x, int value) {
  if (x->type == TensorType::FLOAT32) return builder.scalar(static_cast<float>(value));
  require(x->type == TensorType::INT32 && !x->is_quantized(), "it is decomposed only for FLOAT32 and INT32");
  return builder.int_scalar(value);
}

}  // namespace circleopt
