// QUANTIZE, DEQUANTIZE and FAKE_QUANT.
#include "ops/core/real.h"

namespace circleopt {
namespace {

void quantize_shape(Call& call) { call.set(0, call.in(0).shape, call.out().type); }

void quantize(Call& call) {
  const Value &input = call.in(0), &out = call.out();
  const auto has_one_scale = [](const Value& value) {
    return value.quantization() && value.quantization()->scale.size() == 1 && value.type != TensorType::FLOAT32 &&
           value.type != TensorType::FLOAT16;
  };
  if (!has_one_scale(input) || !has_one_scale(out)) return store_reals(real_input(call, input), out);
  const Affine from = affine_of(input), to = affine_of(out);
  const Multiplier multiplier(static_cast<double>(from.scale) / to.scale);
  const int64_t count = input.count();
  int32_t* values = call.scratch<int32_t>(count);
  load_ints(input.type, input.data, count, values);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t scaled = multiplier.apply(saturate<int32_t>(int64_t{values[i]} - from.zero_point));
    values[i] = saturate<int32_t>(scaled + to.zero_point);
  }
  store_ints(out.type, values, count, out.data);
}

void dequantize_shape(Call& call) { call.set(0, call.in(0).shape, TensorType::FLOAT32); }

void dequantize(Call& call) { load_reals(call.in(0), call.out().as<float>()); }

void fake_quant_shape(Call& call) { call.set(0, call.in(0).shape); }

// Rounds to the grid of `num_bits` bits between min and max, which is first moved so that zero lies on it.
void fake_quant(Call& call) {
  const int64_t bits = call.op.int_option("num_bits");
  const float min = call.op.float_option("min"), max = call.op.float_option("max");
  check(bits >= 2 && bits <= 16, "num_bits must be from 2 to 16, not ", bits);
  check(min < max, "min must be below max, but they are ", min, " and ", max);
  const Range<float> grid{call.op.int_option("narrow_range") ? 1.0f : 0.0f, static_cast<float>((1 << bits) - 1)};
  const float scale = (max - min) / (grid.high - grid.low), inverse = 1 / scale;
  const float zero_point = std::round(grid.clamp(grid.low - min / scale));
  const Range<float> range{(grid.low - zero_point) * scale, (grid.high - zero_point) * scale};
  const float* x = real_input(call, call.in(0));
  float* y = real_output(call, call.out());
  for (int64_t i = 0, count = call.out().count(); i < count; ++i)
    y[i] = std::round((range.clamp(x[i]) - range.low) * inverse) * scale + range.low;
  store_reals(y, call.out());
}

const RegisterOps kOps = {
    {OpCode::QUANTIZE, {quantize_shape, quantize, kElementwise}},
    {OpCode::DEQUANTIZE, {dequantize_shape, dequantize, kElementwise}},
    {OpCode::FAKE_QUANT, {fake_quant_shape, fake_quant, kElementwise}},
};

}  // namespace
}  // namespace circleopt
