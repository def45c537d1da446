// Arithmetic that a target lacks, in terms of arithmetic that it has.
#include <cmath>
#include <numeric>
#include <utility>

#include "passes/fusion/algebra.h"
#include "targets/kernel_list.h"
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

// onert-micro's own kernel has no epsilon, and gives NaN for a row of zeros.
Outcome l2_normalization(const Op& op, Rewriter& b) {
  Tensor* x = op.input(0);
  if (x->type != TensorType::FLOAT32 || op.activation() != Activation::NONE) return skip();
  Tensor* squares = b.op(SQUARE, {x});
  Tensor* total = b.op(SUM, {squares, b.ints({std::ssize(x->shape) - 1})}, {{"keep_dims", true}});
  Tensor* length = b.op(SQRT, {total});
  return b.op(DIV, {x, b.op(MAXIMUM, {length, b.scalar(1e-6f)})});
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

// erfc(|x| / sqrt(2)) / 2, within 1e-7, by formula 7.1.26 of Abramowitz and Stegun.
Tensor* normal_tail(Builder& b, Tensor* x) {
  constexpr float kSlope = 0.3275911f * 0.70710678f;
  constexpr float kCoefficients[] = {1.061405429f, -1.453152027f, 1.421413741f, -0.284496736f, 0.254829592f};
  Tensor* stretched = b.op(MUL, {b.op(ABS, {x}), b.scalar(kSlope)});
  Tensor* t = b.op(DIV, {b.scalar(1), b.op(ADD, {stretched, b.scalar(1)})});
  Tensor* polynomial = nullptr;
  for (float coefficient : kCoefficients) {
    Tensor* half = b.scalar(coefficient / 2);
    polynomial = b.op(MUL, {t, polynomial ? b.op(ADD, {polynomial, half}) : half});
  }
  return b.op(MUL, {polynomial, b.op(EXP, {b.op(MUL, {b.op(SQUARE, {x}), b.scalar(-0.5f)})})});
}

// The exact form is relu(x) - |x| * tail(x). The approximate one, x * (1 + tanh(u)) / 2, is x * sigmoid(2u), with
// u = sqrt(2 / pi) * (x + 0.044715 x^3).
Outcome gelu(const Op& op, Rewriter& b) {
  constexpr float kTwiceRoot = 1.5957691216f;
  require_floats(op);
  Tensor* x = op.input(0);
  if (!op.int_option("approximate"))
    return b.op(SUB, {b.op(RELU, {x}), b.op(MUL, {b.op(ABS, {x}), normal_tail(b, x)})});
  Tensor* factor = b.op(ADD, {b.op(MUL, {b.op(SQUARE, {x}), b.scalar(0.044715f * kTwiceRoot)}), b.scalar(kTwiceRoot)});
  return b.op(MUL, {x, b.op(LOGISTIC, {b.op(MUL, {x, factor})})});
}

Tensor* whole_power(Builder& b, Tensor* x, int exponent) {
  if (exponent == 1) return x;
  if (exponent % 2) return b.op(MUL, {whole_power(b, x, exponent - 1), x});
  return b.op(SQUARE, {whole_power(b, x, exponent / 2)});
}

Outcome power(const Op& op, Rewriter& b) {
  constexpr float kMaxWholeExponent = 64;
  Tensor* x = op.input(0);
  if (const std::optional<int64_t> exponent = constant_int(op.input(1)); exponent > 0 && exponent <= kMaxWholeExponent)
    return whole_power(b, x, static_cast<int>(*exponent));
  require_floats(op);
  const std::optional<float> exponent = uniform_float(op.input(1));
  require(exponent && *exponent != 0 && std::abs(*exponent) <= kMaxWholeExponent,
          "its exponent is not one constant within ", kMaxWholeExponent, ", other than 0");
  if (exponent == 0.5f) return b.op(SQRT, {x});
  if (exponent == -0.5f) return b.op(DIV, {b.scalar(1), b.op(SQRT, {x})});
  // A negative base gives NaN in both.
  if (*exponent != std::round(*exponent)) return b.op(EXP, {b.op(MUL, {b.op(LOG, {x}), op.input(1)})});
  Tensor* product = whole_power(b, x, static_cast<int>(std::abs(*exponent)));
  return *exponent > 0 ? product : b.op(DIV, {b.scalar(1), product});
}

Outcome sign(const Op& op, Rewriter& b) {
  Tensor* x = op.input(0);
  Tensor* zero = scalar_like(b, x, 0);
  return b.op(SUB, {cast(b, b.op(GREATER, {x, zero}), x->type), cast(b, b.op(LESS, {x, zero}), x->type)});
}

// What the runtimes have for floats alone.
Outcome integer_function(const Op& op, Rewriter& b) {
  Tensor *x = op.input(0), *y = op.input(1);
  if (x->type != TensorType::INT32 || x->is_quantized()) return skip();
  switch (op.code) {
    case NEG:
      return b.op(SUB, {b.int_scalar(0), x});
    case ABS:
      return b.op(MAXIMUM, {x, b.op(NEG, {x})});
    case SQUARE:
      return b.op(MUL, {x, x});
    case SQUARED_DIFFERENCE:
      return b.op(SQUARE, {b.op(SUB, {x, y})});
    case MAXIMUM:
    case MINIMUM:
      return b.op(SELECT_V2, {b.op(op.code == MAXIMUM ? GREATER : LESS, {x, y}), x, y});
    case FLOOR_MOD:
      return b.op(SUB, {x, b.op(MUL, {b.op(FLOOR_DIV, {x, y}), y})});
    default: {  // FLOOR_DIV. DIV rounds towards 0, which is 1 too high if the remainder's sign is not the divisor's
      Tensor* quotient = b.op(DIV, {x, y});
      Tensor* remainder = b.op(SUB, {x, b.op(MUL, {quotient, y})});
      Tensor* is_high = b.op(LESS, {b.op(MUL, {remainder, folded(b, b.op(SIGN, {y}))}), b.int_scalar(0)});
      return b.op(SUB, {quotient, cast(b, is_high, TensorType::INT32)});
    }
  }
}

// Sums of 1, 2, 4 and more neighbours, each from two shifted copies of the last.
Outcome cumulative_sum(const Op& op, Rewriter& b) {
  if (op.output()->is_quantized()) return skip();
  const size_t axis = normalize_axis(constant_operand(op, 1).at(0), op.input(0)->rank());
  Tensor* x = around_axes(b, op.input(0), axis, axis + 1);
  const int64_t length = x->shape[1];
  const bool reverse = op.int_option("reverse");
  const auto shifted = [&](Tensor* y, int64_t steps) {
    Tensor* paddings = b.ints({0, 0, reverse ? 0 : steps, reverse ? steps : 0, 0, 0}, {3, 2});
    return b.slice(b.op(PAD, {y, paddings}), 1, reverse ? steps : 0, length);
  };
  if (op.int_option("exclusive")) x = shifted(x, 1);
  for (int64_t steps = 1; steps < length; steps *= 2) x = b.op(ADD, {x, shifted(x, steps)});
  return b.reshape(x, op.output()->shape);
}

Outcome one_hot(const Op& op, Rewriter& b) {
  if (op.input(0)->type != TensorType::INT32 || !one_quantization(op).empty()) return skip();
  Shape shape = static_shape(op.output());
  const size_t axis = normalize_axis(op.int_option("axis"), shape.size());
  std::vector<int64_t> classes(shape[axis]);
  std::iota(classes.begin(), classes.end(), 0);
  Shape along_axis(shape.size() - axis, 1);
  along_axis[0] = std::exchange(shape[axis], 1);
  Tensor* is_hot = b.op(EQUAL, {b.reshape(op.input(0), shape), b.ints(classes, along_axis)});
  return b.op_like(*op.output(), SELECT_V2, {is_hot, op.input(2), op.input(3)});
}

// The activation becomes an operator of its own.
Outcome unfuse_activation(const Op& op, Rewriter& b) {
  const Activation activation = op.activation();
  if (activation == Activation::NONE || op.output()->is_quantized()) return skip();
  require(activation != Activation::TANH && activation != Activation::SIGN_BIT, "runtimes disagree on a fused ",
          activation);
  Tensor* x = b.copy(op, op.inputs(), {{"fused_activation_function", Activation::NONE}})->output();
  if (!runs(b, x) && op.code != CONCATENATION && x->type == TensorType::FLOAT32) return skip();
  if (x->type == TensorType::FLOAT32) return algebra::activated(b, x, activation);
  x = b.op(MAXIMUM, {x, scalar_like(b, x, activation == Activation::RELU_N1_TO_1 ? -1 : 0)});
  if (activation == Activation::RELU) return x;
  return b.op(MINIMUM, {x, scalar_like(b, x, activation == Activation::RELU6 ? 6 : 1)});
}

Outcome reduce_min(const Op& op, Rewriter& b) {
  if (op.input(0)->type != TensorType::FLOAT32 || b.context.target().has_kernel(REDUCE_MIN)) return skip();
  const bool keep = op.int_option("keep_dims");
  return b.op(NEG, {b.op(REDUCE_MAX, {b.op(NEG, {op.input(0)}), op.input(1)}, {{"keep_dims", keep}})});
}

// The maximum or the minimum of the BOOL values, as numbers.
Outcome reduce_bools(const Op& op, Rewriter& b) {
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

}  // namespace

std::vector<Rule> arithmetic_rules() {
  return {
      lowering_rule({INSTANCE_NORM}, instance_norm),
      lowering_rule({RMS_NORM}, rms_norm),
      lowering_rule({ROPE}, rope),
      lowering_rule({L2_NORMALIZATION}, l2_normalization),
      lowering_rule({RELU_0_TO_1, RELU_N1_TO_1}, clamp),
      lowering_rule({HARD_SWISH}, hard_swish),
      lowering_rule({PRELU}, prelu),
      lowering_rule({GELU}, gelu),
      lowering_rule({POW}, power),
      lowering_rule({REDUCE_MIN}, reduce_min),
      lowering_rule({REDUCE_ANY, REDUCE_ALL}, reduce_bools),
      lowering_rule({SELECT}, select),
      lowering_rule({SELECT_V2}, select_integers),
      lowering_rule({SIGN}, sign),
      lowering_rule({NEG, ABS, SQUARE, SQUARED_DIFFERENCE, MAXIMUM, MINIMUM, FLOOR_DIV, FLOOR_MOD}, integer_function),
      lowering_rule({CUMSUM}, cumulative_sum),
      lowering_rule({ONE_HOT}, one_hot),
      lowering_rule({ADD, SUB, MUL, DIV, CONCATENATION, L2_NORMALIZATION}, unfuse_activation),
  };
}

}  // namespace circleopt
