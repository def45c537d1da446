// Activation functions that are spelled out, or that the operator before them can hold.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "passes/fusion/absorption.h"

namespace circleopt::algebra {
namespace {

constexpr float kSqrt2 = std::numbers::sqrt2_v<float>;

// TANH is left alone, and so are CONCATENATION and L2_NORMALIZATION: the schema allows them, but LiteRT does not.
Pattern clamped_operator() {
  const Pattern holder = op_among({ADD, SUB, MUL, DIV, CONV_2D, DEPTHWISE_CONV_2D, TRANSPOSE_CONV, FULLY_CONNECTED,
                                   AVERAGE_POOL_2D, MAX_POOL_2D, L2_POOL_2D, INSTANCE_NORM});
  return op_among({RELU, RELU6, RELU_N1_TO_1}, {holder.as("holder").with_activation().with_quantized()})
      .with_quantized();
}

Outcome fuse_clamp(const Match& match, Rewriter& rewriter) {
  const Op &clamp = match.root(), &holder = *match.op("holder");
  if (!holds_activation(rewriter.context, holder.code))
    return decline("a TRANSPOSE_CONV takes an activation only with --", kFuseTransposeConvActivation.name);
  if (!holder.output()->is_quantized()) check_float(*holder.output());
  if (holder.output()->type != TensorType::FLOAT32 && !same_quantization(*holder.output(), *clamp.output()))
    return decline(clamp.describe(), " also changes the quantization");
  Activation activation = clamp.code == RELU    ? Activation::RELU
                          : clamp.code == RELU6 ? Activation::RELU6
                                                : Activation::RELU_N1_TO_1;
  if (const Activation held = clamp_of(holder); held != Activation::NONE && held != activation) {
    if (held == Activation::RELU_N1_TO_1 || activation == Activation::RELU_N1_TO_1)
      return decline(holder.describe(), " has the fused activation ", held);
    activation = Activation::RELU6;
  }
  return rebuilt(rewriter, holder, holder.inputs(), activation);
}

Pattern at_least_0(Pattern x) { return op(MAXIMUM, {std::move(x), scalar(0)}); }
Pattern at_most_6(Pattern x) { return op(MINIMUM, {std::move(x), scalar(6)}); }
Pattern relu(Pattern x) { return op(RELU, {std::move(x)}); }
Outcome make_relu6(const Match& match, Rewriter& rewriter) { return rewriter.op(RELU6, {match["x"]}); }

// relu(x) + alpha * min(x, 0), where the minimum may be (x - |x|) / 2 or -relu(-x).
Pattern prelu() {
  const Pattern x = any("x"), alpha = constant("alpha"), extra = constant("extra");
  const Pattern below =
      op(MINIMUM, {x, scalar(0)}) | (x - op(ABS, {x})).as("doubled") | (relu(-x) | at_least_0(-x)).as("mirrored");
  const Pattern sloped = below * alpha | below * alpha * extra | (below * alpha / extra).as("divided") |
                         (below / extra).as("divided") * alpha;
  return op_among({ADD, SUB}, {relu(x) | at_least_0(x), sloped}).with_activation();
}

Outcome make_prelu(const Match& match, Rewriter& rewriter) {
  Tensor *x = match["x"], *alpha = match["alpha"], *extra = match["extra"];
  if (extra && !match["divided"] && !uniform_float(extra)) std::swap(alpha, extra);
  if (x->rank() > 4) return decline("PRELU takes a rank up to 4, not the shape ", x->shape);
  if (!keeps_shape(*x, *alpha)) return decline(quote(alpha->name), " may broadcast ", x->shape, " to another shape");
  float factor = match["doubled"] ? 2 : match["mirrored"] ? -1 : 1;
  if (match.root().code == SUB) factor = -factor;
  if (extra) {
    const std::optional<float> value = uniform_float(extra);
    if (!value) return decline("the slope is made of two constants that both vary");
    factor = match["divided"] ? factor / *value : factor * *value;
  }
  Floats slopes = scaled(floats_of(*alpha), Floats{factor});
  if (factor != 1 || !std::all_of(slopes.begin(), slopes.end(), [](float slope) { return std::isfinite(slope); }))
    alpha = finite_constant(rewriter, std::move(slopes), alpha->shape);
  return activated(rewriter, rewriter.op(PRELU, {x, alpha}), clamp_of(match.root()));
}

// x * (1 + s) / 2, where s is erf(x / sqrt(2)) or tanh(sqrt(2 / pi) * (x + 0.044715 * x^3)).
Pattern gelu() {
  const Pattern x = any("x"), one = about(1), half = about(0.5f), two = about(2);
  const Pattern cubic = about(0.044715f), slope = about(std::sqrt(2 / std::numbers::pi_v<float>));
  const Pattern cube = op(POW, {x, scalar(3)}) | square_of(x) * x;
  const Pattern cubic_square = square_of(x) * cubic | x * cubic * x;
  const Pattern polynomial = (x + (cube * cubic | cubic_square * x | x * cubic * square_of(x))) * slope |
                             product(x, slope, cubic_square + one);
  const Pattern s = custom("Erf", {times(x, 1 / kSqrt2)}) | op(TANH, {polynomial}).as("tanh");
  const Pattern gate = s + one;
  return (product(x, gate, half) | x * gate / two | x / two * gate | x * (gate / two | (s * half + half)))
      .with_activation();
}

Outcome make_gelu(const Match& match, Rewriter& rewriter) {
  Tensor* result = rewriter.op(GELU, {match["x"]}, {{"approximate", match["tanh"] != nullptr}});
  return activated(rewriter, result, clamp_of(match.root()));
}

// What a converter leaves of a GELU between two layers when it moves the constants into their weights.
Pattern gelu_between_layers() {
  const Pattern layer = op(FULLY_CONNECTED, {any("x")});
  return op(FULLY_CONNECTED, {layer.as("linear") * (custom("Erf", {layer.as("gate")}) + about(1))}).with_activation();
}

bool is_multiple(std::span<const float> values, std::span<const float> base, double ratio) {
  return std::equal(values.begin(), values.end(), base.begin(), base.end(), [=](double value, double other) {
    return std::fabs(value - ratio * other) <= 1e-5 * std::fabs(value);
  });
}

// If linear = r * gate, then linear * (1 + erf(gate)) = sqrt(2) * r * gelu(sqrt(2) * gate).
Outcome make_gelu_between_layers(const Match& match, Rewriter& rewriter) {
  const Op &linear = *match.op("linear"), &gate = *match.op("gate");
  const std::span<const float> linear_weights = weights_of(linear), gate_weights = weights_of(gate);
  if (linear.input(1)->shape != gate.input(1)->shape || linear.output()->rank() != gate.output()->rank())
    return decline(linear.describe(), " and ", gate.describe(), " differ in shape");
  const auto smaller = [](float a, float b) { return std::fabs(a) < std::fabs(b); };
  const size_t largest = std::max_element(gate_weights.begin(), gate_weights.end(), smaller) - gate_weights.begin();
  const float ratio = linear_weights[largest] / gate_weights[largest];
  if (!is_multiple(linear_weights, gate_weights, ratio) || !is_multiple(bias_of(linear), bias_of(gate), ratio))
    return decline(linear.describe(), " is not a multiple of ", gate.describe());
  if (!keeps_shape(*gate.output(), *match.root().input(0)))
    return decline("the constant 1 broadcasts ", gate.output()->shape, " to another shape");
  Tensor* hidden = rewriter.copy(gate, operands_followed_by(rewriter, gate, {.scale = {kSqrt2}}))->output();
  const float factor = std::fabs(kSqrt2 * ratio - 1) < 1e-6f ? 1 : kSqrt2 * ratio;
  std::vector<Tensor*> operands = match.root().inputs();
  operands[0] = rewriter.op(GELU, {hidden});
  operands[1] = weights_preceded_by(rewriter, match.root(), {factor});
  return rewriter.copy(match.root(), operands)->outputs();
}

const RegisterPass kActivationFunction({
    .name = "fuse_activation_function",
    .help = "Make a RELU, RELU6 or RELU_N1_TO_1 the fused activation of the operator before it.",
    .in_o1 = true,
    .guards = kArithmeticGuards,
    .new_intermediates = true,
    .rules = one_rule(clamped_operator, fuse_clamp),
});

const RegisterPass kMinMax({
    .name = "transform_min_max_to_relu6",
    .help = "Replace a MINIMUM with 6 and a MAXIMUM with 0 by RELU6.",
    .in_o1 = true,
    .stage = Pass::Stage::kRecognize,
    .guards = kArithmeticGuards,
    .new_intermediates = true,
    .rules = one_rule([] { return at_least_0(at_most_6(any("x"))) | at_most_6(at_least_0(any("x"))); }, make_relu6),
});

const RegisterPass kMinRelu({
    .name = "transform_min_relu_to_relu6",
    .help = "Replace a MINIMUM with 6 and a RELU by RELU6.",
    .in_o1 = true,
    .stage = Pass::Stage::kRecognize,
    .guards = kArithmeticGuards,
    .new_intermediates = true,
    .rules = one_rule([] { return relu(at_most_6(any("x"))) | at_most_6(relu(any("x"))); }, make_relu6),
});

const RegisterPass kPrelu({
    .name = "fuse_prelu",
    .help = "Replace relu(x) + alpha * min(x, 0), however it is spelled, by PRELU.",
    .in_o1 = true,
    .stage = Pass::Stage::kRecognize,
    .guards = kArithmeticGuards,
    .new_intermediates = true,
    .rules = one_rule(prelu, make_prelu),
});

const RegisterPass kGelu({
    .name = "fuse_gelu",
    .help = "Replace the formula of GELU, with Erf or in its approximation by TANH, by the operator.",
    .in_o1 = true,
    .stage = Pass::Stage::kRecognize,
    .guards = kArithmeticGuards,
    .new_intermediates = true,
    .rules = one_rule(gelu, make_gelu),
});

const RegisterPass kGeluBetweenLayers({
    .name = "replace_with_fc_gelu_fc",
    .help = "Restore a GELU whose constants were moved into the FULLY_CONNECTED operators around it.",
    .in_o1 = true,
    .stage = Pass::Stage::kRecognize,
    .guards = kArithmeticGuards,
    .new_intermediates = true,
    .rules = one_rule(gelu_between_layers, make_gelu_between_layers),
});

}  // namespace
}  // namespace circleopt::algebra
