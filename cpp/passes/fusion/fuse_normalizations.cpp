// Instance and RMS normalization. The patterns admit any sign, root and axis, and the rewrites work out what was
// matched.
#include <algorithm>
#include <cmath>

#include "passes/fusion/absorption.h"

namespace circleopt::algebra {
namespace {

constexpr char kInstanceNormPass[] = "fuse_instnorm";

// An epsilon outside the root is not the operator's, but up to this size the two differ only on almost constant data.
constexpr float kMaxOuterEpsilon = 1e-8f;

Pattern mean_of(Pattern values) {
  const Pattern mean = op(MEAN, {std::move(values)});
  return mean | op(RESHAPE, {mean});
}

// A root of `power` plus epsilon, or its inverse, times up to two constants.
Pattern factor_from(const Pattern& power) {
  const Pattern root = op_among({RSQRT, SQRT, POW}, {(power + constant("epsilon")) | power}).as("root") |
                       (op(SQRT, {power}).as("root") + constant("outer epsilon"));
  const Pattern weighted = op_among({MUL, DIV}, {constant("weight"), root}).as("weighted");
  return root | weighted | weighted * constant("second weight");
}

Pattern normalized(const Pattern& values, const Pattern& factor) {
  return op_among({MUL, DIV}, {values | values * constant("gamma"), factor}).as("normalized");
}

Pattern centered() { return (any("x") - mean_of(any("x"))) | (any("x") + op(NEG, {mean_of(any("x"))})); }

// TensorFlow may subtract the square of the centered values' mean, which is zero but for rounding, and clamp at zero.
Pattern variance() {
  const Pattern x = any("x"), squares = op(SQUARED_DIFFERENCE, {x, mean_of(x)}) | square_of(centered());
  const Pattern corrected = op(MEAN, {squares}) - square_of(op(MEAN, {x - op(MEAN, {x})}));
  return mean_of(squares) | corrected.with_activation().where([](const Tensor& result) {
    return result.producer()->activation() == Activation::NONE || result.producer()->activation() == Activation::RELU;
  });
}

// x * k + (beta - mean * k), which converters prefer to (x - mean) * k + beta.
Pattern distributed(const Pattern& factor) {
  const Pattern mean = mean_of(any("x")), k = any("k");
  const Pattern term = mean * k | (-mean).as("negated") * k | (-(mean * k)).as("negated");
  const Pattern offset = term | op_among({ADD, SUB}, {constant("beta"), term}).as("offset");
  return op_among({ADD, SUB}, {any("x") * factor.as("k"), offset}).as("sum");
}

bool is(const Match& match, std::string_view name, OpCode code) {
  return match.op(name) && match.op(name)->code == code;
}

// Every MEAN of the match must reduce exactly `axes`, and its result must line up with x again.
void check_means(const Match& match, const std::vector<size_t>& axes, std::string_view meaning) {
  const Tensor& x = *match["x"];
  Shape kept = x.shape;
  for (size_t axis : axes) kept[axis] = 1;
  const auto check_kept = [&](const Tensor& mean) {
    Shape shape = mean.shape;
    if (shape.size() < kept.size()) shape.insert(shape.begin(), kept.size() - shape.size(), 1);
    if (!same_shape(shape, kept))
      decline(quote(mean.name), " of shape ", mean.shape, " does not line up with ", x.shape);
  };
  for (const Op* op : match.ops()) {
    if (op->code != MEAN) continue;
    const auto given = constant_ints(op->input(1));
    require(given.has_value(), "the axes of ", op->describe(), " are not constant");
    std::vector<size_t> reduced;
    for (int64_t axis : *given) reduced.push_back(normalize_axis(axis, x.rank()));
    // Keras groups the channels along a last axis of size 1, which may be reduced or not.
    if (x.rank() == 5) std::erase(reduced, 4);
    std::sort(reduced.begin(), reduced.end());
    reduced.erase(std::unique(reduced.begin(), reduced.end()), reduced.end());
    require(reduced == axes && op->input(0)->rank() == x.rank(), op->describe(), " is not over ", meaning);
    for (const Use& use : op->output()->uses()) check_kept(use.op->code == RESHAPE ? *use.op->output() : *op->output());
  }
}

// The match must multiply by gamma / sqrt(power + epsilon). Gives gamma.
Floats gamma_of(const Match& match, size_t axis) {
  const Op& root = *match.op("root");
  float exponent = root.code == POW ? uniform_float(root.input(1)).value_or(0) : root.code == SQRT ? 0.5f : -0.5f;
  if (is(match, "weighted", DIV)) exponent = -exponent;
  Floats gamma = {1};
  const auto weigh = [&](std::string_view name) {
    if (match[name]) gamma = scaled(gamma, per_channel(*match[name], *match["x"], axis));
  };
  weigh("weight");
  weigh("second weight");
  if (is(match, "normalized", DIV)) {
    exponent = -exponent;
    gamma = inverted(gamma);
  }
  weigh("gamma");
  require(exponent == -0.5f, "it does not divide by the square root of the mean");
  return gamma;
}

constexpr Guard kOuterEpsilon = {"a tiny epsilon is added outside the square root"};

float epsilon_of(const Match& match, Rewriter& rewriter, bool may_move) {
  const Tensor* outer = match["outer epsilon"];
  const Tensor* given = outer ? outer : match["epsilon"];
  if (!given) return 0;
  const float epsilon = uniform_float(given).value_or(-1);
  require(std::isfinite(epsilon) && epsilon >= 0, "the epsilon ", quote(given->name), " is not one number from 0 up");
  if (!outer) return epsilon;
  const std::string outside = text("the epsilon ", epsilon, " is added outside the square root");
  require(may_move && epsilon <= kMaxOuterEpsilon, outside);
  rewriter.hold_back(kOuterEpsilon, outside);
  rewriter.warn(text("the epsilon ", epsilon, " moved inside the square root, which changes the result for data that ",
                     "varies by less than ", epsilon * 1e4));
  return epsilon * epsilon;
}

// `input` is x, perhaps without a last axis of size 1.
Outcome build_instance_norm(const Match& match, Rewriter& rewriter, Tensor* input) {
  const Tensor& x = *match["x"];
  check_float(x);
  const bool is_image = input->rank() == 4;
  const size_t axis = is_image ? 3 : 1;
  check_means(match, is_image ? std::vector<size_t>{1, 2} : std::vector<size_t>{2},
              is_image ? "the height and the width" : "the last axis");
  const Floats gamma = gamma_of(match, axis);
  Floats beta = match["beta"] ? per_channel(*match["beta"], x, axis) : channel_map(match, x, axis).shift;
  const bool subtracts = is(match, "sum", SUB);
  if (subtracts) beta = negated(beta);
  if (match["sum"] && (subtracts + is(match, "offset", SUB) + (match["negated"] != nullptr)) % 2 == 0)
    return decline("the mean is added, not subtracted");
  const float epsilon = epsilon_of(match, rewriter, /*may_move=*/true);
  return rewriter.op(INSTANCE_NORM, {input, vector_constant(rewriter, gamma), vector_constant(rewriter, beta)},
                     {{"epsilon", epsilon}, {"fused_activation_function", clamp_of(match.root())}});
}

Outcome make_instance_norm(const Match& match, Rewriter& rewriter) {
  Tensor* x = match["x"];
  if (x->rank() != 3 && x->rank() != 4) return decline("INSTANCE_NORM takes rank 3 or 4, not the shape ", x->shape);
  return build_instance_norm(match, rewriter, x);
}

// A group normalization with one channel in each group, between the RESHAPEs that make and undo the groups.
Outcome make_instance_norm_of_groups(const Match& match, Rewriter& rewriter) {
  const Op* grouping = match["x"]->producer();
  if (!grouping || grouping->code != RESHAPE || !grouping->is_checked || match["x"]->rank() != 5) return skip();
  Tensor* image = grouping->input(0);
  Shape grouped = image->shape;
  grouped.push_back(1);
  if (!same_shape(grouped, match["x"]->shape) || !same_shape(image->shape, match.root().output()->shape))
    return decline("the groups of shape ", match["x"]->shape, " are not single channels of an image");
  if (image->is_variable) return decline(quote(image->name), " is a variable, which may change meanwhile");
  return build_instance_norm(match, rewriter, image);
}

// A gamma and a beta that follow the normalization are absorbed once it is an operator.
std::vector<Rule> instance_norm_rules() {
  const Pattern factor = factor_from(variance()), fused = layer_among({INSTANCE_NORM});
  const Pattern plain = normalized(centered(), factor);
  std::vector<Rule> rules;
  for (const Pattern& formula : {plain, distributed(factor)}) {
    rules.push_back({formula.with_activation(), make_instance_norm});
    rules.push_back({op(RESHAPE, {formula}), make_instance_norm_of_groups});
  }
  rules.push_back({op(RESHAPE, {shift_of(plain)}), make_instance_norm_of_groups});
  rules.push_back({(scale_of(fused) | shift_of(fused)).with_activation(), absorb_into_layer});
  return rules;
}

Pattern rms_norm() { return normalized(any("x"), factor_from(mean_of(square_of(any("x"))))).with_activation(); }

Outcome make_rms_norm(const Match& match, Rewriter& rewriter) {
  Tensor* x = match["x"];
  check_float(*x);
  if (x->rank() != 3 && x->rank() != 4) return decline("RMS_NORM takes rank 3 or 4, not the shape ", x->shape);
  check_means(match, {x->rank() - 1}, "the last axis");
  Tensor* gamma = vector_constant(rewriter, gamma_of(match, x->rank() - 1));
  Tensor* result = rewriter.op(RMS_NORM, {x, gamma}, {{"epsilon", epsilon_of(match, rewriter, true)}});
  return activated(rewriter, result, clamp_of(match.root()));
}

const RegisterPass kInstanceNorm({
    .name = kInstanceNormPass,
    .help = "Replace the formula of instance normalization by INSTANCE_NORM.",
    .in_o1 = true,
    .stage = Pass::Stage::kRecognize,
    .guards = {&kTargetHasKernels, &kWeightsDoNotGrow, &kOuterEpsilon},
    .new_intermediates = true,
    .rules = instance_norm_rules,
});

const RegisterPass kRmsNorm({
    .name = "fuse_rmsnorm",
    .help = "Replace x / sqrt(mean(x * x) + epsilon) over the last axis by RMS_NORM.",
    .stage = Pass::Stage::kRecognize,
    .new_intermediates = true,
    .rules = one_rule(rms_norm, make_rms_norm),
});

}  // namespace
}  // namespace circleopt::algebra
