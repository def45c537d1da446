// PRELU: x above zero and alpha * x below, with broadcasting.
#include "ops/core/broadcast.h"
#include "ops/core/real.h"
#include "ops/math/integer_params.h"
#include "portable/scalar_float.h"

namespace circleopt {
namespace {

void prelu_shape(Call& call) { call.set(0, broadcast(call.in(0).shape, call.in(1).shape)); }

Broadcast pairs(const Call& call) { return {call.in(0).shape, call.in(1).shape, call.out().shape}; }

struct Slope {
  int32_t stored;
  const co_slopes_params* params;
};

// Circle's quantizer gives alpha a scale for each channel.
void quantized_prelu(Call& call) {
  const Value &input = call.in(0), &alpha = call.in(1), &out = call.out();
  const AffineRuns runs(alpha);
  std::vector<co_slopes_params> params;
  for (const Affine& affine : runs.affines)
    params.push_back(slopes_params(input, affine, activation_range(Activation::NONE), out));
  int32_t *x = call.scratch<int32_t>(input.count()), *stored = call.scratch<int32_t>(alpha.count());
  load_ints(input.type, input.data, input.count(), x);
  load_ints(alpha.type, alpha.data, alpha.count(), stored);
  Slope* slopes = call.scratch<Slope>(alpha.count());
  for (int64_t i = 0, count = alpha.count(); i < count; ++i)
    slopes[i] = {stored[i], &params[i / runs.run % params.size()]};
  int32_t* y = call.scratch<int32_t>(out.count());
  pairs(call).apply(x, slopes, y, [](int32_t value, const Slope& slope) {
    return co_quantized_prelu(slope.params, value, slope.stored);
  });
  store_ints(out.type, y, out.count(), out.data);
}

void prelu(Call& call) {
  if (is_quantized_type(call.in(0).type)) return quantized_prelu(call);
  const float *x = real_input(call, call.in(0)), *alpha = real_input(call, call.in(1));
  float* y = real_output(call, call.out());
  pairs(call).apply(x, alpha, y, [](float value, float slope) { return co_prelu(value, slope); });
  store_reals(y, call.out());
}

const RegisterOps kOps = {{OpCode::PRELU, {prelu_shape, prelu, kElementwise}}};

}  // namespace
}  // namespace circleopt
