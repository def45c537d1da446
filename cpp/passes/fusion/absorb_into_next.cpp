// A scale or a shift of each channel goes into the layer that reads the channels, or becomes a layer itself.
#include <algorithm>
#include <cmath>

#include "passes/fusion/absorption.h"
#include "passes/fusion/precision.h"
#include "passes/priority.h"

namespace circleopt::algebra {
namespace {

ChannelMap map_of_input(const Match& match) {
  const Tensor& x = *match["x"];
  return channel_map(match, x, x.rank() - 1);
}

// W (x * s) + b = (W * s) x + b
Outcome scale_into_weights(const Match& match, Rewriter& rewriter) {
  const Op& layer = match.root();
  std::vector<Tensor*> operands = layer.inputs();
  operands[0] = match["x"];
  operands[1] = weights_preceded_by(rewriter, layer, map_of_input(match).scale);
  return rewriter.copy(layer, operands)->outputs();
}

const Guard kCancellation = {"the constant is large, or is added to an input of the model"};

// x + s is exact where it takes a mean off the data, while W x and W s are both rounded before they cancel. Computed
// data has been rounded at the size of its mean already, so there only a large mean does harm.
void guard_against_cancellation(const Match& match, const Rewriter& rewriter, double largest_term) {
  constexpr double kLargeTerm = 16;
  if (is_unrounded_input(*match["x"]))
    rewriter.hold_back(kCancellation, "it may take a mean off the input, which is exact only before the matmul");
  if (largest_term > kLargeTerm)
    rewriter.hold_back(kCancellation,
                       text("terms as large as ", largest_term, " would cancel, and take digits with them"));
}

// W (x + s) + b = W x + (W s + b)
Outcome shift_into_bias(const Match& match, Rewriter& rewriter) {
  const Op& layer = match.root();
  const Floats shift = map_of_input(match).shift;
  const std::span<const float> weights = weights_of(layer);
  const size_t units = layer.input(1)->shape[0], depth = layer.input(1)->shape[1];
  if (depth % shift.size() != 0)
    return decline("the ", shift.size(), " channels do not line up with weights of shape ", layer.input(1)->shape);
  ChannelMap after{.shift = Floats(units)};
  double largest_term = 0;
  for (size_t unit = 0; unit < units; ++unit) {
    double total = 0;
    for (size_t first = unit * depth; first < (unit + 1) * depth; first += shift.size()) {
      for (size_t i = 0; i < shift.size(); ++i) {
        const double term = double{weights[first + i]} * shift[i];
        total += term;
        largest_term = std::max({largest_term, std::abs(term), double{std::abs(shift[i])}});
      }
    }
    after.shift[unit] = static_cast<float>(total);
  }
  guard_against_cancellation(match, rewriter, largest_term);
  std::vector<Tensor*> operands = operands_followed_by(rewriter, layer, after);
  operands[0] = match["x"];
  return rewriter.copy(layer, operands)->outputs();
}

Pattern batch_norm() { return shift_of(scale_of(any("x"))).with_activation(); }

Pattern convolution_of_rectified(const Pattern& x) {
  const Pattern normalized = shift_of(scale_of(x));
  const auto rectifies = [](const Tensor& result) { return result.producer()->activation() == Activation::RELU; };
  return op(CONV_2D, {op(RELU, {normalized}) | normalized.with_activation().where(rectifies)}).with_activation();
}

// A convolution that feeds only the normalization takes all of it, whatever the signs of gamma.
Outcome preactivation_into_previous(const Match& match, Rewriter& rewriter) {
  const Op& previous = *match.op("layer");
  const ChannelMap map = channel_map(match, *previous.output(), 3);
  std::vector<Tensor*> operands = match.root().inputs();
  operands[0] = rewriter.op(RELU, {rewriter.copy(previous, operands_followed_by(rewriter, previous, map))->output()});
  return rewriter.copy(match.root(), operands)->outputs();
}

// relu(x * gamma + beta) = gamma * relu(x + beta / gamma) for a positive gamma, which the filter then takes.
Outcome preactivation_into_next(const Match& match, Rewriter& rewriter) {
  const ChannelMap map = map_of_input(match);
  if (*std::min_element(map.scale.begin(), map.scale.end()) <= 0)
    return decline(quote(match["scale"]->name), " is not positive, so it cannot pass the RELU");
  Tensor* shift = vector_constant(rewriter, scaled(map.shift, inverted(map.scale)));
  std::vector<Tensor*> operands = match.root().inputs();
  operands[0] = rewriter.op(ADD, {match["x"], shift}, {{"fused_activation_function", Activation::RELU}});
  operands[1] = weights_preceded_by(rewriter, match.root(), map.scale);
  return rewriter.copy(match.root(), operands)->outputs();
}

std::vector<Rule> preactivation_rules() {
  const Pattern previous = layer_among({CONV_2D}).where(
      [](const Tensor& result) { return result.has_one_use() && result.producer()->activation() == Activation::NONE; });
  return {{convolution_of_rectified(previous), preactivation_into_previous},
          {convolution_of_rectified(any("x")), preactivation_into_next}};
}

Outcome as_depthwise_convolution(const Match& match, Rewriter& rewriter) {
  Tensor* x = match["x"];
  if (x->rank() != 4) return decline("the shape ", x->shape, " is not that of an image");
  const ChannelMap map = map_of_input(match);
  const int64_t channels = x->shape[3];
  if (channels <= 0 || channels > kMaxChannels) return decline("the number of channels is unknown or out of range");
  const Floats zeros(channels);
  Tensor* filter = rewriter.floats(sum(zeros, map.scale), {1, 1, 1, channels});
  return rewriter.op(DEPTHWISE_CONV_2D, {x, filter, rewriter.floats(sum(zeros, map.shift), {channels})},
                     {{"padding", Padding::VALID},
                      {"stride_w", 1},
                      {"stride_h", 1},
                      {"depth_multiplier", 1},
                      {"fused_activation_function", clamp_of(match.root())}});
}

Outcome make_gamma_positive(const Match& match, Rewriter& rewriter) {
  constexpr float kMinGamma = 1e-10f;
  Tensor* x = match["x"];
  if (x->rank() != 4) return skip();
  Floats gamma = per_channel(*match["gamma"], *x, 3);
  // One factor for all channels, as in 1 - x, is no batch normalization.
  const size_t channels = x->shape[3];
  if (gamma.size() != channels || per_channel(*match["beta"], *x, 3).size() != channels) return skip();
  const auto is_negative = [](float value) { return value < 0; };
  const auto negatives = std::count_if(gamma.begin(), gamma.end(), is_negative);
  if (negatives == 0) return skip();
  std::replace_if(gamma.begin(), gamma.end(), is_negative, kMinGamma);
  Tensor* positive = rewriter.op(MUL, {x, rewriter.floats(std::move(gamma), match["gamma"]->shape)});
  return Outcome(rewriter.copy(match.root(), {positive, match["beta"]})->output())
      .saying(text(negatives, " of ", channels, " values of gamma became 1e-10"));
}

const RegisterPass kMulToWeights({
    .name = "fuse_mul_to_fullyconnected_weights",
    .help = "Move a constant factor of each channel into the weights of the FULLY_CONNECTED after it.",
    .in_o1 = true,
    .guards = kRegroupingGuards,
    .new_intermediates = true,
    .rules = one_rule([] { return op(FULLY_CONNECTED, {scale_of(any("x"))}).with_activation(); }, scale_into_weights),
});

const RegisterPass kAddToBias({
    .name = "fuse_add_to_fullyconnected_bias",
    .help = "Move a constant that is added to each channel into the bias of the FULLY_CONNECTED after it.",
    .in_o1 = true,
    .guards = {&kTargetHasKernels, &kWeightsDoNotGrow, &kNoStepFollows, &kCancellation},
    .new_intermediates = true,
    .rules = one_rule([] { return op(FULLY_CONNECTED, {shift_of(any("x"))}).with_activation(); }, shift_into_bias),
});

const RegisterPass kPreactivation({
    .name = "fuse_preactivation_batchnorm",
    .help = "Move a batch normalization that precedes a RELU and a CONV_2D into the convolutions around it.",
    .new_intermediates = true,
    .rules = preactivation_rules,
});

const RegisterPass kAsDepthwise({
    .name = "replace_cw_mul_add_with_depthwise_conv",
    .help = "Replace a MUL and an ADD of each channel of an image by a 1x1 DEPTHWISE_CONV_2D.",
    .priority = priority::kNewLayer,
    .new_intermediates = true,
    .rules = one_rule(batch_norm, as_depthwise_convolution),
});

const RegisterPass kPositiveGamma({
    .name = "make_batchnorm_gamma_positive",
    .help = "Replace each negative gamma in the batch normalization (MUL, then ADD) of an image by 1e-10.",
    .effect = Pass::Effect::kChangesValues,
    .stage = Pass::Stage::kPrepare,
    .new_intermediates = true,
    .rules = one_rule([] { return (any("x") * constant("gamma") + constant("beta")).with_activation(); },
                      make_gamma_positive),
});

}  // namespace
}  // namespace circleopt::algebra
