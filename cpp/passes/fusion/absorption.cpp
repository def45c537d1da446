#include "passes/fusion/absorption.h"

namespace circleopt::algebra {
namespace {

bool is_normalization(const Op& layer) { return layer.code == INSTANCE_NORM || layer.code == RMS_NORM; }
size_t bias_index(const Op& layer) { return layer.code == TRANSPOSE_CONV ? 3 : 2; }

Tensor* weights_followed_by(Builder& builder, const Op& layer, const Floats& scale) {
  const std::span<const float> weights = weights_of(layer);
  if (is_normalization(layer)) return vector_constant(builder, scaled(weights, scale));
  const Shape& shape = layer.input(1)->shape;
  const size_t run = layer.code == DEPTHWISE_CONV_2D ? 1 : element_count(shape, 1);
  return finite_constant(builder, scaled(weights, scale, run), shape);
}

}  // namespace

Pattern scale_of(Pattern x) { return op_among({MUL, DIV}, {std::move(x), constant("scale")}).as("scaled"); }
Pattern shift_of(Pattern x) { return op_among({ADD, SUB}, {std::move(x), constant("shift")}).as("shifted"); }
Pattern layer_among(std::vector<OpCode> codes) { return op_among(std::move(codes)).as("layer").with_quantized(); }

ChannelMap channel_map(const Match& match, const Tensor& x, size_t axis) {
  ChannelMap map;
  if (const Op* scaling = match.op("scaled")) {
    map.scale = per_channel(*match["scale"], x, axis);
    if (scaling->code == DIV) map.scale = inverted(map.scale);
  }
  if (const Op* shifting = match.op("shifted")) {
    map.shift = per_channel(*match["shift"], x, axis);
    if (shifting->code == SUB) map.shift = negated(map.shift);
  }
  return map;
}

size_t channel_axis(const Op& layer) {
  const size_t rank = layer.output()->rank();
  return layer.code == INSTANCE_NORM && rank == 3 ? 1 : rank - 1;
}

std::span<const float> weights_of(const Op& layer) {
  if (layer.code == FULLY_CONNECTED && layer.int_option("weights_format") != 0)
    decline("the weights of ", layer.describe(), " are shuffled");
  return floats_of(*layer.input(1));
}

Floats bias_of(const Op& layer) {
  if (const Tensor* bias = layer.input(bias_index(layer))) {
    const std::span<const float> values = floats_of(*bias);
    return {values.begin(), values.end()};
  }
  const int64_t channels = layer.output()->shape.back();
  require(channels > 0 && channels <= kMaxChannels, "the number of channels is unknown or out of range");
  return Floats(channels);
}

std::vector<Tensor*> operands_followed_by(Builder& builder, const Op& layer, const ChannelMap& map) {
  std::vector<Tensor*> operands = layer.inputs();
  const bool scales = !all_equal(map.scale, 1), shifts = !all_equal(map.shift, 0);
  if (scales) operands[1] = weights_followed_by(builder, layer, map.scale);
  const size_t place = bias_index(layer);
  if (!shifts && !(scales && layer.input(place))) return operands;
  Floats bias = bias_of(layer);
  if (!shifts && all_equal(bias, 0)) return operands;
  operands.resize(std::max(operands.size(), place + 1));
  operands[place] = vector_constant(builder, sum(scaled(bias, map.scale), map.shift));
  return operands;
}

Tensor* weights_preceded_by(Builder& builder, const Op& layer, const Floats& scale) {
  if (all_equal(scale, 1)) return layer.input(1);
  const std::span<const float> weights = weights_of(layer);
  const Shape& shape = layer.input(1)->shape;
  require(shape.back() % static_cast<int64_t>(scale.size()) == 0, "the ", scale.size(),
          " channels do not line up with weights of shape ", shape);
  return finite_constant(builder, scaled(weights, scale), shape);
}

bool holds_activation(const Context& context, OpCode code) {
  return code != RMS_NORM && (code != TRANSPOSE_CONV || context.options[kFuseTransposeConvActivation]);
}

Tensor* rebuilt(Rewriter& rewriter, const Op& layer, const std::vector<Tensor*>& operands, Activation activation) {
  if (activation == Activation::NONE || !holds_activation(rewriter.context, layer.code))
    return activated(rewriter, rewriter.copy(layer, operands)->output(), activation);
  return rewriter.copy(layer, operands, {{"fused_activation_function", activation}})->output();
}

Outcome absorb_into_layer(const Match& match, Rewriter& rewriter) {
  const Op& layer = *match.op("layer");
  check_float(*layer.output());
  const ChannelMap map = channel_map(match, *layer.output(), channel_axis(layer));
  return rebuilt(rewriter, layer, operands_followed_by(rewriter, layer, map), clamp_of(match.root()));
}

}  // namespace circleopt::algebra
