// Identities of sums, products and roots.
#include <algorithm>
#include <cmath>

#include "passes/fusion/absorption.h"
#include "passes/fusion/precision.h"
#include "passes/priority.h"

namespace circleopt::algebra {
namespace {

// An operator like the root, with its activation.
Tensor* instead_of_root(const Match& match, Rewriter& rewriter, OpCode code, const std::vector<Tensor*>& inputs) {
  return rewriter.op(code, inputs, {{"fused_activation_function", clamp_of(match.root())}});
}

// The driver declines if the constant broadcasts x to another shape.
Outcome bypass(const Match& match, Rewriter&) {
  Tensor* x = match["x"];
  return x->is_variable ? decline(quote(x->name), " is a variable, which may change meanwhile") : Outcome(x);
}

std::function<std::vector<Rule>()> removing(const std::vector<OpCode>& codes, int neutral) {
  const auto is_neutral = [=](const Tensor& tensor) {
    if (tensor.type == TensorType::FLOAT32) return uniform_float(&tensor) == static_cast<float>(neutral);
    const auto values = constant_ints(&tensor);
    return values && std::all_of(values->begin(), values->end(), [=](int64_t value) { return value == neutral; });
  };
  return [=] { return std::vector<Rule>{{op_among(codes, {any("x"), any().where(is_neutral)}), bypass}}; };
}

Pattern product_and_quotient() {
  const Pattern x = any("x"), over = constant("over"), under = constant("under");
  return (x * over / under | x / under * over | over / (x * under).as("denominator")).with_activation();
}

Outcome merge_constants(const Match& match, Rewriter& rewriter) {
  const Tensor &over = *match["over"], &under = *match["under"];
  const std::span<const float> a = floats_of(over), b = floats_of(under);
  const Shape shape = broadcast(over.shape, under.shape);
  const size_t count = element_count(shape);
  if ((a.size() != 1 && a.size() != count) || (b.size() != 1 && b.size() != count))
    return decline("the constants have the different shapes ", over.shape, " and ", under.shape);
  Floats quotients(count);
  for (size_t i = 0; i < count; ++i) {
    const float top = a[i % a.size()], bottom = b[i % b.size()];
    quotients[i] = top / bottom;
    if (!std::isnormal(quotients[i]) && !(top == 0 && std::isnormal(bottom)))
      return decline(top, " / ", bottom, " is out of the range of floats");
  }
  Tensor* merged = rewriter.floats(std::move(quotients), shape);
  return match["denominator"] ? instead_of_root(match, rewriter, DIV, {merged, match["x"]})
                              : instead_of_root(match, rewriter, MUL, {match["x"], merged});
}

const Guard kMayBeZero = {"the operand of the root may be 0"};

Tensor* reciprocal_root(Rewriter& rewriter, Tensor* x) {
  if (!is_positive(*x))
    rewriter.hold_back(kMayBeZero, text(quote(x->name), " may be 0, whose RSQRT is NaN in XNNPACK"));
  return rewriter.op(RSQRT, {x});
}

Outcome make_rsqrt(const Match& match, Rewriter& rewriter) {
  return activated(rewriter, reciprocal_root(rewriter, match["x"]), clamp_of(match.root()));
}

Outcome multiply_by_rsqrt(const Match& match, Rewriter& rewriter) {
  check_float(*match["x"]);
  return instead_of_root(match, rewriter, MUL, {match["numerator"], reciprocal_root(rewriter, match["x"])});
}

Outcome add_negated(const Match& match, Rewriter& rewriter) {
  const Tensor& amount = *match["amount"];
  return instead_of_root(match, rewriter, ADD, {match["x"], rewriter.floats(negated(floats_of(amount)), amount.shape)});
}

Pattern sum_of_layers() {
  const Pattern layer = op(FULLY_CONNECTED, {any("x")});
  return (layer.as("left") + layer.as("right")).with_activation();
}

Outcome merge_layers(const Match& match, Rewriter& rewriter) {
  const Op &left = *match.op("left"), &right = *match.op("right");
  const std::span<const float> a = weights_of(left), b = weights_of(right);
  const Shape& shape = left.input(1)->shape;
  if (shape != right.input(1)->shape || left.output()->rank() != right.output()->rank())
    return decline(left.describe(), " and ", right.describe(), " differ in shape");
  std::vector<Tensor*> operands = operands_followed_by(rewriter, left, {.shift = bias_of(right)});
  operands[1] = finite_constant(rewriter, sum(a, b), shape);
  return rebuilt(rewriter, left, operands, clamp_of(match.root()));
}

const RegisterPass kNeedlessAdd({
    .name = "remove_unnecessary_add",
    .help = "Remove an ADD or a SUB of zeros.",
    .in_o1 = true,
    .priority = priority::kArithmeticIdentity,
    .guards = kArithmeticGuards,
    .new_intermediates = true,
    .rules = removing({ADD, SUB}, 0),
});

const RegisterPass kNeedlessMul({
    .name = "remove_unnecessary_mul",
    .help = "Remove a MUL by ones.",
    .priority = priority::kArithmeticIdentity,
    .new_intermediates = true,
    .rules = removing({MUL}, 1),
});

const RegisterPass kNeedlessDiv({
    .name = "remove_unnecessary_div",
    .help = "Remove a DIV by ones.",
    .priority = priority::kArithmeticIdentity,
    .new_intermediates = true,
    .rules = removing({DIV}, 1),
});

const RegisterPass kMulWithDiv({
    .name = "fuse_mul_with_div",
    .help = "Merge a MUL and a DIV with constants into one of the two.",
    .in_o1 = true,
    .guards = kRegroupingGuards,
    .new_intermediates = true,
    .rules = one_rule(product_and_quotient, merge_constants),
});

const RegisterPass kRsqrt({
    .name = "fuse_rsqrt",
    .help = "Replace 1 / sqrt(x) by RSQRT.",
    .in_o1 = true,
    .guards = {&kTargetHasKernels, &kNoStepFollows, &kMayBeZero},
    .new_intermediates = true,
    .rules = one_rule([] { return (scalar(1) / op(SQRT, {any("x")})).with_activation(); }, make_rsqrt),
});

const RegisterPass kSqrtDiv({
    .name = "transform_sqrt_div_to_rsqrt_mul",
    .help = "Replace a / sqrt(x) by a * rsqrt(x).",
    .in_o1 = true,
    .guards = {&kTargetHasKernels, &kNoStepFollows, &kMayBeZero},
    .new_intermediates = true,
    .rules = one_rule([] { return (any("numerator") / op(SQRT, {any("x")})).with_activation(); }, multiply_by_rsqrt),
});

const RegisterPass kSubAsAdd({
    .name = "replace_sub_with_add",
    .help = "Replace the SUB of a constant by the ADD of its negative.",
    .new_intermediates = true,
    .rules = one_rule([] { return (any("x") - constant("amount")).with_activation(); }, add_negated),
});

const RegisterPass kHorizontalLayers({
    .name = "fuse_horizontal_fc_layers",
    .help = "Merge the sum of two FULLY_CONNECTED operators on one input into one.",
    .in_o1 = true,
    .guards = kRegroupingGuards,
    .new_intermediates = true,
    .rules = one_rule(sum_of_layers, merge_layers),
});

}  // namespace
}  // namespace circleopt::algebra
