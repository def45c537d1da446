#include "ops/math/integer_params.h"

#include <array>
#include <bit>

#include "ops/core/numbers.h"

namespace circleopt {
namespace {

co_multiplier multiplier_of(double real) { return to_c(Multiplier(real)); }

// Brings both operands to one scale, with `bits` more bits of precision. Gives that scale.
double to_common_scale(co_binary_params& params, Affine a, Affine b, int bits) {
  const double twice_larger = 2.0 * std::max(a.scale, b.scale);
  params.headroom = 1 << bits;
  params.from_a = multiplier_of(a.scale / twice_larger);
  params.from_b = multiplier_of(b.scale / twice_larger);
  return twice_larger / params.headroom;
}

// n, if `scale` is `out` / 2^n and both are powers of two.
std::optional<int> shift_between(float scale, float out) {
  const auto is_power = [](float x) { return std::fabs(std::log2(x) - std::round(std::log2(x))) < 1e-3f; };
  const auto shift = static_cast<int>(std::round(std::log2(out)) - std::round(std::log2(scale)));
  return is_power(scale) && is_power(out) && shift >= 0 && shift < 32 ? std::optional(shift) : std::nullopt;
}

co_binary_params binary_params(const Value& a, const Value& b, const Value& output, Activation activation) {
  return {.a_zero_point = affine_of(a).zero_point,
          .b_zero_point = affine_of(b).zero_point,
          .output = output_range(output, activation)};
}

std::array<uint16_t, kSigmoidTableSize> sigmoid_table() {
  const auto exact = [](double index) { return 65536 / (1 + std::exp(-index / 24)); };
  std::array<uint16_t, kSigmoidTableSize> table;
  for (int i = 0; i < 255; ++i) {
    const double sag = exact(i) - (exact(i - 0.5) + exact(i + 0.5)) / 2;  // of a chord; half is made up for
    table[i] = saturate<uint16_t>(std::llround(exact(i) + sag / 2));
  }
  table.back() = 65535;  // where it saturates
  return table;
}

// A function from `low` to `high` with 15 bits of fraction. Each entry makes up for half of its chord's error.
std::array<int16_t, kSoftmaxTableSize> softmax_table(float low, float high, float (*function)(float)) {
  const float step = (high - low) / (kSoftmaxTableSize - 1);
  const auto at = [&](float x) { return function(x) * 32768; };
  std::array<int16_t, kSoftmaxTableSize> table;
  for (size_t i = 0; i + 1 < table.size(); ++i) {
    const float x = low + static_cast<float>(i) * step;
    const float value = std::round(at(x));
    const float chord = std::round((at(low + static_cast<float>(i + 1) * step) + value) / 2);
    table[i] = saturate<int16_t>(std::lround(value - std::round((chord - std::round(at(x + step / 2))) / 2)));
  }
  table.back() = saturate<int16_t>(std::lround(at(high)));
  return table;
}

// Whether an output has this zero point and, as nearly as TFLite asks, this scale.
bool has_affine(const Value& output, float scale, int32_t zero_point) {
  return is_quantized(output) && affine_of(output).zero_point == zero_point &&
         std::abs(affine_of(output).scale / scale - 1) < 1e-3f;
}

}  // namespace

co_multiplier to_c(Multiplier multiplier) { return {multiplier.mantissa, multiplier.shift}; }

co_type element_type(TensorType type) {
  check(type == TensorType::FLOAT32 || is_quantized_type(type), "it does not take ", type);
  if (type == TensorType::FLOAT32) return CO_FLOAT32;
  return type == TensorType::INT8 ? CO_INT8 : type == TensorType::UINT8 ? CO_UINT8 : CO_INT16;
}

co_output_range output_range(const Value& output, Activation activation) {
  const Range<int32_t> range = activation_range(activation, output);
  return {affine_of(output).zero_point, range.low, range.high};
}

co_binary_params sum_params(const OpInfo& op, const Value& a, const Value& b, const Value& output) {
  co_binary_params params = binary_params(a, b, output, op.activation());
  const float scale = affine_of(output).scale;
  const bool is_wide = output.type == TensorType::INT16;
  if (is_wide && op.options.find("pot_scale_int16") && op.int_option("pot_scale_int16")) {
    const auto shift_a = shift_between(affine_of(a).scale, scale);
    const auto shift_b = shift_between(affine_of(b).scale, scale);
    // For these, TFLite rounds an operand and not the sum. Doubling and then halving leaves just that shift.
    if (shift_a && shift_b && *shift_a * *shift_b == 0) {
      params.headroom = 2;
      params.from_a = {1 << 30, -*shift_a};
      params.from_b = {1 << 30, -*shift_b};
      params.to_output = multiplier_of(1);
      return params;
    }
  }
  params.to_output = multiplier_of(to_common_scale(params, affine_of(a), affine_of(b), is_wide ? 15 : 20) / scale);
  return params;
}

co_binary_params squared_difference_params(const Value& a, const Value& b, const Value& output) {
  co_binary_params params = binary_params(a, b, output, Activation::NONE);
  const double common = to_common_scale(params, affine_of(a), affine_of(b), output.type == TensorType::INT16 ? 0 : 7);
  params.to_output = multiplier_of(common * common / affine_of(output).scale);
  return params;
}

co_binary_params product_params(const OpInfo& op, const Value& a, const Value& b, const Value& output) {
  co_binary_params params = binary_params(a, b, output, op.activation());
  params.to_output = multiplier_of(double{affine_of(a).scale} * affine_of(b).scale / affine_of(output).scale);
  return params;
}

co_slopes_params slopes_params(const Value& input, Affine slope, Range<float> limits, const Value& output) {
  const Affine from = affine_of(input);
  const Affine to = affine_of(output);
  const Range<int32_t> whole = range_of(output.type);
  return {.input_zero_point = from.zero_point,
          .slope_zero_point = slope.zero_point,
          .above = multiplier_of(from.scale / to.scale),
          .below = multiplier_of(from.scale * slope.scale / to.scale),
          .output = {to.zero_point, to.quantize(limits.low, whole), to.quantize(limits.high, whole)}};
}

// TFLite compares 8-bit values as real numbers with 8 bits of fraction. That would be too coarse for 16-bit values.
co_comparable_params comparable_params(const Value& operand, const Value& other) {
  const Affine affine = affine_of(operand);
  const double unit = operand.type == TensorType::INT16 ? std::max(affine.scale, affine_of(other).scale) : 1;
  return {affine.zero_point, multiplier_of(affine.scale / unit)};
}

// TFLite folds the division into the multiplier, and keeps as many of its bits as fit.
co_rescale_params rescale_params(const Value& input, const Value& output, int64_t terms, int64_t divisor) {
  const Affine from = affine_of(input);
  co_multiplier multiplier = multiplier_of(double{from.scale} / affine_of(output).scale);
  const int shift = std::min({63 - std::countl_zero(static_cast<uint64_t>(divisor)), 32, 31 + multiplier.shift});
  multiplier.mantissa = static_cast<int32_t>((int64_t{multiplier.mantissa} << shift) / divisor);
  multiplier.shift -= shift;
  return {terms * from.zero_point, multiplier, output_range(output)};
}

FakeQuantGrid fake_quant_grid(const OpInfo& op) {
  const int64_t bits = op.int_option("num_bits");
  const float min = op.float_option("min");
  const float max = op.float_option("max");
  check(bits >= 2 && bits <= 16, "num_bits must be from 2 to 16, not ", bits);
  check(min < max, "min must be below max, but they are ", min, " and ", max);
  const Range<float> steps{op.int_option("narrow_range") ? 1.0f : 0.0f, static_cast<float>((1 << bits) - 1)};
  const float scale = (max - min) / (steps.high - steps.low);
  const float zero_point = std::round(steps.clamp(steps.low - min / scale));
  return {(steps.low - zero_point) * scale, (steps.high - zero_point) * scale, scale};
}

std::optional<co_sigmoid_s16_params> sigmoid_s16_params(const Value& input, const Value& output) {
  if (input.type != TensorType::INT16 || affine_of(input).zero_point != 0 || affine_of(input).scale >= 1 ||
      affine_of(output) != Affine{1.0f / 32768, 0})
    return std::nullopt;
  static const auto kTable = sigmoid_table();
  double factor = affine_of(input).scale * 4096.0 * 3;
  int shift = 0;
  for (; factor <= 32767 / 2.0 && shift <= 30; ++shift) factor *= 2;
  return co_sigmoid_s16_params{kTable.data(), static_cast<int32_t>(factor), shift};
}

std::optional<co_softmax_8_params> softmax_8_params(const Value& input, float beta, const Value& output) {
  if (!is_quantized(input) || input.type == TensorType::INT16 || !is_quantized(output) || input.shape.back() >= 4096 ||
      !has_affine(output, std::ldexp(1.0f, -bit_width(output.type)), range_of(output.type).low))
    return std::nullopt;
  const double to_exponent = double{beta} * affine_of(input).scale * (1 << 26);
  if (!(to_exponent > 1)) return std::nullopt;
  const co_multiplier multiplier = multiplier_of(std::min(to_exponent, 0x1p30 - 1));
  return co_softmax_8_params{element_type(input.type), element_type(output.type),
                             static_cast<int32_t>(input.shape.back()), multiplier, -((31 << 26) >> multiplier.shift)};
}

std::optional<co_softmax_16_params> softmax_16_params(const Value& input, float beta, const Value& output) {
  if (!is_quantized(input) || input.type != TensorType::INT16 || output.type != TensorType::INT16 ||
      !has_affine(output, 1.0f / 32768, 0) || input.shape.back() >= 65536 || !(beta > 0))
    return std::nullopt;
  static const auto kExp = softmax_table(-10, 0, [](float x) { return std::exp(x); });
  static const auto kReciprocal = softmax_table(0, 1, [](float x) { return 1 / (1 + x); });
  return co_softmax_16_params{static_cast<int32_t>(input.shape.back()),
                              multiplier_of(double{beta} * affine_of(input).scale / (10.0 / 65535)), kExp.data(),
                              kReciprocal.data()};
}

}  // namespace circleopt
