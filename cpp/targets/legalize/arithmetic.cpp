// Arithmetic that a target lacks, in terms of arithmetic that it has.
#include "passes/fusion/algebra.h"
#include "targets/legalize/rules.h"

namespace circleopt {
namespace {

using enum BuiltinOperator;

void require_floats(const Op& op) {
  for (const Tensor* operand : op.inputs())
    if (operand && operand->type != TensorType::FLOAT32)
      decline("it is decomposed only for FLOAT32, not ", operand->type);
}

Tensor* mean(Builder& b, Tensor* x, const std::vector<int64_t>& axes) {
  return b.op(MEAN, {x, b.ints(axes)}, {{"keep_dims", true}});
}

// x / sqrt(mean(x * x) + epsilon)
Tensor* over_root_mean_square(Builder& b, Tensor* x, const std::vector<int64_t>& axes, const Op& op) {
  Tensor* padded = b.op(ADD, {mean(b, b.op(MUL, {x, x}), axes), b.scalar(op.float_option("epsilon"))});
  return b.op(MUL, {x, b.op(RSQRT, {padded})});
}

Tensor* flat(Builder& b, Tensor* x, Shape shape = {}) {
  shape.insert(shape.begin(), x->has_static_shape() ? element_count(x->shape) : kUnknown);
  return reshaped(b, x, shape);
}

// Rank 4 is [N, H, W, C], and rank 3 is [N, C, D].
Outcome instance_norm(const Op& op, Rewriter& b) {
  require_floats(op);
  Tensor* x = op.input(0);
  const bool channels_last = x->rank() == 4;
  const std::vector<int64_t> axes = channels_last ? std::vector<int64_t>{1, 2} : std::vector<int64_t>{2};
  const Shape after_channels(channels_last ? 0 : 1, 1);
  Tensor* normal = over_root_mean_square(b, b.op(SUB, {x, mean(b, x, axes)}), axes, op);
  Tensor* scaled = b.op(MUL, {normal, flat(b, op.input(1), after_channels)});
  Tensor* shifted = b.op(ADD, {scaled, flat(b, op.input(2), after_channels)});
  return Outcome(algebra::activated(b, shifted, algebra::clamp_of(op))).saying("builtins");
}

Outcome rms_norm(const Op& op, Rewriter& b) {
  require_floats(op);
  Tensor* x = op.input(0);
  Tensor* normal = over_root_mean_square(b, x, {static_cast<int64_t>(x->rank()) - 1}, op);
  return Outcome(b.op(MUL, {normal, flat(b, op.input(1))})).saying("builtins");
}

// x * cos + turned * sin, where each pair (a, b) of x is turned to (-b, a).
Outcome rope(const Op& op, Rewriter& b) {
  require_floats(op);
  Tensor *x = op.input(0), *turned = nullptr;
  const auto axis = static_cast<int64_t>(x->rank()) - 1;
  if (static_cast<RoPEMode>(op.int_option("mode")) == RoPEMode::GPT_NEOX) {
    const std::vector<Tensor*> halves = b.split(x, axis, 2);
    turned = b.concat({b.op(NEG, {halves[1]}), halves[0]}, axis);
  } else {
    const std::vector<Tensor*> sides = b.split(b.op(RESHAPE, {x, b.ints({-1, 2})}), 1, 2);
    Tensor* pairs = b.concat({b.op(NEG, {sides[1]}), sides[0]}, 1);
    turned = x->has_static_shape() ? b.reshape(pairs, x->shape)
                                   : b.op(RESHAPE, {pairs, b.op(SHAPE, {x}, {{"out_type", TensorType::INT32}})});
  }
  return Outcome(b.op(ADD, {b.op(MUL, {x, op.input(2)}), b.op(MUL, {turned, op.input(1)})})).saying("builtins");
}

Outcome clamp(const Op& op, Rewriter& b) {
  require_floats(op);
  return b.op(MINIMUM, {b.op(MAXIMUM, {op.input(0), b.scalar(op.code == RELU_0_TO_1 ? 0 : -1)}), b.scalar(1)});
}

Outcome hard_swish(const Op& op, Rewriter& b) {
  require_floats(op);
  Tensor* x = op.input(0);
  return b.op(MUL, {b.op(MUL, {x, b.op(RELU6, {b.op(ADD, {x, b.scalar(3)})})}), b.scalar(1.f / 6)});
}

Outcome prelu(const Op& op, Rewriter& b) {
  require_floats(op);
  Tensor* x = op.input(0);
  return b.op(ADD, {b.op(RELU, {x}), b.op(MUL, {b.op(MINIMUM, {x, b.scalar(0)}), op.input(1)})});
}

// x * (1 + tanh(u)) / 2 is x * sigmoid(2u), with u = sqrt(2 / pi) * (x + 0.044715 x^3).
Outcome gelu(const Op& op, Rewriter& b) {
  constexpr float kTwiceRoot = 1.5957691216f;
  require_floats(op);
  if (!op.int_option("approximate")) return decline("only its tanh approximation can be computed without erf");
  Tensor* x = op.input(0);
  Tensor* factor = b.op(ADD, {b.op(MUL, {b.op(SQUARE, {x}), b.scalar(0.044715f * kTwiceRoot)}), b.scalar(kTwiceRoot)});
  return b.op(MUL, {x, b.op(LOGISTIC, {b.op(MUL, {x, factor})})});
}

Outcome power(const Op& op, Rewriter& b) {
  require_floats(op);
  Tensor* x = op.input(0);
  const std::optional<float> exponent = uniform_float(op.input(1));
  if (exponent == 2.f) return b.op(SQUARE, {x});
  if (exponent == 3.f) return b.op(MUL, {b.op(SQUARE, {x}), x});
  if (exponent == 0.5f) return b.op(SQRT, {x});
  if (exponent == -0.5f) return b.op(RSQRT, {x});
  return decline("its exponent is not the constant 2, 3, 0.5 or -0.5");
}

Outcome reduce_min(const Op& op, Rewriter& b) {
  if (op.input(0)->type != TensorType::FLOAT32) return skip();
  const bool keep = op.int_option("keep_dims");
  return b.op(NEG, {b.op(REDUCE_MAX, {b.op(NEG, {op.input(0)}), op.input(1)}, {{"keep_dims", keep}})});
}

Tensor* cast(Builder& b, Tensor* x, TensorType type) {
  return folded(b, b.op_like({.type = type}, CAST, {x}, {{"in_data_type", x->type}, {"out_data_type", type}}));
}

// The most of some truths, or the least, as numbers.
Outcome reduce_truths(const Op& op, Rewriter& b) {
  const bool keep = op.int_option("keep_dims");
  Tensor* numbers = cast(b, op.input(0), TensorType::FLOAT32);
  Tensor* extreme =
      b.op(op.code == REDUCE_ANY ? REDUCE_MAX : REDUCE_MIN, {numbers, op.input(1)}, {{"keep_dims", keep}});
  return b.op(GREATER, {extreme, b.scalar(0.5f)});
}

// A condition of rank 1 chooses among rows.
Outcome select(const Op& op, Rewriter& b) {
  Tensor *condition = op.input(0), *x = op.input(1);
  if (condition->rank() == 1 && x->rank() > 1) condition = flat(b, condition, Shape(x->rank() - 1, 1));
  return b.op_like(*op.output(), SELECT_V2, {condition, x, op.input(2)});
}

// Keras wraps the negative indices of an Embedding in this way. Exact, since one term is 0.
Outcome select_integers(const Op& op, Rewriter& b) {
  if (op.output()->type != TensorType::INT32 || op.output()->is_quantized()) return skip();
  Tensor* chosen = cast(b, op.input(0), TensorType::INT32);
  Tensor* other = b.op(SUB, {b.int_scalar(1), chosen});
  return b.op(ADD, {b.op(MUL, {op.input(1), chosen}), b.op(MUL, {op.input(2), other})});
}

// Masks go through an operator that only moves data as numbers.
Outcome move_truths(const Op& op, Rewriter& b) {
  if (op.output()->type != TensorType::BOOL) return skip();
  std::vector<Tensor*> operands = op.inputs();
  for (size_t i = op.code == SELECT_V2; i < operands.size(); ++i)
    if (operands[i] && operands[i]->type == TensorType::BOOL) operands[i] = cast(b, operands[i], TensorType::FLOAT32);
  OpInfo moved = op;
  moved.version = 0;
  std::vector<Tensor*> results = b.add(moved, operands, std::vector<TensorInfo>(op.outputs().size()))->outputs();
  for (Tensor*& result : results) result = cast(b, result, TensorType::BOOL);
  return results;
}

}  // namespace

std::vector<Rule> arithmetic_rules() {
  return {
      lowering_rule({INSTANCE_NORM}, instance_norm),
      lowering_rule({RMS_NORM}, rms_norm),
      lowering_rule({ROPE}, rope),
      lowering_rule({RELU_0_TO_1, RELU_N1_TO_1}, clamp),
      lowering_rule({HARD_SWISH}, hard_swish),
      lowering_rule({PRELU}, prelu),
      lowering_rule({GELU}, gelu),
      lowering_rule({POW}, power),
      lowering_rule({REDUCE_MIN}, reduce_min),
      lowering_rule({REDUCE_ANY, REDUCE_ALL}, reduce_truths),
      lowering_rule({SELECT}, select),
      lowering_rule({SELECT_V2}, select_integers),
      lowering_rule({GATHER, GATHER_ND, SELECT_V2, TRANSPOSE}, move_truths),
  };
}

}  // namespace circleopt
