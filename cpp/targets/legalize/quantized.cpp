// The spellings that quantized.h shows.
#include "targets/legalize/quantized.h"

#include "ops/core/fixed_point.h"
#include "rewrite/views.h"

namespace circleopt {
namespace {

using enum BuiltinOperator;

// TFLite Micro's convolutions need a bias.
Tensor* zero_bias(Builder& builder, const Tensor& x, const Tensor& weights) {
  Quantization quantization = *weights.quantization;
  for (float& scale : quantization.scale) scale *= x.quantization->scale[0];
  const int64_t channels = weights.shape[0];
  Tensor* bias = builder.ints(std::vector<int64_t>(channels), {channels},
                              x.type == TensorType::INT16 ? TensorType::INT64 : TensorType::INT32);
  bias->quantization = std::make_shared<Quantization>(std::move(quantization));
  return bias;
}

Tensor* as_convolution(Builder& builder, const Op& op) {
  Tensor* x = op.input(0);
  const Tensor& weights = *op.input(1);
  const bool is_plain = weights.is_constant() && weights.type == TensorType::INT8 && weights.is_quantized() &&
                        weights.rank() == 2 && op.int_option("weights_format") == 0;
  if (!is_plain || !x->has_static_shape()) return nullptr;
  const int64_t channels = weights.shape[0];
  const int64_t depth = weights.shape[1];
  Tensor* pixels = builder.reshape(x, {1, 1, element_count(x->shape) / depth, depth});
  Tensor* filter = constant_like(builder, weights, {channels, 1, 1, depth}, weights.data);
  Tensor* bias = op.input(2) ? op.input(2) : zero_bias(builder, *x, weights);
  return builder.op_like(
      *op.output(), CONV_2D, {pixels, filter, bias},
      {{"stride_h", 1}, {"stride_w", 1}, {"padding", Padding::VALID}, {"fused_activation_function", op.activation()}});
}

Tensor* as_sum(Builder& builder, const Op& op) {
  Tensor* x = op.input(0);
  const int64_t zero_point = x->quantization->zero_point.empty() ? 0 : x->quantization->zero_point[0];
  Tensor* zero = constant_like(builder, *x, {1}, Bytes::copy(&zero_point, bit_width(x->type) / 8));
  const Activation activation = op.code == RELU ? Activation::RELU : Activation::RELU6;
  return builder.op_like(*op.output(), ADD, {x, zero},
                         {{"fused_activation_function", activation}, {"pot_scale_int16", false}});
}

}  // namespace

Tensor* respell_quantized(Builder& builder, const Op& op, const Target& target) {
  if (op.code != FULLY_CONNECTED && op.code != RELU && op.code != RELU6) return nullptr;
  const Tensor& x = *op.input(0);
  if (!is_quantized_type(x.type) || !x.is_quantized() || x.quantization->scale.size() != 1) return nullptr;
  Tensor* result = op.code == FULLY_CONNECTED ? as_convolution(builder, op) : as_sum(builder, op);
  if (!result || !target.runs(*result->producer())) return nullptr;
  return builder.reshape(result, op.output()->shape);
}

std::vector<Rule> quantized_rules() {
  const auto rewrite = [](const Match& match, Rewriter& rewriter) {
    const Target& target = rewriter.context.target();
    Tensor* result = target.runs(match.root()) ? nullptr : respell_quantized(rewriter, match.root(), target);
    return result ? Outcome(result) : skip();
  };
  return {{pattern::op_among({FULLY_CONNECTED, RELU, RELU6}).with_activation().with_quantized(), rewrite}};
}

}  // namespace circleopt
