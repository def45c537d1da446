// A hybrid layer's INT8 weights stay in flash where they can. A FULLY_CONNECTED does what a hybrid kernel does, in 16
// bits. Each row is scaled to its own peak, so nothing needs calibrating:
//
//   x -> FULLY_CONNECTED(W)   =>   x -> DIV(max |x|) -> QUANTIZE -> FULLY_CONNECTED(W) -> DEQUANTIZE -> MUL -> ADD
//
// Other layers, and unrolled steps that share one matrix, read a float copy that each call makes in the arena:
//
//   x -> CONV_2D(W)           =>   x -> CONV_2D(DEQUANTIZE(W) -> MUL(the scale of each channel))
//
// Weights that are too large for that are stored as float, with a warning.
#include "targets/legalize/hybrid.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "recurrent/lower/optimize_for.h"
#include "rewrite/views.h"

namespace circleopt {
namespace {

using enum BuiltinOperator;

constexpr int64_t kIntegerProductBytes = 1500;  // the arena that the operators of one 16-bit product take for good
constexpr int64_t kMaxWidenedBytes = 64 << 10;  // for each operator
constexpr int64_t kMaxWidenedBytesForMemory = 8 << 10;

// The copies that were made. The driver goes in order, so one is computed before its later consumers.
using WidenedWeights = std::unordered_map<const Tensor*, Tensor*>;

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

TensorInfo with_scale(TensorType type, double scale) {
  const Quantization quantization = {.scale = {static_cast<float>(scale)}, .zero_point = {0}};
  return {.type = type, .quantization = std::make_shared<Quantization>(quantization)};
}

// The same bytes, as plain integers. TFLite Micro's DEQUANTIZE and CMSIS-NN's 16-bit kernel take one scale only.
Tensor* unscaled(Builder& builder, const Tensor& weights) {
  return constant_like(builder, with_scale(TensorType::INT8, 1), weights.shape, weights.data);
}

// The largest sum of magnitudes in a row, which bounds the product with any vector of values within 1.
int64_t largest_row_sum(const Tensor& weights) {
  const std::span<const int8_t> values = weights.data.as<int8_t>();
  const auto add_magnitude = [](int64_t sum, int8_t value) { return sum + std::abs(value); };
  int64_t largest = 1;
  for (auto row = values.begin(); row != values.end(); row += weights.shape[1])
    largest = std::max(largest, std::accumulate(row, row + weights.shape[1], int64_t{0}, add_magnitude));
  return largest;
}

bool suits_integer_product(const Op& op, const Target& target) {
  const Tensor* weights = op.input(1);
  return op.code == FULLY_CONNECTED && target.can.int16_activations && is_integer_weights(weights) &&
         is_symmetric_int8(*weights) && weights->quantization->quantized_dimension == 0 && weights->rank() == 2 &&
         op.int_option("weights_format") == 0 && op.input(0)->has_static_shape() &&
         std::ssize(weights->uses()) * kIntegerProductBytes < float_bytes(*weights);
}

Outcome multiply_in_integers(const Op& op, Rewriter& rewriter) {
  constexpr int64_t kLargest = 32767;
  const Tensor& weights = *op.input(1);
  const int64_t depth = weights.shape[1];
  Tensor* x = rewriter.reshape(op.input(0), {element_count(op.input(0)->shape) / depth, depth});
  Tensor* peak = rewriter.op(REDUCE_MAX, {rewriter.op(ABS, {x}), rewriter.ints({1})}, {{"keep_dims", true}});
  peak = rewriter.op(MAXIMUM, {peak, rewriter.scalar(1e-30f)});

  // Kernels may add up in 32 bits, so a long row takes fewer levels.
  const int64_t bound = largest_row_sum(weights);
  const int64_t levels = std::clamp<int64_t>(INT32_MAX / bound - 1, 1, kLargest);
  Tensor* normalized = rewriter.op(DIV, {x, peak});
  Tensor* rounded =
      rewriter.op_like(with_scale(TensorType::INT16, 1.0 / static_cast<double>(levels)), QUANTIZE, {normalized});
  Tensor* product = rewriter.op_like(with_scale(TensorType::INT16, static_cast<double>(bound) / kLargest),
                                     FULLY_CONNECTED, {rounded, unscaled(rewriter, weights), nullptr});

  const std::vector<float>& scales = weights.quantization->scale;
  Tensor* y = rewriter.op(MUL, {rewriter.op_like({}, DEQUANTIZE, {product}), peak});
  const NamedOption activation = {"fused_activation_function", op.activation()};
  Tensor* row_scales = rewriter.floats(scales, {std::ssize(scales)});
  if (Tensor* bias = op.input(2)) {
    y = rewriter.op(ADD, {rewriter.op(MUL, {y, row_scales}), reshaped(rewriter, bias, {weights.shape[0]})},
                    {activation});
  } else {
    y = rewriter.op(MUL, {y, row_scales}, {activation});
  }
  return Outcome(rewriter.reshape(y, op.output()->shape)).saying("a 16-bit product with the INT8 weights");
}

// Null if the target cannot compute it.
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

Outcome widen_weights(const Op& op, Rewriter& rewriter, WidenedWeights& widened) {
  std::vector<Tensor*> operands = op.inputs();
  int64_t bytes = 0;
  for (const Tensor* operand : operands) bytes += is_integer_weights(operand) ? float_bytes(*operand) : 0;
  require(bytes > 0, "its weights are not an INT8 or INT4 constant");
  const bool saves_memory = rewriter.context.options[kOptimizeFor] == Goal::kMemory;
  const bool fits_arena = bytes <= (saves_memory ? kMaxWidenedBytesForMemory : kMaxWidenedBytes);

  int64_t stored_bytes = 0;
  for (Tensor*& operand : operands) {
    if (!is_integer_weights(operand)) continue;
    Tensor*& wide = widened[operand];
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
  return Outcome(rewriter.copy(op, operands)->outputs()).saying("float weights");
}

}  // namespace

bool is_hybrid(const Op& op) {
  constexpr OpCode kLayers[] = {BATCH_MATMUL, CONV_2D,        DEPTHWISE_CONV_2D,           FULLY_CONNECTED,
                                SVDF,         TRANSPOSE_CONV, UNIDIRECTIONAL_SEQUENCE_LSTM};
  const Tensor* weights = op.input(op.code == UNIDIRECTIONAL_SEQUENCE_LSTM ? 2 : 1);
  return std::count(std::begin(kLayers), std::end(kLayers), op.code) && op.output() && weights &&
         op.output()->type == TensorType::FLOAT32 && weights->type != TensorType::FLOAT32;
}

std::vector<Rule> hybrid_rules() {
  const auto rewrite = [widened = std::make_shared<WidenedWeights>()](const Match& match, Rewriter& rewriter) {
    const Op& op = match.root();
    const Target& target = rewriter.context.target();
    if (!is_hybrid(op) || target.runs(op)) return skip();
    // The last of the steps that share a matrix is its only consumer by then.
    if (!widened->contains(op.input(1)) && suits_integer_product(op, target)) return multiply_in_integers(op, rewriter);
    return widen_weights(op, rewriter, *widened);
  };
  return {{pattern::op_among({}).with_activation().with_quantized(), rewrite}};
}

}  // namespace circleopt
