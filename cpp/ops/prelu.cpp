// PRELU: x above zero and alpha * x below, with broadcasting.
#include "ops/real.h"

namespace circleopt {
namespace {

void prelu_shape(Call& call) { call.set(0, broadcast(call.in(0).shape, call.in(1).shape)); }

// Calls visit(place in the output, in the input, in alpha) for each element.
template <class Visit>
void for_each_pair(const Call& call, Visit visit) {
  const Shape &shape = call.out().shape, &input = call.in(0).shape, &alpha = call.in(1).shape;
  const auto row_size = [](const Shape& own) { return own.empty() ? 1 : own.back(); };
  const int64_t size = row_size(shape), input_step = row_size(input) > 1, alpha_step = row_size(alpha) > 1;
  for (int64_t first = 0, count = call.out().count(); first < count; first += size) {
    const int64_t x = broadcast_source(first, shape, input), a = broadcast_source(first, shape, alpha);
    for (int64_t i = 0; i < size; ++i) visit(first + i, x + i * input_step, a + i * alpha_step);
  }
}

// Circle's quantizer gives alpha a scale for each channel.
void quantized_prelu(Call& call) {
  const Value &input = call.in(0), &alpha = call.in(1), &out = call.out();
  const Affine from = affine_of(input), to = affine_of(out);
  const AffineRuns runs(alpha);
  const Multiplier above(from.scale / to.scale);
  int32_t *x = call.scratch<int32_t>(input.count()), *slopes = call.scratch<int32_t>(alpha.count());
  int32_t* y = call.scratch<int32_t>(out.count());
  load_ints(input.type, input.data, input.count(), x);
  load_ints(alpha.type, alpha.data, alpha.count(), slopes);
  Multiplier* below = call.scratch<Multiplier>(alpha.count());
  for (int64_t i = 0, count = alpha.count(); i < count; ++i) {
    slopes[i] = saturate<int32_t>(int64_t{slopes[i]} - runs.at(i).zero_point);
    below[i] = Multiplier(from.scale * runs.at(i).scale / to.scale);
  }
  for_each_pair(call, [&](int64_t i, int64_t in_input, int64_t in_alpha) {
    const int32_t value = x[in_input] - from.zero_point;
    const int64_t scaled =
        value >= 0 ? above.apply(value) : below[in_alpha].apply(saturate<int32_t>(int64_t{value} * slopes[in_alpha]));
    y[i] = saturate<int32_t>(scaled + to.zero_point);
  });
  store_ints(out.type, y, out.count(), out.data);
}

void prelu(Call& call) {
  if (is_quantized_type(call.in(0).type)) return quantized_prelu(call);
  const float *x = real_input(call, call.in(0)), *alpha = real_input(call, call.in(1));
  float* y = real_output(call, call.out());
  for_each_pair(call, [&](int64_t i, int64_t in_input, int64_t in_alpha) {
    y[i] = x[in_input] >= 0 ? x[in_input] : x[in_input] * alpha[in_alpha];
  });
  store_reals(y, call.out());
}

const RegisterOps kOps = {{OpCode::PRELU, {prelu_shape, prelu, kElementwise}}};

}  // namespace
}  // namespace circleopt
