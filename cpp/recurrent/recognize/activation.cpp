// Reads activations, as activation.h shows. Every clamp between two bounds is a hard sigmoid, scaled:
//
//   a -> RELU6 -> y    =>    y = 6 * hard_sigmoid(a - 3)
#include "recurrent/recognize/activation.h"

#include <algorithm>
#include <cmath>

namespace circleopt {
namespace {

using enum BuiltinOperator;

constexpr int kMaxNestedClamps = 3;
constexpr double kFloatRounding = 2e-7;
constexpr double kHalfRounding = 5e-4;

// The activation that is the last thing to happen to `region`, as a fused one would be called, and its argument.
std::pair<Activation, Region> last_activation(const Region& region) {
  const Op* op = region.tensor->producer();
  if (!op || !op->is_checked || region.tensor->type != TensorType::FLOAT32) return {Activation::NONE, region};
  if (!region.op()) {
    Region argument = region;
    argument.before_activation = true;
    return {op->activation(), argument};
  }
  const Activation activation = op->code == RELU           ? Activation::RELU
                                : op->code == RELU6        ? Activation::RELU6
                                : op->code == RELU_N1_TO_1 ? Activation::RELU_N1_TO_1
                                                           : Activation::NONE;
  return {activation, activation == Activation::NONE ? region : origin_of(region.on(op->input(0)))};
}

std::optional<Clamp> outermost_clamp(AffineTracer& tracer, const Region& region) {
  if (tracer.is_state(region)) return std::nullopt;
  const auto [activation, argument] = last_activation(region);
  if (activation == Activation::RELU) return Clamp{argument, 0, INFINITY};
  if (activation == Activation::RELU6) return Clamp{argument, 0, 6};
  if (activation == Activation::RELU_N1_TO_1) return Clamp{argument, -1, 1};
  const Op* op = region.tensor->type == TensorType::FLOAT32 ? region.op() : nullptr;
  if (op && op->code == RELU_0_TO_1) return Clamp{origin_of(region.on(op->input(0))), 0, 1};
  if (!op || (op->code != MINIMUM && op->code != MAXIMUM)) return std::nullopt;
  for (size_t side : {0, 1}) {
    const std::optional<Floats> bound = tracer.constant_row(op->input(side), region);
    if (!bound || !all_are(*bound, bound->front()) || !same_rows(*op->input(1 - side), *region.tensor)) continue;
    const Region operand = origin_of(region.on(op->input(1 - side)));
    return op->code == MINIMUM ? Clamp{operand, -INFINITY, bound->front()} : Clamp{operand, bound->front(), INFINITY};
  }
  return std::nullopt;
}

// Either hard sigmoid can stand for the other, with other weights. This picks the one that leaves them as they are.
Activated hard_sigmoid_of(AffineTracer& tracer, const Clamp& clamp) {
  const float range = clamp.high - clamp.low;
  const float slope = tracer.as_scaled_source(clamp.argument).terms[0].scale[0] / range;
  const bool is_keras3 = range == 6 || std::fabs(std::fabs(slope) * 6 - 1) < 0.01f;
  const float gain = (is_keras3 ? 6.0f : 5.0f) / range;
  return {.function = is_keras3 ? CO_ACT_HARD_SIGMOID_KERAS3 : CO_ACT_HARD_SIGMOID_KERAS2,
          .argument = clamp.argument,
          .gain = gain,
          .offset = -gain * (clamp.low + range / 2),
          .low = clamp.low,
          .range = range};
}

std::optional<Activated> activation_within(AffineTracer& tracer, const Region& region, double tolerance) {
  const AffineMap scaled = tracer.as_scaled_source(region);
  const std::optional<Activated> activated = as_scaled_activation(tracer, scaled.terms[0].source);
  if (!activated) return std::nullopt;
  for (int64_t i = 0; i < region.width; ++i) {
    const double scale = scaled.terms[0].scale[i];
    const double range = scale * activated->range;
    const double low = scale * activated->low + scaled.constant[i];
    if (!(std::fabs(range - 1) <= tolerance && std::fabs(low) <= tolerance)) return std::nullopt;
  }
  return activated;
}

}  // namespace

AffineMap Activated::with_gain(AffineMap traced_argument) const {
  const size_t width = traced_argument.constant.size();
  traced_argument.multiply(Floats(width, gain));
  traced_argument.add({{}, Floats(width, offset)});
  return traced_argument;
}

std::optional<Clamp> as_clamp(AffineTracer& tracer, const Region& region) {
  std::optional<Clamp> clamp = outermost_clamp(tracer, region);
  for (int depth = 1; clamp && depth < kMaxNestedClamps; ++depth) {
    const std::optional<Clamp> inner = outermost_clamp(tracer, clamp->argument);
    if (!inner) break;
    clamp = Clamp{inner->argument, std::max(clamp->low, inner->low), std::min(clamp->high, inner->high)};
  }
  return clamp && clamp->low < clamp->high ? clamp : std::nullopt;
}

std::optional<Activated> as_scaled_activation(AffineTracer& tracer, const Region& region) {
  if (tracer.is_state(region) || region.tensor->type != TensorType::FLOAT32) return std::nullopt;
  if (const Op* op = region.op(); op && (op->code == LOGISTIC || op->code == TANH))
    return Activated{op->code == TANH ? CO_ACT_TANH : CO_ACT_SIGMOID, origin_of(region.on(op->input(0)))};
  const std::optional<Clamp> clamp = as_clamp(tracer, region);
  if (!clamp) return std::nullopt;
  if (clamp->low == 0 && std::isinf(clamp->high)) return Activated{CO_ACT_RELU, clamp->argument};
  if (!std::isfinite(clamp->high - clamp->low)) return std::nullopt;
  return hard_sigmoid_of(tracer, *clamp);
}

std::optional<Activated> as_activation(AffineTracer& tracer, const Region& region) {
  return activation_within(tracer, region, kFloatRounding);
}

bool is_nearly_activation(AffineTracer& tracer, const Region& region) {
  return activation_within(tracer, region, kHalfRounding).has_value();
}

bool is_sigmoid_like(co_activation function) {
  return function == CO_ACT_SIGMOID || function == CO_ACT_HARD_SIGMOID_KERAS2 || function == CO_ACT_HARD_SIGMOID_KERAS3;
}

std::string describe(const Region& region) {
  const Op* op = region.tensor->producer();
  if (!op) return quote(region.tensor->name);
  if (!region.before_activation && op->activation() != Activation::NONE) return text(op->activation());
  if (!is_matmul(op) || !op->input(1)) return op->name();
  const Tensor& weights = *op->input(1);
  if (weights.type == TensorType::INT8) return "a matmul whose INT8 weights are not symmetric constants, scaled by row";
  if (weights.type != TensorType::FLOAT32) return text("a matmul with ", weights.type, " weights");
  return weights.is_constant() ? op->name() : "a matmul whose weights are not dense constants";
}

}  // namespace circleopt
