#include "ops/nn/layer.h"

#include "ir/constants.h"
#include "portable/fixed_point.h"

namespace circleopt {
namespace {

template <int kChannels, class Element, class Sum>
void sum_taps(const simd::DepthwiseRun& run, const Element* image, const Element* filter, Sum* sums) {
  Sum block[kChannels] = {};
  for (const simd::Tap& tap : std::span(run.taps, run.tap_count))
    for (int i = 0; i < kChannels; ++i) block[i] += image[tap.input + i] * filter[tap.filter + i];
  std::copy_n(block, kChannels, sums);
}

template <class Element, class Sum>
void plain_depthwise(const simd::DepthwiseRun& run, const Element* image, const Element* filter, Sum* sums) {
  constexpr int kBlock = 8;  // channels whose sums stay in registers
  for (int64_t pixel = 0; pixel < run.pixels; ++pixel, sums += run.channels) {
    const Element* input = image + pixel * run.pixel_step;
    int64_t i = 0;
    for (; i + kBlock <= run.channels; i += kBlock) sum_taps<kBlock>(run, input + i, filter + i, sums + i);
    for (; i < run.channels; ++i) sum_taps<1>(run, input + i, filter + i, sums + i);
  }
}

// As simd::Requantization wants its arrays.
void repeat_for_slack(std::vector<int32_t>& values) {
  for (int i = 0; i < simd::kIntegerSlack; ++i) values.push_back(values[i]);
}

// The most products that one sum has.
int64_t term_count(const Call& call, const LayerSpec& spec) {
  return std::max(call.in(spec.weights).count() / call.out().shape.back(), spec.layout.depth);
}

// The variant has integer kernels, and no sum of the layer's products can overflow 32 bits.
bool has_vectorized_sums(const Call& call, const LayerSpec& spec) {
  const Value& weights = call.in(spec.weights);
  if (!integer_kernels(call) || !weights.quantization() || bit_width(weights.type) > 8) return false;
  const std::vector<int64_t>& points = weights.quantization()->zero_point;
  const bool is_symmetric =
      weights.type == TensorType::INT8 && std::count(points.begin(), points.end(), 0) == std::ssize(points);
  const int64_t input_peak = call.in(spec.input).type == TensorType::INT16 ? 32768 : kNarrowPeak;
  return term_count(call, spec) <= INT32_MAX / (input_peak * (is_symmetric ? 128 : kNarrowPeak));
}

}  // namespace

FloatLayer::FloatLayer(const Call&, const LayerSpec& spec) : spec_(spec), range_(activation_range(spec.activation)) {}

const float* FloatLayer::rounded(const Call& call, const float* input) const {
  if (spec_.rounding == Rounding::kNone) return input;
  const int64_t count = call.in(spec_.input).count();
  return round_rows(spec_.rounding, input, count, spec_.rounded_together, call.scratch<float>(count));
}

void FloatLayer::depthwise(const simd::DepthwiseRun& run, const float* image, const float* filter, float* sums) const {
  plain_depthwise(run, image, filter, sums);
}

void FloatLayer::finish(const Call& call, float* sums) const {
  const Value& out = call.out();
  const float* bias = call.has(spec_.bias) ? real_input(call, call.in(spec_.bias)) : nullptr;
  add_bias_and_clamp(sums, out.count(), out.shape.back(), bias, range_);
  store_reals(sums, out);
}

template <class Sum>
IntegerLayer<Sum>::IntegerLayer(const Call& call, const LayerSpec& spec)
    : spec_(spec), kernels_(integer_kernels(call)) {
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
    const Multiplier multiplier(gives_bare_sums ? 1 : input_scale * channel.scale / result.scale);
    mantissas_.push_back(multiplier.mantissa);
    shifts_.push_back(multiplier.shift);
  }
  repeat_for_slack(mantissas_);
  repeat_for_slack(shifts_);
  spec_.rounds_once |= gives_bare_sums;
}

template <class Sum>
const int16_t* IntegerLayer<Sum>::flat_weights(const Call& call) {
  const Value& weights = call.in(spec_.weights);
  if (flat_weights_.empty() || !weights.is_constant) {
    const int16_t* elements = IntegerWeights::elements(call, weights);
    flat_weights_.assign(elements, elements + weights.count() + simd::kIntegerSlack);
  }
  return flat_weights_.data();
}

