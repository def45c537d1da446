#include "ops/nn/layer.h"

#include "ir/constants.h"

namespace circleopt {

FloatLayer::FloatLayer(const Call&, const LayerSpec& spec) : spec_(spec), range_(activation_range(spec.activation)) {}

const float* FloatLayer::rounded(const Call& call, const float* input) const {
  if (spec_.rounding == Rounding::kNone) return input;
  const int64_t count = call.in(spec_.input).count();
  return round_rows(spec_.rounding, input, count, spec_.rounded_together, call.scratch<float>(count));
}

void FloatLayer::finish(const Call& call, float* sums) const {
  const Value& out = call.out();
  const float* bias = call.has(spec_.bias) ? real_input(call, call.in(spec_.bias)) : nullptr;
  add_bias_and_clamp(sums, out.count(), out.shape.back(), bias, range_);
  store_reals(sums, out);
}

IntegerLayer::IntegerLayer(const Call& call, const LayerSpec& spec) : spec_(spec) {
  const Value &input = call.in(spec.input), &weights = call.in(spec.weights), &out = call.out();
  check(is_quantized_type(input.type) || bit_width(input.type) == 4, "it cannot take a ", input.type, " input");
  check(is_integer(weights.type) || bit_width(weights.type) == 4, "a quantized input needs quantized weights, not ",
        weights.type);
  const TensorType bias_type = call.has(spec.bias) ? call.in(spec.bias).type : TensorType::INT64;
  check(bias_type == TensorType::INT32 || bias_type == TensorType::INT64,
        "a quantized input needs an INT32 or INT64 bias, not ", bias_type);
  narrow_ = input.type != TensorType::INT16;
  wide_sums_ = !narrow_ && bias_type == TensorType::INT64;
  range_ = activation_range(spec.activation, out);

  const double input_scale = affine_of(input).scale;
  const std::vector<Affine> channels = channel_affines(weights, spec.channel_axis);
  const bool gives_bare_sums = out.type == TensorType::INT32 && !out.quantization();
  const Affine result = gives_bare_sums ? Affine{} : affine_of(out);
  zero_point_ = result.zero_point;
  for (const Affine& channel : channels) {
    factors_.push_back(gives_bare_sums ? 1 : input_scale * channel.scale / result.scale);
    multipliers_.emplace_back(factors_.back());
  }
  spec_.rescales_exactly |= gives_bare_sums;
}

inline int64_t IntegerLayer::rescale(int64_t sum, int64_t channel) const {
  if (spec_.rescales_exactly)
    return std::llround(std::clamp(static_cast<double>(sum) * factors_[channel], -0x1p40, 0x1p40));
  return wide_sums_ ? multipliers_[channel].apply_wide(sum) : multipliers_[channel].apply(saturate<int32_t>(sum));
}

void IntegerLayer::finish(const Call& call, int64_t* sums) const {
  const Value& out = call.out();
  const int64_t channels = out.shape.back(), count = out.count();
  std::vector<int64_t> bias(channels);
  if (call.has(spec_.bias)) bias = widen_ints(call.in(spec_.bias).type, call.in(spec_.bias).data, channels);
  for (int64_t& term : bias) term = std::clamp(term, -(int64_t{1} << 60), int64_t{1} << 60);
  int32_t* results = call.scratch<int32_t>(count);
  for (int64_t first = 0; first < count; first += channels) {
    for (int64_t i = 0; i < channels; ++i) {
      const int64_t scaled = rescale(sums[first + i] + bias[i], i);
      results[first + i] = static_cast<int32_t>(std::clamp<int64_t>(scaled + zero_point_, range_.low, range_.high));
    }
  }
  store_ints(out.type, results, count, out.data);
}

}  // namespace circleopt
