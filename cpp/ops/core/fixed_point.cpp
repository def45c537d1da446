#include "ops/core/fixed_point.h"

namespace circleopt {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

std::string describe(const Value& value) {
  return value.tensor ? text("tensor ", quote(value.tensor->name)) : text("an operand of type ", value.type);
}

const Quantization& quantization_of(const Value& value) {
  const Quantization* quantization = value.quantization();
  if (!quantization) fail(describe(value), " has no scale");
  const size_t points = quantization->zero_point.size();
  if (points > 1 && points != quantization->scale.size())
    fail(describe(value), " has ", quantization->scale.size(), " scales, but ", points, " zero points");
  return *quantization;
}

Affine checked_affine(const Value& value, const Quantization& quantization, size_t channel) {
  const std::vector<int64_t>& points = quantization.zero_point;
  const float scale = quantization.scale[channel];
  const int64_t zero_point = points.empty() ? 0 : points[points.size() == 1 ? 0 : channel];
  if (!(scale >= 0 && scale < kInfinity)) fail(describe(value), " has the scale ", scale);
  Range<int32_t> range = range_of(value.type == TensorType::INT64 ? TensorType::INT32 : value.type);
  if (bit_width(value.type) == 8) range = {-128, 255};  // files in use mix up the two types' zero points
  if (zero_point < range.low || zero_point > range.high)
    fail(describe(value), " has the zero point ", zero_point, ", which ", value.type, " cannot hold");
  return {scale, static_cast<int32_t>(zero_point)};
}

// Calls `visit` with a value of the C++ type in which a Value keeps elements of `type`.
template <class Visit>
void with_int_type(TensorType type, Visit visit) {
  switch (type) {
    case TensorType::INT4:
    case TensorType::INT8:
      return visit(int8_t{});
    case TensorType::UINT4:
    case TensorType::UINT8:
      return visit(uint8_t{});
    case TensorType::INT16:
      return visit(int16_t{});
    case TensorType::UINT16:
      return visit(uint16_t{});
    case TensorType::INT32:
      return visit(int32_t{});
    default:
      fail(type, " is not a quantized type");
  }
}

}  // namespace

Multiplier::Multiplier(double real) {
  check(std::isfinite(real), "the scales of its operands give the factor ", real);
  int64_t scaled = std::llround(std::ldexp(std::frexp(real, &shift), 31));
  if (scaled == int64_t{1} << 31) {
    scaled /= 2;
    ++shift;
  }
  if (shift < -31) {
    scaled = 0;
    shift = 0;
  }
  if (shift > 30) {
    scaled *= 2;
    shift = 30;
  }
  mantissa = saturate<int32_t>(scaled);
}

int32_t Multiplier::apply_wide(int64_t value) const {
  constexpr int64_t kMaximum = int64_t{1} << 47;
  const int64_t reduced = std::min<int64_t>((int64_t{mantissa} + (1 << 15)) >> 16, 0x7fff);
  const int64_t product = std::clamp(value, -kMaximum, kMaximum) * reduced;
  if (shift >= 15) return saturate<int32_t>(int64_t{saturate<int32_t>(product)} * (1 << (shift - 15)));
  return saturate<int32_t>((product + (int64_t{1} << (14 - shift))) >> (15 - shift));
}

int32_t Affine::quantize(float real, Range<int32_t> range) const {
  const double stored = static_cast<double>(std::round(real / scale)) + zero_point;
  if (std::isnan(stored)) return range.clamp(zero_point);
  return static_cast<int32_t>(std::clamp<double>(stored, range.low, range.high));
}

Range<int32_t> range_of(TensorType type) {
  if (type == TensorType::INT4) return {-8, 7};
  if (type == TensorType::UINT4) return {0, 15};
  Range<int32_t> range{};
  with_int_type(type, [&]<class T>(T) { range = {std::numeric_limits<T>::min(), std::numeric_limits<T>::max()}; });
  return range;
}

Affine affine_of(const Value& value) {
  const Quantization& quantization = quantization_of(value);
  if (quantization.scale.size() != 1) fail(describe(value), " must have one scale, not ", quantization.scale.size());
  const Affine affine = checked_affine(value, quantization, 0);
  if (affine.scale == 0) fail(describe(value), " has the scale 0");
  return affine;
}

std::vector<Affine> channel_affines(const Value& value, size_t axis) {
  const Quantization& quantization = quantization_of(value);
  if (axis >= value.rank() || value.shape[axis] < 0)
    fail(describe(value), " of shape ", value.shape, " has no channels along axis ", axis);
  const size_t channels = value.shape[axis];
  if (quantization.scale.size() == 1) return std::vector(channels, checked_affine(value, quantization, 0));
  if (quantization.scale.size() != channels)
    fail(describe(value), " has ", quantization.scale.size(), " scales for ", channels, " channels");
  // Files in use give a vector the axis of the weights that it goes with.
  if (value.rank() > 1 && quantization.quantized_dimension != static_cast<int64_t>(axis))
    fail(describe(value), " must have its scales along axis ", axis, ", not ", quantization.quantized_dimension);
  std::vector<Affine> affines(channels);
  for (size_t i = 0; i < channels; ++i) affines[i] = checked_affine(value, quantization, i);
  return affines;
}

Range<float> activation_range(Activation activation) {
  switch (activation) {
    case Activation::NONE:
      return {-kInfinity, kInfinity};
    case Activation::RELU:
      return {0, kInfinity};
    case Activation::RELU_N1_TO_1:
      return {-1, 1};
    case Activation::RELU6:
      return {0, 6};
    default:
      fail("the fused activation ", activation, " is not supported");
  }
}

Range<int32_t> activation_range(Activation activation, const Value& quantized_output) {
  const Range<float> real = activation_range(activation);
  const Range<int32_t> whole = range_of(quantized_output.type);
  if (activation == Activation::NONE) return whole;
  const Affine affine = affine_of(quantized_output);
  return {affine.quantize(real.low, whole), affine.quantize(real.high, whole)};
}

void load_ints(TensorType type, const void* from, int64_t count, int32_t* to) {
  with_int_type(type, [&]<class T>(T) { std::copy_n(static_cast<const T*>(from), count, to); });
}

void store_ints(TensorType type, const int32_t* from, int64_t count, void* to) {
  const Range<int32_t> range = range_of(type);
  with_int_type(type, [&]<class T>(T) {
    for (int64_t i = 0; i < count; ++i) static_cast<T*>(to)[i] = static_cast<T>(range.clamp(from[i]));
  });
}

}  // namespace circleopt
