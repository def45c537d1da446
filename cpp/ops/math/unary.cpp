// Functions of one element: mathematics and activations.
#include "ir/constants.h"
#include "ops/core/numbers.h"
#include "ops/core/real.h"

namespace circleopt {
namespace {

using Kernel = void (*)(Call&);
using RealMap = void (*)(const float* x, int64_t count, float option, float* y);

constexpr int64_t kByteValues = 256;
constexpr int kNoLimit = -1;

template <float (*function)(float)>
void each(const float* x, int64_t count, float, float* y) {
  for (int64_t i = 0; i < count; ++i) y[i] = function(x[i]);
}

// Maps stored integers to stored integers. map(values, count) works in place: for an 8-bit type, once on all values.
template <class Map>
void map_stored(Call& call, Map map) {
  const Value &input = call.in(0), &out = call.out();
  const int64_t count = input.count();
  if (bit_width(input.type) != 8) {
    int32_t* values = call.scratch<int32_t>(count);
    load_ints(input.type, input.data, count, values);
    map(values, count);
    return store_ints(out.type, values, count, out.data);
  }
  const auto& table = call.cached<std::vector<uint8_t>>([&] {
    auto bytes = std::make_shared<std::vector<uint8_t>>(kByteValues);
    for (int byte = 0; byte < kByteValues; ++byte) (*bytes)[byte] = static_cast<uint8_t>(byte);
    int32_t values[kByteValues];
    load_ints(input.type, bytes->data(), kByteValues, values);
    map(values, kByteValues);
    store_ints(out.type, values, kByteValues, bytes->data());
    return bytes;
  });
  for (int64_t i = 0; i < count; ++i) out.as<uint8_t>()[i] = table[input.as<uint8_t>()[i]];
}

// A quantized result is the real one, rounded.
void map_reals(Call& call, RealMap map, float option = 0) {
  const Value &input = call.in(0), &out = call.out();
  if (!is_quantized_type(input.type) || !input.quantization()) {
    const float* x = real_input(call, input);
    float* y = real_output(call, out);
    map(x, input.count(), option, y);
    return store_reals(y, out);
  }
  const Affine from = affine_of(input), to = affine_of(out);
  const Range<int32_t> range = range_of(out.type);
  map_stored(call, [&](int32_t* values, int64_t count) {
    float* reals = call.scratch<float>(count);
    for (int64_t i = 0; i < count; ++i) reals[i] = from.dequantize(values[i]);
    map(reals, count, option, reals);
    for (int64_t i = 0; i < count; ++i) values[i] = to.quantize(reals[i], range);
  });
}

template <float (*function)(float)>
void real_kernel(Call& call) {
  map_reals(call, each<function>);
}

// A quantized function that is x above zero and slope * x below, then clamped, in TFLite's integer arithmetic.
void map_two_slopes(Call& call, float slope, Range<float> limits) {
  const Affine from = affine_of(call.in(0)), to = affine_of(call.out());
  const Range<int32_t> whole = range_of(call.out().type);
  map_stored(call, [&](int32_t* values, int64_t count) {
    const Multiplier above(from.scale / to.scale), below(from.scale * std::abs(slope) / to.scale);
    const int64_t low = to.quantize(limits.low, whole), high = to.quantize(limits.high, whole);
    for (int64_t i = 0; i < count; ++i) {
      const int32_t x = values[i] - from.zero_point;
      const int64_t y = x >= 0 ? above.apply(x) : below.apply(slope < 0 ? -x : x);
      values[i] = static_cast<int32_t>(std::clamp(y + to.zero_point, low, high));
    }
  });
}

template <int low, int high>
void clamp_kernel(Call& call) {
  static constexpr Range<float> kLimits{low, high == kNoLimit ? std::numeric_limits<float>::infinity() : high};
  if (is_quantized_type(call.in(0).type)) return map_two_slopes(call, 1, kLimits);
  map_reals(call, [](const float* x, int64_t count, float, float* y) {
    for (int64_t i = 0; i < count; ++i) y[i] = kLimits.clamp(x[i]);
  });
}

void leaky_relu(Call& call) {
  const float alpha = call.op.float_option("alpha");
  if (is_quantized_type(call.in(0).type)) return map_two_slopes(call, alpha, activation_range(Activation::NONE));
  const RealMap map = [](const float* x, int64_t count, float slope, float* y) {
    for (int64_t i = 0; i < count; ++i) y[i] = x[i] > 0 ? x[i] : x[i] * slope;
  };
  map_reals(call, map, alpha);
}

// For the functions that plain integers have too. They wrap around, as in two's complement.
template <float (*real)(float), uint64_t (*integer)(int64_t)>
void signed_kernel(Call& call) {
  const Value& input = call.in(0);
  if (input.quantization() || !is_integer(input.type) || !fits_int64(input.type)) return real_kernel<real>(call);
  const int64_t* x = read_as<int64_t>(call, input);
  write_as<int64_t>(call, call.out(), [&](int64_t* y) { std::transform(x, x + input.count(), y, integer); });
}

uint64_t negate_integer(int64_t x) { return -static_cast<uint64_t>(x); }
uint64_t abs_integer(int64_t x) { return x < 0 ? negate_integer(x) : x; }
uint64_t sign_integer(int64_t x) { return (x > 0) - (x < 0); }
uint64_t square_integer(int64_t x) { return static_cast<uint64_t>(x) * static_cast<uint64_t>(x); }

float negate(float x) { return -x; }
float sign(float x) { return static_cast<float>((x > 0) - (x < 0)); }
float square(float x) { return x * x; }
float rsqrt(float x) { return 1 / std::sqrt(x); }
float elu(float x) { return x < 0 ? std::expm1(x) : x; }
float hard_swish(float x) { return x * Range<float>{0, 6}.clamp(x + 3) / 6; }
float exact_gelu(float x) { return 0.5f * x * std::erfc(x * -0.70710678f); }
float tanh_gelu(float x) { return 0.5f * x * (1 + std::tanh(0.79788456f * (x + 0.044715f * x * x * x))); }

void gelu(Call& call) { map_reals(call, call.op.int_option("approximate") ? each<tanh_gelu> : each<exact_gelu>); }

// TFLite's 16-bit LOGISTIC and TANH both interpolate in a table of the sigmoid, which has 24 entries to the unit.
// `x` has `bits` bits below the table's index, and the result is the sigmoid of |x| times 2^(16 + bits).
int64_t table_sigmoid(int64_t x, int bits, int64_t saturated) {
  static const std::vector<int64_t> kTable = [] {
    const auto exact = [](double index) { return 65536 / (1 + std::exp(-index / 24)); };
    std::vector<int64_t> table(256);
    for (int i = 0; i < 256; ++i) {
      const double sag = exact(i) - (exact(i - 0.5) + exact(i + 0.5)) / 2;  // of a chord; half is made up for
      table[i] = std::llround(exact(i) + sag / 2);
    }
    table.back() = 65535;  // where it saturates
    return table;
  }();
  const int64_t index = std::abs(x) >> bits, fraction = std::abs(x) - (index << bits);
  return index >= 255 ? saturated : (kTable[index] << bits) + fraction * (kTable[index + 1] - kTable[index]);
}

int32_t logistic_q15(int64_t x) {
  const int64_t y = table_sigmoid(x, 9, 0x7fff << 10);
  return static_cast<int32_t>((x >= 0 ? y + 512 : (1 << 25) - y + 511) >> 10);
}

int32_t tanh_q15(int64_t x) {
  const int64_t y = table_sigmoid(x, 8, 0xffff << 8) - (1 << 23);
  return static_cast<int32_t>((x >= 0 ? y + 128 : 127 - y) >> 8);
}

template <float (*real)(float), int32_t (*q15)(int64_t)>
void sigmoid_kernel(Call& call) {
  const Value& input = call.in(0);
  const bool tabled = input.type == TensorType::INT16 && affine_of(input).zero_point == 0 &&
                      affine_of(input).scale < 1 && affine_of(call.out()) == Affine{1.0f / 32768, 0};
  if (!tabled) return real_kernel<real>(call);
  double factor = affine_of(input).scale * 4096.0 * 3;
  int shift = 0;
  for (; factor <= 32767 / 2.0 && shift <= 30; ++shift) factor *= 2;
  map_stored(call, [&](int32_t* values, int64_t count) {
    for (int64_t i = 0; i < count; ++i)
      values[i] = q15((values[i] * static_cast<int64_t>(factor) + (int64_t{1} << shift >> 1)) >> shift);
  });
}

OpDef unary(Kernel kernel) {
  return {[](Call& call) { call.set(0, call.in(0).shape); }, kernel, kElementwise};
}

const RegisterOps kOps = {
    {OpCode::ABS, unary(signed_kernel<fabsf, abs_integer>)},
    {OpCode::NEG, unary(signed_kernel<negate, negate_integer>)},
    {OpCode::SIGN, unary(signed_kernel<sign, sign_integer>)},
    {OpCode::SQUARE, unary(signed_kernel<square, square_integer>)},
    {OpCode::EXP, unary(real_kernel<expf>)},
    {OpCode::LOG, unary(real_kernel<logf>)},
    {OpCode::SQRT, unary(real_kernel<sqrtf>)},
    {OpCode::RSQRT, unary(real_kernel<rsqrt>)},
    {OpCode::SIN, unary(real_kernel<sinf>)},
    {OpCode::COS, unary(real_kernel<cosf>)},
    {OpCode::FLOOR, unary(real_kernel<floorf>)},
    {OpCode::CEIL, unary(real_kernel<ceilf>)},
    {OpCode::ROUND, unary(real_kernel<nearbyintf>)},
    {"Erf", unary(real_kernel<erff>)},
    {OpCode::LOGISTIC, unary(sigmoid_kernel<logistic, logistic_q15>)},
    {OpCode::TANH, unary(sigmoid_kernel<tanhf, tanh_q15>)},
    {OpCode::ELU, unary(real_kernel<elu>)},
    {OpCode::GELU, unary(gelu)},
    {OpCode::HARD_SWISH, unary(real_kernel<hard_swish>)},
    {OpCode::LEAKY_RELU, unary(leaky_relu)},
    {OpCode::RELU, unary(clamp_kernel<0, kNoLimit>)},
    {OpCode::RELU6, unary(clamp_kernel<0, 6>)},
    {OpCode::RELU_0_TO_1, unary(clamp_kernel<0, 1>)},
    {OpCode::RELU_N1_TO_1, unary(clamp_kernel<-1, 1>)},
};

}  // namespace
}  // namespace circleopt
