// QUANTIZE, DEQUANTIZE and FAKE_QUANT.
#include <array>

#include "ops/core/integer_kernels.h"
#include "ops/core/real.h"
#include "ops/math/integer_params.h"
#include "portable/scalar_float.h"

namespace circleopt {
namespace {

void quantize_shape(Call& call) { call.set(0, call.in(0).shape, call.out().type); }

void quantize(Call& call) {
  const Value &input = call.in(0), &out = call.out();
  const auto has_one_scale = [](const Value& value) {
    return value.quantization() && value.quantization()->scale.size() == 1 && value.type != TensorType::FLOAT32 &&
           value.type != TensorType::FLOAT16;
  };
  const simd::IntegerKernels* kernels = is_quantized_type(out.type) ? integer_kernels(call) : nullptr;
  const int64_t count = input.count();
  const auto stored_output = [&] {
    const Range<int32_t> range = range_of(out.type);
    return simd::StoredOutput{*stored_type(out.type), affine_of(out).zero_point, range.low, range.high};
  };
  if (kernels && input.type == TensorType::FLOAT32 && has_one_scale(out))
    return kernels->quantize(input.as<float>(), affine_of(out).scale, stored_output(), count, out.data);
  if (!has_one_scale(input) || !has_one_scale(out)) return store_reals(real_input(call, input), out);
  const co_rescale_params params = rescale_params(input, out);
  int32_t* values = call.scratch<int32_t>(count);
  load_ints(input.type, input.data, count, values);
  if (kernels && is_quantized_type(input.type)) {
    std::array<int32_t, 1 + simd::kIntegerSlack> bias, mantissas, shifts;
    bias.fill(static_cast<int32_t>(-params.input_offset));
    mantissas.fill(params.multiplier.mantissa);
    shifts.fill(params.multiplier.shift);
    return kernels->requantize({1, bias.data(), mantissas.data(), shifts.data(), false, stored_output()}, values, count,
                               out.data);
  }
  for (int64_t i = 0; i < count; ++i) values[i] = co_rescale(&params, values[i]);
  store_ints(out.type, values, count, out.data);
}

void dequantize_shape(Call& call) { call.set(0, call.in(0).shape, TensorType::FLOAT32); }

void dequantize(Call& call) { load_reals(call.in(0), call.out().as<float>()); }

void fake_quant_shape(Call& call) { call.set(0, call.in(0).shape); }

void fake_quant(Call& call) {
  const FakeQuantGrid grid = fake_quant_grid(call.op);
  const float* x = real_input(call, call.in(0));
  float* y = real_output(call, call.out());
  for (int64_t i = 0, count = call.out().count(); i < count; ++i)
    y[i] = co_fake_quant(x[i], grid.low, grid.high, grid.scale);
  store_reals(y, call.out());
}

const RegisterOps kOps = {
    {OpCode::QUANTIZE, {quantize_shape, quantize, kElementwise}},
    {OpCode::DEQUANTIZE, {dequantize_shape, dequantize, kElementwise}},
    {OpCode::FAKE_QUANT, {fake_quant_shape, fake_quant, kElementwise}},
};

}  // namespace
}  // namespace circleopt
