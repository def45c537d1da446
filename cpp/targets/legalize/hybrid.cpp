// A hybrid layer's INT8 weights stay in flash where they can. A FULLY_CONNECTED or a convolution does what LiteRT's
// hybrid kernel does, on the 16-bit kernel: it rounds each row or image to 8 bits of its own range, so nothing needs
// calibrating and the values are those that the model gave on LiteRT.
//
//   x -> FULLY_CONNECTED(W)   =>   x -> DIV(range) -> QUANTIZE -> FULLY_CONNECTED(W) -> DEQUANTIZE -> MUL -> ADD
//
// Other layers, and unrolled steps that share one matrix, read a float copy that each call makes in the arena:
//
//   h -> FULLY_CONNECTED(U)   =>   h -> FULLY_CONNECTED(DEQUANTIZE(U) -> MUL(the scale of each row))
//
// Weights that are too large for that are stored as float, with a warning.
#include "targets/legalize/hybrid.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "recurrent/lower/optimize_for.h"
#include "rewrite/scales.h"
#include "rewrite/views.h"

namespace circleopt {
namespace {

using enum BuiltinOperator;

constexpr int64_t kIntegerProductBytes = 1500;  // the arena that the operators of one 16-bit product take for good
constexpr int64_t kSymmetricLevels = 127;       // the steps in a range, as range_of gives it
constexpr int64_t kAsymmetricLevels = 255;
constexpr int64_t kMaxWidenedBytes = 64 << 10;  // for each operator
constexpr int64_t kMaxWidenedBytesForMemory = 8 << 10;
constexpr char kRowScales[] = "INT8 weights with a scale for each row";

// What stands for the weights that were widened or rescaled. The driver goes in order, so a copy is computed before its
// later consumers.
using Substitutes = std::unordered_map<const Tensor*, Tensor*>;

bool is_integer_weights(const Tensor* tensor) {
  return tensor && tensor->is_constant() && tensor->is_quantized() &&
         (tensor->type == TensorType::INT8 || tensor->type == TensorType::INT4);
}

bool is_symmetric_int8(const Tensor& weights) {
  const Quantization& quantization = *weights.quantization;
  return weights.type == TensorType::INT8 && quantization.details == Quantization::Details::kNone &&
         quantization.zero_point == std::vector<int64_t>(quantization.zero_point.size());
}

int64_t float_bytes(const Tensor& weights) { return element_count(weights.shape) * 4; }

// The same bytes, as plain integers. TFLite Micro's DEQUANTIZE and CMSIS-NN's 16-bit kernel take one scale only.
Tensor* unscaled(Builder& builder, const Tensor& weights) {
  return constant_like(builder, with_scale(TensorType::INT8, 1), weights.shape, weights.data);
}

size_t channel_axis(const Op& op) { return op.code == DEPTHWISE_CONV_2D ? 3 : 0; }

// The largest sum of magnitudes in an output channel, which bounds the product with any values within 1.
int64_t largest_channel_sum(const Tensor& weights, size_t axis) {
  const std::span<const int8_t> values = weights.data.as<int8_t>();
  const size_t run = element_count(weights.shape, axis + 1);
  std::vector<int64_t> sums(weights.shape[axis]);
  for (size_t i = 0; i < values.size(); ++i) sums[i / run % sums.size()] += std::abs(values[i]);
  return *std::max_element(sums.begin(), sums.end());
}

bool has_plain_int8_weights(const Op& op) {
  const Tensor* weights = op.input(1);
  if (!is_integer_weights(weights) || !is_symmetric_int8(*weights) || weights->data.empty()) return false;
  if (op.code == FULLY_CONNECTED && (weights->rank() != 2 || op.int_option("weights_format") != 0)) return false;
  const Quantization& quantization = *weights->quantization;
  return quantization.scale.size() == 1 || quantization.quantized_dimension == static_cast<int>(channel_axis(op));
}

bool suits_integer_product(const Op& op, const Target& target) {
  if (op.code != FULLY_CONNECTED && op.code != CONV_2D && op.code != DEPTHWISE_CONV_2D) return false;
  if (!target.can.int16_activations || !has_plain_int8_weights(op) || !op.input(0)->has_static_shape()) return false;
  const Tensor& weights = *op.input(1);
  // Kernels may add up in 32 bits.
  if (element_count(weights.shape) / weights.shape[channel_axis(op)] > INT32_MAX / (128 * kAsymmetricLevels))
    return false;
  return weights.has_one_use() || std::ssize(weights.uses()) * kIntegerProductBytes < float_bytes(weights);
}

// As LiteRT's kernels choose.
bool rounds_asymmetrically(const Op& op) {
  if (op.code == FULLY_CONNECTED) return op.int_option("asymmetric_quantize_inputs");
  const std::vector<float>& scales = op.input(1)->quantization->scale;
  return op.code == DEPTHWISE_CONV_2D || !std::equal(scales.begin() + 1, scales.end(), scales.begin());
}

// For each index of the first axis: the largest magnitude, or else the width of a range that holds all values and zero.
Tensor* range_of(Builder& builder, Tensor* x, bool is_asymmetric) {
  std::vector<int64_t> axes(x->rank() - 1);
  std::iota(axes.begin(), axes.end(), 1);
  const auto reduced = [&](OpCode code, Tensor* values) {
    return builder.op(code, {values, builder.ints(axes)}, {{"keep_dims", true}});
  };
  Tensor* largest = reduced(REDUCE_MAX, is_asymmetric ? x : builder.op(ABS, {x}));
  largest = builder.op(MAXIMUM, {largest, builder.scalar(1e-30f)});
  if (!is_asymmetric) return largest;
  Tensor* smallest = reduced(REDUCE_MIN, x);
  return builder.op(SUB, {largest, builder.op(MINIMUM, {smallest, builder.scalar(0)})});
}

// The layer on 16-bit values within 1, without its scales, its bias and its activation.
Tensor* integer_product(Builder& builder, const Op& op, Tensor* x) {
  const Tensor& weights = *op.input(1);
  const int64_t channels = weights.shape[channel_axis(op)];
  // The lower limit keeps the kernel's multiplier below 1.
  const int64_t bound = std::max<int64_t>(largest_channel_sum(weights, channel_axis(op)), 512);
  const TensorInfo result = with_scale(TensorType::INT16, static_cast<double>(bound) / INT16_MAX);
  Tensor* integers = unscaled(builder, weights);
  if (op.code == FULLY_CONNECTED) return builder.op_like(result, FULLY_CONNECTED, {x, integers, nullptr});

  // LiteRT's convolutions need a bias.
  Tensor* zeros = constant_like(builder, with_scale(TensorType::INT64, x->quantization->scale[0]), {channels},
                                Bytes::adopt(std::vector<uint8_t>(channels * sizeof(int64_t))));
  OpInfo convolution = op;
  convolution.set_option({"fused_activation_function", Activation::NONE});
  convolution.version = 0;
  return builder.add(std::move(convolution), {x, integers, zeros}, {result})->output();
}

Outcome multiply_in_integers(const Op& op, Rewriter& rewriter) {
  const Tensor& weights = *op.input(1);
  Tensor* x = op.input(0);
  if (op.code == FULLY_CONNECTED)
    x = rewriter.reshape(x, {element_count(x->shape) / weights.shape[1], weights.shape[1]});
  const bool is_asymmetric = rounds_asymmetrically(op);
  Tensor* range = range_of(rewriter, x, is_asymmetric);
  // In 16 bits there is room for either sign, so an asymmetric range needs no zero point.
  const double step = 1.0 / (is_asymmetric ? kAsymmetricLevels : kSymmetricLevels);
  Tensor* rounded = rewriter.op_like(with_scale(TensorType::INT16, step), QUANTIZE, {rewriter.op(DIV, {x, range})});
  Tensor* y = rewriter.op(MUL, {rewriter.op_like({}, DEQUANTIZE, {integer_product(rewriter, op, rounded)}), range});

  const std::vector<float>& scales = weights.quantization->scale;
  Tensor* channel_scales = rewriter.floats(scales, {std::ssize(scales)});
  const NamedOption activation = {"fused_activation_function", op.activation()};
  if (Tensor* bias = op.input(2)) {
    y = rewriter.op(MUL, {y, channel_scales});
    y = rewriter.op(ADD, {y, reshaped(rewriter, bias, {weights.shape[channel_axis(op)]})}, {activation});
  } else {
    y = rewriter.op(MUL, {y, channel_scales}, {activation});
  }
  return Outcome(rewriter.reshape(y, op.output()->shape)).saying("a 16-bit product with the INT8 weights");
}

// Some kernels take INT8 weights only with a scale for each row. Null if that does not help.
Op* with_row_scales(const Op& op, Rewriter& rewriter) {
  if (op.code != FULLY_CONNECTED || !has_plain_int8_weights(op)) return nullptr;
  const Tensor& weights = *op.input(1);
  if (weights.quantization->scale.size() != 1) return nullptr;
  const size_t rows = weights.shape[0];
  std::vector<Tensor*> operands = op.inputs();
  operands[1] = constant_like(rewriter, weights, weights.shape, weights.data);
  operands[1]->quantization = std::make_shared<Quantization>(Quantization{
      .scale = std::vector(rows, weights.quantization->scale[0]), .zero_point = std::vector<int64_t>(rows)});
  Op* layer = rewriter.copy(op, operands);
  return rewriter.context.target().runs(*layer) ? layer : nullptr;
}

Outcome widen_weights(const Op& op, Rewriter& rewriter, Substitutes& substitutes) {
  std::vector<Tensor*> operands = op.inputs();
  require(std::ranges::any_of(operands, is_integer_weights), "its weights are not an INT8 or INT4 constant");
  const bool fits_arena = widens_in_arena(op, rewriter.context);

  int64_t stored_bytes = 0;
  for (Tensor*& operand : operands) {
    if (!is_integer_weights(operand)) continue;
    Tensor*& wide = substitutes[operand];
    if (!wide || wide->is_erased()) {
      wide = fits_arena ? widened_at_run_time(rewriter, operand) : nullptr;
      if (!wide) stored_bytes += float_bytes(*operand);
      if (!wide) wide = stored_as_float(rewriter, operand);
    }
    operand = wide;
  }
  if (stored_bytes > 0)
    rewriter.warn(text("its weights are now stored as float, in ", (stored_bytes + 999) / 1000,
                       " kB; `circleopt quantize` on the float model keeps them in 8 bits"));
  return Outcome(rewriter.copy(op, operands)->outputs())
      .saying(is_integer_weights(operands[1]) ? kRowScales : "float weights");
}

}  // namespace

Tensor* widened_at_run_time(Rewriter& rewriter, Tensor* weights) {
  const std::vector<float>& scales = weights->quantization->scale;
  const bool by_channel = scales.size() > 1 && is_symmetric_int8(*weights);
  Tensor* wide = rewriter.op_like({}, DEQUANTIZE, {by_channel ? unscaled(rewriter, *weights) : weights});
  if (!rewriter.context.target().runs(*wide->producer())) return nullptr;
  if (!by_channel) return wide;
  Shape shape(weights->rank(), 1);
  shape[normalize_axis(weights->quantization->quantized_dimension, shape.size())] = std::ssize(scales);
  return rewriter.op(MUL, {wide, rewriter.floats(scales, shape)});
}

Tensor* stored_as_float(Rewriter& rewriter, Tensor* weights) {
  const Op& dequantize = *rewriter.op_like({}, DEQUANTIZE, {weights})->producer();
  return rewriter.constant(TensorType::FLOAT32, weights->shape, evaluate_or_decline(dequantize)[0].data);
}

bool is_hybrid(const Op& op) {
  constexpr OpCode kLayers[] = {BATCH_MATMUL, CONV_2D,        DEPTHWISE_CONV_2D,           FULLY_CONNECTED,
                                SVDF,         TRANSPOSE_CONV, UNIDIRECTIONAL_SEQUENCE_LSTM};
  const Tensor* weights = op.input(op.code == UNIDIRECTIONAL_SEQUENCE_LSTM ? 2 : 1);
  return std::count(std::begin(kLayers), std::end(kLayers), op.code) && op.output() && weights &&
         op.output()->type == TensorType::FLOAT32 && weights->type != TensorType::FLOAT32;
}

bool widens_in_arena(const Op& op, const Context& context) {
  int64_t bytes = 0;
  for (const Tensor* operand : op.inputs()) bytes += is_integer_weights(operand) ? float_bytes(*operand) : 0;
  return bytes <= (context.options[kOptimizeFor] == Goal::kMemory ? kMaxWidenedBytesForMemory : kMaxWidenedBytes);
}

std::vector<Rule> hybrid_rules() {
  const auto rewrite = [substitutes = std::make_shared<Substitutes>()](const Match& match, Rewriter& rewriter) {
    const Op& op = match.root();
    const Target& target = rewriter.context.target();
    if (!is_hybrid(op) || target.runs(op)) return skip();
    // The last of the steps that share a matrix is its only consumer by then.
    if (substitutes->contains(op.input(1))) return widen_weights(op, rewriter, *substitutes);
    if (const Op* layer = with_row_scales(op, rewriter)) {
      (*substitutes)[op.input(1)] = layer->input(1);
      return Outcome(layer->outputs()).saying(kRowScales);
    }
    if (suits_integer_product(op, target)) return multiply_in_integers(op, rewriter);
    return widen_weights(op, rewriter, *substitutes);
  };
  return {{pattern::op_among({}).with_activation().with_quantized(), rewrite}};
}

}  // namespace circleopt
