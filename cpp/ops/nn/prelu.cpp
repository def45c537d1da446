// PRELU: x above zero and alpha * x below, with broadcasting.
#include "ops/core/broadcast.h"
#include "ops/core/real.h"

namespace circleopt {
namespace {

void prelu_shape(Call& call) { call.set(0, broadcast(call.in(0).shape, call.in(1).shape)); }

Broadcast pairs(const Call& call) { return {call.in(0).shape, call.in(1).shape, call.out().shape}; }

struct Slope {
  int32_t stored;  // less its zero point
  Multiplier multiplier;
};

// Circle's quantizer gives alpha a scale for each channel.
void quantized_prelu(Call& call) {
  const Value &input = call.in(0), &alpha = call.in(1), &out = call.out();
  const Affine from = affine_of(input), to = affine_of(out);
  const AffineRuns runs(alpha);
  const Multiplier above(from.scale / to.scale);
  int32_t *x = call.scratch<int32_t>(input.count()), *stored = call.scratch<int32_t>(alpha.count());
  load_ints(input.type, input.data, input.count(), x);
  load_ints(alpha.type, alpha.data, alpha.count(), stored);
  Slope* slopes = call.scratch<Slope>(alpha.count());
  for (int64_t i = 0, count = alpha.count(); i < count; ++i) {
    const Affine& affine = runs.at(i);
    slopes[i] = {saturate<int32_t>(int64_t{stored[i]} - affine.zero_point),
                 Multiplier(from.scale * affine.scale / to.scale)};
  }
  int32_t* y = call.scratch<int32_t>(out.count());
  pairs(call).apply(x, slopes, y, [&](int32_t value, const Slope& slope) {
    value -= from.zero_point;
    const int64_t scaled =
        value >= 0 ? above.apply(value) : slope.multiplier.apply(saturate<int32_t>(int64_t{value} * slope.stored));
    return saturate<int32_t>(scaled + to.zero_point);
  });
  store_ints(out.type, y, out.count(), out.data);
}

void prelu(Call& call) {
  if (is_quantized_type(call.in(0).type)) return quantized_prelu(call);
  const float *x = real_input(call, call.in(0)), *alpha = real_input(call, call.in(1));
  float* y = real_output(call, call.out());
  pairs(call).apply(x, alpha, y, [](float value, float slope) { return value >= 0 ? value : value * slope; });
  store_reals(y, call.out());
}

const RegisterOps kOps = {{OpCode::PRELU, {prelu_shape, prelu, kElementwise}}};

}  // namespace
}  // namespace circleopt
