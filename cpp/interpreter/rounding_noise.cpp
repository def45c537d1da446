#include "interpreter/rounding_noise.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <span>

#include "ops/recurrent/layer.h"

namespace circleopt {
namespace {

constexpr float kUlp = std::numeric_limits<float>::epsilon();
constexpr float kRelativeError = 4 * kUlp;  // several, so that rounding the perturbed value does not undo it
constexpr float kInt8Error = 0.5f / 127;    // half a step, as a share of the largest magnitude

// With this amplitude one element in twelve moves by a step, which has the variance of rounding to the nearest.
constexpr float kRoundingSteps = 6.0f / 11;
constexpr float kTableSteps = 16;             // int16 kernels interpolate in tables of 256 or 512 entries
constexpr float kRecurrentError = 1.f / 128;  // of an integer layer's range: its gates are rounded too

enum class Arithmetic { kExact, kRounded, kApproximated, kSummed, kRecurrent };

Arithmetic arithmetic_of(const Op& op) {
  using enum BuiltinOperator;
  switch (op.code) {
    case ADD:
    case ADD_N:
    case SUB:
    case MUL:
    case DIV:
    case SQUARE:
    case SQUARED_DIFFERENCE:
    case SQRT:
    case RSQRT:
    case POW:
    case EXP:
    case LOGISTIC:
    case LEAKY_RELU:
    case PRELU:
    case QUANTIZE:
    case DEQUANTIZE:
      return Arithmetic::kRounded;
    case TANH:
    case LOG:
    case SIN:
    case COS:
    case ATAN2:
    case ELU:
    case GELU:
    case HARD_SWISH:
    case LOG_SOFTMAX:
      return Arithmetic::kApproximated;
    case FULLY_CONNECTED:
    case BATCH_MATMUL:
    case CONV_2D:
    case CONV_3D:
    case DEPTHWISE_CONV_2D:
    case TRANSPOSE_CONV:
    case CONV_3D_TRANSPOSE:
    case AVERAGE_POOL_2D:
    case L2_POOL_2D:
    case MEAN:
    case SUM:
    case REDUCE_PROD:
    case CUMSUM:
    case SOFTMAX:
    case RESIZE_BILINEAR:
    case L2_NORMALIZATION:
    case LOCAL_RESPONSE_NORMALIZATION:
    case INSTANCE_NORM:
    case RMS_NORM:
    case ROPE:
    case SEGMENT_SUM:
    case UNSORTED_SEGMENT_SUM:
    case SVDF:
    case RFFT2D:
    case COMPLEX_ABS:
      return Arithmetic::kSummed;
    case GRU:
    case LSTM:
    case RNN:
    case UNIDIRECTIONAL_SEQUENCE_LSTM:
    case UNIDIRECTIONAL_SEQUENCE_RNN:
    case BIDIRECTIONAL_SEQUENCE_LSTM:
    case BIDIRECTIONAL_SEQUENCE_RNN:
      return Arithmetic::kRecurrent;
    case CUSTOM:
      if (op.is_custom(kRecurrentLayerCode)) return Arithmetic::kRecurrent;
      return find_op_def(op)->is(kElementwise) ? Arithmetic::kRounded : Arithmetic::kExact;
    default:
      return Arithmetic::kExact;
  }
}

// Every runtime that rounds the same operands once gets the same result from these, if it can be represented.
bool may_be_exact(const Op& op) {
  using enum BuiltinOperator;
  return op.code == ADD || op.code == SUB || op.code == MUL || op.code == DIV || op.code == SUM || op.code == CUMSUM ||
         op.code == DEQUANTIZE;
}

std::span<float> floats_of(const Value& value) {
  const int parts = value.type == TensorType::COMPLEX64 ? 2 : value.type == TensorType::FLOAT32;
  return {value.as<float>(), static_cast<size_t>(parts * value.count())};
}

// Numbers with short mantissas, such as counts and indices, were not rounded. Noise would turn 3 into 2.9999998.
bool is_unrounded(const Value& value) {
  return std::ranges::all_of(floats_of(value), [](float x) { return (std::bit_cast<uint32_t>(x) & 0xff) == 0; });
}

float largest_magnitude(const Value& value) {
  float largest = 0;
  for (float x : floats_of(value))
    if (std::isfinite(x)) largest = std::max(largest, std::abs(x));
  return largest;
}

size_t data_operand(const Op& op) {
  return op.code == OpCode::TRANSPOSE_CONV || op.code == OpCode::CONV_3D_TRANSPOSE ? 2 : 0;
}

// About how many terms are summed for one element of the result.
double term_count(const Call& call) {
  const Value& data = call.in(data_operand(call.op));
  const Value& result = call.out();
  const double row = data.rank() ? data.shape.back() : 1;
  double terms = std::max(row, static_cast<double>(data.count()) / std::max<int64_t>(result.count(), 1));
  if (call.has(1) && call.in(1).rank() == 4 && result.rank() == 4)  // a filter
    terms = static_cast<double>(call.in(1).count()) / std::max<int64_t>(result.shape.back(), 1);
  return terms;
}

bool has_integer_weights(const Call& call) {
  return std::ranges::any_of(call.inputs, [](const Value* input) { return input && input->quantization(); });
}

}  // namespace

float RoundingNoise::uniform() { return static_cast<float>(static_cast<int32_t>(random_())) * 0x1p-31f; }

void RoundingNoise::perturb(Value& value, float relative, float absolute) {
  for (float& x : floats_of(value))
    if (std::isfinite(x) && x != 0) x += (std::abs(x) * relative + absolute) * uniform();
}

// Below -9, TFLite's reference kernel takes exp(x) for the sigmoid. That is off by the square of the result. Below
// -40, our recurrent kernels give the sigmoid of -40.
void RoundingNoise::perturb_sigmoid_tail(Value& value) {
  constexpr float kSigmoidOfMinusNine = 1.24e-4f;
  constexpr float kSigmoidOfMinusForty = 4.25e-18f;
  for (float& y : floats_of(value))
    if (y < kSigmoidOfMinusNine) y += y * y * uniform() + kSigmoidOfMinusForty * std::abs(uniform());
}

template <class T>
void RoundingNoise::dither(Value& value, float steps) {
  constexpr float kMinimum = std::numeric_limits<T>::min();
  constexpr float kMaximum = std::numeric_limits<T>::max();
  for (T& q : std::span(value.as<T>(), value.count())) {
    if (q == kMinimum || q == kMaximum) continue;  // saturated, so most likely far from a tie
    q = static_cast<T>(std::clamp(q + std::round(steps * uniform()), kMinimum, kMaximum));
  }
}

void RoundingNoise::run(const OpDef& def, Call& call) {
  const Arithmetic arithmetic = arithmetic_of(call.op);
  if (arithmetic == Arithmetic::kExact) return def.run(call);

  const bool is_recurrent = arithmetic == Arithmetic::kRecurrent;
  float relative = kRelativeError;
  const bool is_from_tanh = sigmoid_from_tanh_ && call.op.code == OpCode::LOGISTIC;
  float absolute = arithmetic == Arithmetic::kApproximated || is_from_tanh ? kUlp : 0;
  if (arithmetic == Arithmetic::kSummed || is_recurrent) {
    relative *= static_cast<float>(std::max(1.0, std::sqrt(term_count(call)) / 8));
    const size_t index = data_operand(call.op);
    const Value* original = call.inputs[index];
    const std::span<float> terms = floats_of(*original);
    const bool is_hybrid = !terms.empty() && has_integer_weights(call);
    if (is_recurrent) absolute = is_hybrid ? kInt8Error : relative;

    Value perturbed = *original;
    if (!terms.empty() && !(may_be_exact(call.op) && is_unrounded(*original))) {
      perturbed.data = call.scratch<float>(terms.size());
      std::ranges::copy(terms, perturbed.as<float>());
      perturb(perturbed, relative, is_hybrid ? kInt8Error * largest_magnitude(*original) : 0);
    }
    call.inputs[index] = &perturbed;
    try {
      def.run(call);
    } catch (...) {
      call.inputs[index] = original;
      throw;
    }
    call.inputs[index] = original;
  } else {
    def.run(call);
  }

  const bool uses_table = arithmetic == Arithmetic::kApproximated || call.op.code == OpCode::LOGISTIC ||
                          call.op.code == OpCode::SOFTMAX || call.op.code == OpCode::EXP ||
                          call.op.code == OpCode::RSQRT;
  for (Value* result : call.outputs) {
    if (!result->quantization()) {
      if (!may_be_exact(call.op) || !is_unrounded(*result)) perturb(*result, relative, absolute);
      if (call.op.code == OpCode::LOGISTIC) perturb_sigmoid_tail(*result);
    } else if (result->type == TensorType::INT16) {
      dither<int16_t>(*result, is_recurrent ? kRecurrentError * 32768 : uses_table ? kTableSteps : kRoundingSteps);
    } else if (result->type == TensorType::INT8) {
      dither<int8_t>(*result, is_recurrent ? kRecurrentError * 256 : kRoundingSteps);
    } else if (result->type == TensorType::UINT8) {
      dither<uint8_t>(*result, kRoundingSteps);
    }
  }
}

}  // namespace circleopt
