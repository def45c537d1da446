// Functions of one element: mathematics and activations.
#include "ir/constants.h"
#include "ops/core/numbers.h"
#include "ops/core/real.h"
#include "ops/math/integer_params.h"
#include "portable/scalar_float.h"
#include "portable/scalar_integer.h"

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
  const co_slopes_params params = slopes_params(call.in(0), {std::abs(slope)}, limits, call.out());
  map_stored(call, [&](int32_t* values, int64_t count) {
    for (int64_t i = 0; i < count; ++i) values[i] = co_quantized_prelu(&params, values[i], slope < 0 ? -1 : 1);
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
template <float (*real)(float), int64_t (*integer)(int64_t)>
void signed_kernel(Call& call) {
  const Value& input = call.in(0);
  if (input.quantization() || !is_integer(input.type) || !fits_int64(input.type)) return real_kernel<real>(call);
  const int64_t* x = read_as<int64_t>(call, input);
  write_as<int64_t>(call, call.out(), [&](int64_t* y) { std::transform(x, x + input.count(), y, integer); });
}

float negate(float x) { return -x; }

void gelu(Call& call) { map_reals(call, call.op.int_option("approximate") ? each<co_tanh_gelu> : each<co_gelu>); }

template <float (*real)(float), int32_t (*tabled)(const co_sigmoid_s16_params*, int32_t)>
void sigmoid_kernel(Call& call) {
  const auto params = sigmoid_s16_params(call.in(0), call.out());
  if (!params) return real_kernel<real>(call);
  map_stored(call, [&](int32_t* values, int64_t count) {
    for (int64_t i = 0; i < count; ++i) values[i] = tabled(&*params, values[i]);
  });
}

OpDef unary(Kernel kernel) {
  return {[](Call& call) { call.set(0, call.in(0).shape); }, kernel, kElementwise};
}

const RegisterOps kOps = {
    {OpCode::ABS, unary(signed_kernel<fabsf, co_int_abs>)},
    {OpCode::NEG, unary(signed_kernel<negate, co_int_neg>)},
    {OpCode::SIGN, unary(signed_kernel<co_sign, co_int_sign>)},
    {OpCode::SQUARE, unary(signed_kernel<co_square, co_int_square>)},
    {OpCode::EXP, unary(real_kernel<expf>)},
    {OpCode::LOG, unary(real_kernel<logf>)},
    {OpCode::SQRT, unary(real_kernel<sqrtf>)},
    {OpCode::RSQRT, unary(real_kernel<co_rsqrt>)},
    {OpCode::SIN, unary(real_kernel<sinf>)},
    {OpCode::COS, unary(real_kernel<cosf>)},
    {OpCode::FLOOR, unary(real_kernel<floorf>)},
    {OpCode::CEIL, unary(real_kernel<ceilf>)},
    {OpCode::ROUND, unary(real_kernel<nearbyintf>)},
    {"Erf", unary(real_kernel<erff>)},
    {OpCode::LOGISTIC, unary(sigmoid_kernel<co_logistic, co_logistic_s16>)},
    {OpCode::TANH, unary(sigmoid_kernel<tanhf, co_tanh_s16>)},
    {OpCode::ELU, unary(real_kernel<co_elu>)},
    {OpCode::GELU, unary(gelu)},
    {OpCode::HARD_SWISH, unary(real_kernel<co_hard_swish>)},
    {OpCode::LEAKY_RELU, unary(leaky_relu)},
    {OpCode::RELU, unary(clamp_kernel<0, kNoLimit>)},
    {OpCode::RELU6, unary(clamp_kernel<0, 6>)},
    {OpCode::RELU_0_TO_1, unary(clamp_kernel<0, 1>)},
    {OpCode::RELU_N1_TO_1, unary(clamp_kernel<-1, 1>)},
};

}  // namespace
}  // namespace circleopt
