// Matmuls and convolutions in forms that a kernel gets wrong, as plainer ones that give the same sums.
#include <algorithm>
#include <numeric>

#include "ops/nn/window.h"
#include "targets/legalize/rules.h"

namespace circleopt {
namespace {

using enum BuiltinOperator;

constexpr int64_t kMaxGroups = 64;

Tensor* transposed_matrices(Builder& b, Tensor* x) {
  std::vector<int64_t> order(x->rank());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[x->rank() - 1], order[x->rank() - 2]);
  return folded(b, b.transpose(x, order));
}

// With no adjoint, no broadcast, and one axis for the batch.
Outcome matmul(const Op& op, Rewriter& b) {
  const Shape& result = static_shape(op.output());
  const Shape batch(result.begin(), result.end() - 2);
  Tensor* left = op.int_option("adjoint_lhs") ? transposed_matrices(b, op.input(0)) : op.input(0);
  Tensor* right = op.int_option("adjoint_rhs") ? transposed_matrices(b, op.input(1)) : op.input(1);
  const int64_t depth = static_shape(left).back();
  if (depth == 0 || element_count(result) == 0) return skip();
  const auto stacked = [&](Tensor* x) {
    Shape shape = batch;
    shape.insert(shape.end(), x->shape.end() - 2, x->shape.end());
    return reshaped(b, broadcast_to(b, x, shape), {element_count(batch), shape[batch.size()], shape.back()});
  };
  // One matrix on the right is not copied: the left's batch becomes more rows.
  if (element_count(static_shape(right)) == depth * result.back()) {
    left = reshaped(b, left, {1, element_count(left->shape) / depth, depth});
    right = reshaped(b, right, {1, depth, result.back()});
  } else {
    left = stacked(left);
    right = stacked(right);
  }
  Tensor* product = b.copy(op, {left, right}, {{"adjoint_lhs", false}, {"adjoint_rhs", false}})->output();
  return runs(b, product) ? Outcome(b.reshape(product, result)) : skip();
}

// Some output channels of a constant whose channels lie along axis 0, with their scales.
Tensor* channels_of(Builder& b, Tensor* x, int64_t first, int64_t count) {
  if (!x || !x->is_quantized() || !x->is_constant()) return x ? rows(b, x, first, count) : nullptr;
  require(bit_width(x->type) >= 8, "its weights are packed");
  auto quantization = std::make_shared<Quantization>(*x->quantization);
  const auto cut = [&](auto& values) {
    if (values.size() > 1) values = {values.begin() + first, values.begin() + first + count};
  };
  cut(quantization->scale);
  cut(quantization->zero_point);
  quantization->min = quantization->max = {};
  const int64_t channel_bytes = std::ssize(x->data) / x->shape[0];
  Shape shape = x->shape;
  shape[0] = count;
  return constant_like(b, {.type = x->type, .quantization = quantization}, shape,
                       x->data.slice(first * channel_bytes, count * channel_bytes));
}

Outcome convolution_for_each_group(const Op& op, Rewriter& b) {
  const int64_t depth = static_shape(op.input(1))[3];
  const int64_t groups = static_shape(op.input(0))[3] / depth;
  if (groups == 1) return skip();
  require(groups <= kMaxGroups, "it has more than ", kMaxGroups, " groups");
  const int64_t channels = op.input(1)->shape[0] / groups;
  std::vector<Tensor*> parts;
  for (int64_t group = 0; group < groups; ++group)
    parts.push_back(b.copy(op, {b.slice(op.input(0), 3, group * depth, depth),
                                channels_of(b, op.input(1), group * channels, channels),
                                channels_of(b, op.input(2), group * channels, channels)})
                        ->output());
  return b.concat(parts, 3);
}

// A quantized constant with its one scale repeated for each channel along `axis`.
Tensor* with_channel_scales(Builder& b, Tensor* x, int32_t axis) {
  if (!x || !x->is_constant() || !x->is_quantized() || x->quantization->scale.size() != 1) return x;
  auto quantization = std::make_shared<Quantization>();
  quantization->scale.assign(x->shape[axis], x->quantization->scale[0]);
  quantization->zero_point.assign(x->shape[axis],
                                  x->quantization->zero_point.empty() ? 0 : x->quantization->zero_point[0]);
  quantization->quantized_dimension = axis;
  return constant_like(b, {.type = x->type, .quantization = quantization}, x->shape, x->data);
}

// The same convolution, spelled otherwise: with a scale for each channel, and with the other axis's dilation on an
// axis of one tap, where it has no effect.
Outcome canonicalize_convolution(const Op& op, Rewriter& b) {
  const Shape& filter = static_shape(op.input(1));
  const int64_t down = op.int_option(filter[1] > 1 ? "dilation_h_factor" : "dilation_w_factor");
  const int64_t across = filter[2] > 1 ? op.int_option("dilation_w_factor") : down;
  const std::vector<Tensor*> operands = {op.input(0), with_channel_scales(b, op.input(1), op.code == CONV_2D ? 0 : 3),
                                         with_channel_scales(b, op.input(2), 0)};
  Tensor* result = b.copy(op, operands, {{"dilation_h_factor", down}, {"dilation_w_factor", across}})->output();
  return runs(b, result) ? Outcome(result) : skip();
}

Outcome as_matrix_product(const Op& op, Rewriter& b) {
  if (!op.int_option("keep_num_dims")) return skip();
  Tensor* result = b.copy(op, op.inputs(), {{"keep_num_dims", false}})->output();
  return runs(b, result) ? Outcome(b.reshape(result, static_shape(op.output()))) : skip();
}

// For a quantized layer whose channels lie along axis 0 of its weights.
Tensor* zero_bias(Builder& b, const Tensor& x, const Tensor& weights) {
  require(weights.is_quantized() && !weights.quantization->scale.empty(), "its weights have no scale");
  auto quantization = std::make_shared<Quantization>(Quantization{.scale = weights.quantization->scale});
  for (float& scale : quantization->scale) scale *= x.quantization->scale.at(0);
  quantization->zero_point.resize(quantization->scale.size());
  const int64_t channels = weights.shape[0];
  Tensor* bias = b.ints(std::vector<int64_t>(channels), {channels},
                        x.type == TensorType::INT16 ? TensorType::INT64 : TensorType::INT32);
  bias->quantization = quantization;
  return bias;
}

// Kernels that take one scale for a matrix take one for each channel of a 1x1 convolution.
Outcome as_pointwise_convolution(const Op& op, Rewriter& b) {
  const Tensor& weights = *op.input(1);
  if (!op.input(0)->is_quantized() || !weights.is_constant() || op.int_option("weights_format")) return skip();
  const int64_t units = weights.shape[0];
  const int64_t depth = weights.shape[1];
  Tensor* image = b.reshape(op.input(0), {1, 1, element_count(static_shape(op.input(0))) / depth, depth});
  Tensor* filter = constant_like(b, weights, {units, 1, 1, depth}, weights.data);
  Tensor* bias = op.input(2) ? op.input(2) : zero_bias(b, *image, weights);  // LiteRT needs one
  Tensor* result = b.op_like(
      *op.output(), CONV_2D, {image, filter, bias},
      {{"padding", Padding::VALID}, {"stride_h", 1}, {"stride_w", 1}, {"fused_activation_function", op.activation()}});
  return runs(b, result) ? Outcome(b.reshape(result, static_shape(op.output()))) : skip();
}

// With a bias, and with its activation as an operator of its own.
Outcome plain_transpose_convolution(const Op& op, Rewriter& b) {
  if (!op.input(2)->is_quantized() || (op.input(3) && op.activation() == Activation::NONE)) return skip();
  std::vector<Tensor*> operands = op.inputs();
  operands.resize(4);
  if (!operands[3]) operands[3] = zero_bias(b, *op.input(2), *op.input(1));
  Tensor* result = b.copy(op, operands, {{"fused_activation_function", Activation::NONE}})->output();
  return op.activation() == Activation::NONE ? result : clamped_by_sum(b, result, *result, op.activation());
}

// SAME padding crops the result that VALID gives.
Outcome uncropped_transpose_convolution(const Op& op, Rewriter& b) {
  if (padding_of(op) == Padding::VALID) return skip();
  const Shape& wanted = static_shape(op.output());
  Shape whole = wanted;
  int64_t crops[3] = {};
  for (size_t axis : {1, 2}) {
    const int64_t stride = op.int_option(axis == 1 ? "stride_h" : "stride_w");
    const int64_t taps = static_shape(op.input(1))[axis];
    crops[axis] = Window(Padding::SAME, wanted[axis], taps, stride).padding;
    whole[axis] = std::max((static_shape(op.input(2))[axis] - 1) * stride + taps, crops[axis] + wanted[axis]);
  }
  std::vector<Tensor*> operands = op.inputs();
  operands[0] = b.ints(whole);
  Tensor* result = b.copy(op, operands, {{"padding", Padding::VALID}})->output();
  if (!runs(b, result)) return skip();
  return b.slice(b.slice(result, 1, crops[1], wanted[1]), 2, crops[2], wanted[2]);
}

}  // namespace

std::vector<Rule> layer_rules() {
  return {
      lowering_rule({BATCH_MATMUL}, matmul),
      lowering_rule({CONV_2D, DEPTHWISE_CONV_2D}, canonicalize_convolution),
      lowering_rule({CONV_2D}, convolution_for_each_group),
      lowering_rule({FULLY_CONNECTED}, as_matrix_product),
      lowering_rule({FULLY_CONNECTED}, as_pointwise_convolution),
      lowering_rule({TRANSPOSE_CONV}, plain_transpose_convolution),
      lowering_rule({TRANSPOSE_CONV}, uncropped_transpose_convolution),
  };
}

}  // namespace circleopt
