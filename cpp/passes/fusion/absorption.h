// Moving a scale or a shift of each channel into the weights and the bias of a layer.
#pragma once

#include "passes/fusion/algebra.h"

namespace circleopt::algebra {

// A declared shape may be of any size, and no stored constant need vouch for it.
constexpr int64_t kMaxChannels = 1 << 24;

// x times or divided by the constant "scale", and x plus or minus the constant "shift".
Pattern scale_of(Pattern x);
Pattern shift_of(Pattern x);

// An operator among `codes` whose result is captured as "layer". Its weights may be quantized if they do not change.
Pattern layer_among(std::vector<OpCode> codes);

// x * scale + shift. Each list has a value for each channel, or one for all.
struct ChannelMap {
  Floats scale = {1}, shift = {0};
};

// What the scale_of() and the shift_of() in a match do, in that order, to `x`, whose channels lie along `axis`.
ChannelMap channel_map(const Match& match, const Tensor& x, size_t axis);

// The axis of the channels in the result of a layer.
size_t channel_axis(const Op& layer);

// The weights of a convolution or a FULLY_CONNECTED, if they are floats in their plain order, and its bias or zeros.
std::span<const float> weights_of(const Op& layer);
Floats bias_of(const Op& layer);

// The operands of a layer that applies `map` to the result of `layer`. Those that need no change are not copied.
std::vector<Tensor*> operands_followed_by(Builder& builder, const Op& layer, const ChannelMap& map);

// The weights of a layer that first scales the channels of its input.
Tensor* weights_preceded_by(Builder& builder, const Op& layer, const Floats& scale);

// An operator like `layer` on other operands, and then `activation`: fused if the operator can hold it.
Tensor* rebuilt(Rewriter& rewriter, const Op& layer, const std::vector<Tensor*>& operands, Activation activation);

// The rewrite for a scale_of() or a shift_of(), or both, of a layer_among().
Outcome absorb_into_layer(const Match& match, Rewriter& rewriter);

// Several of ONE's backends have no TRANSPOSE_CONV with an activation, so one is made only with this setting.
inline const Option<bool> kFuseTransposeConvActivation(
    {"exp_disable_sep_transposeconv_actfunc", "", "false",
     "Let passes fuse an activation into a TRANSPOSE_CONV. One that is fused already always stays so."},
    parse_switch);
bool holds_activation(const Context& context, OpCode code);

}  // namespace circleopt::algebra