template <class Sum>
void IntegerLayer<Sum>::depthwise(const simd::DepthwiseRun& run, const int16_t* image, const int16_t* filter,
                                  Sum* sums) const {
  if constexpr (std::is_same_v<Sum, int32_t>) {
    kernels_->depthwise(run, image, filter, sums);
  } else {
    plain_depthwise(run, image, filter, sums);
  }
}

template <class Sum>
void IntegerLayer<Sum>::multiply(int64_t matrix, const int16_t* x, int64_t rows, int64_t x_stride, Sum* y,
                                 int64_t y_stride) const {
  if constexpr (std::is_same_v<Sum, int32_t>) {
    weights_->multiply(matrix, x, rows, x_stride, y, y_stride);
  } else {
    weights_->multiply(matrix, x, rows, x_stride, y, y_stride, narrow_);
  }
}

template <class Sum>
void IntegerLayer<Sum>::read_bias(const Call& call) {
  const int64_t channels = call.out().shape.back();
  bias_.assign(channels, 0);
  if (call.has(spec_.bias)) bias_ = widen_ints(call.in(spec_.bias).type, call.in(spec_.bias).data, channels);
  for (int64_t& term : bias_) term = std::clamp(term, -(int64_t{1} << 60), int64_t{1} << 60);
  narrow_bias_.resize(channels);
  std::transform(bias_.begin(), bias_.end(), narrow_bias_.begin(), saturate<int32_t>);
  repeat_for_slack(narrow_bias_);
  const int64_t room = INT32_MAX - term_count(call, spec_) * kNarrowPeak * kNarrowPeak;
  is_plain_ = !spec_.rounds_once && *std::max_element(shifts_.begin(), shifts_.end()) < 0 &&
              std::all_of(bias_.begin(), bias_.end(), [&](int64_t term) { return std::abs(term) < room; });
}

template <class Sum>
inline int32_t IntegerLayer<Sum>::rescale(int64_t sum, int64_t channel) const {
  const int32_t mantissa = mantissas_[channel], shift = shifts_[channel];
  if (spec_.rounds_once) return co_requantize_once(sum, mantissa, shift);
  return wide_sums_ ? co_requantize_wide(sum, mantissa, shift) : co_requantize(co_saturate32(sum), mantissa, shift);
}

template <class Sum>
void IntegerLayer<Sum>::finish(const Call& call, Sum* sums) {
  const Value& out = call.out();
  const int64_t channels = out.shape.back(), count = out.count();
  if (bias_.empty() || (call.has(spec_.bias) && !call.in(spec_.bias).is_constant)) read_bias(call);
  if constexpr (std::is_same_v<Sum, int32_t>) {
    if (const std::optional<simd::Stored> type = stored_type(out.type); type && narrow_) {
      const simd::StoredOutput output{*type, zero_point_, range_.low, range_.high};
      return kernels_->requantize(
          {channels, narrow_bias_.data(), mantissas_.data(), shifts_.data(), spec_.rounds_once, output, is_plain_},
          sums, count, out.data);
    }
  }
  int32_t* results = call.scratch<int32_t>(count);
  for (int64_t first = 0; first < count; first += channels) {
    for (int64_t i = 0; i < channels; ++i) {
      const int64_t scaled = rescale(sums[first + i] + bias_[i], i);
      results[first + i] = static_cast<int32_t>(std::clamp<int64_t>(scaled + zero_point_, range_.low, range_.high));
    }
  }
  store_ints(out.type, results, count, out.data);
}

template class IntegerLayer<int32_t>;
template class IntegerLayer<int64_t>;

AnyLayer choose_layer(const Call& call, const LayerSpec& spec) {
  const TensorType type = call.out().type;
  if (type == TensorType::FLOAT32 || type == TensorType::FLOAT16) return FloatLayer(call, spec);
  if (has_vectorized_sums(call, spec)) return IntegerLayer<int32_t>(call, spec);
  return IntegerLayer<int64_t>(call, spec);
}

}  // namespace circleopt
