// Operators that work on whole rows or planes: softmaxes, normalizations, and the rotary embedding.
// But for TFLite's own integer softmaxes, they compute in float, and a quantized result is the real one, rounded.
#include "ops/core/real.h"
#include "ops/math/integer_params.h"

namespace circleopt {
namespace {

// Calls visit(x, y, size) on each stretch of `size` elements of the first operand and the output.
template <class Visit>
void for_each_block(Call& call, int64_t size, Visit visit) {
  const float* x = real_input(call, call.in(0));
  float* y = real_output(call, call.out());
  for (int64_t first = 0, count = call.out().count(); first < count; first += size) visit(x + first, y + first, size);
  store_reals(y, call.out());
}

template <class Visit>
void for_each_row(Call& call, Visit visit) {
  for_each_block(call, call.in(0).shape.back(), visit);
}

double sum_of_squares(const float* x, int64_t count) {
  double sum = 0;
  for (int64_t i = 0; i < count; ++i) sum += static_cast<double>(x[i]) * x[i];
  return sum;
}

void rows_shape(Call& call) {
  check(call.in(0).rank() >= 1, "the input must have rank 1 or more");
  call.set(0, call.in(0).shape, result_type(call, call.in(0)));
}

// Gives whether the operands are those of an integer kernel.
bool integer_softmax(Call& call, float beta) {
  const Value& input = call.in(0);
  const Value& out = call.out();
  const auto narrow = softmax_8_params(input, beta, out);
  const auto wide = softmax_16_params(input, beta, out);
  if (!narrow && !wide) return false;
  for (int64_t first = 0, count = out.count(); first < count; first += input.shape.back()) {
    if (narrow) co_softmax_8(&*narrow, input.as<char>() + first, out.as<char>() + first * element_size(out.type));
    if (wide) co_softmax_16(&*wide, input.as<int16_t>() + first, out.as<int16_t>() + first);
  }
  return true;
}

void softmax(Call& call) {
  const float beta = call.op.float_option("beta");
  if (integer_softmax(call, beta)) return;
  for_each_row(call, [&](const float* x, float* y, int64_t size) {
    const float top = beta < 0 ? *std::min_element(x, x + size) : *std::max_element(x, x + size);
    double sum = 0;
    for (int64_t i = 0; i < size; ++i) sum += y[i] = std::exp((x[i] - top) * beta);
    for (int64_t i = 0; i < size; ++i) y[i] /= static_cast<float>(sum);
  });
}

void log_softmax(Call& call) {
  for_each_row(call, [](const float* x, float* y, int64_t size) {
    const float top = *std::max_element(x, x + size);
    double sum = 0;
    for (int64_t i = 0; i < size; ++i) sum += std::exp(x[i] - top);
    const auto log_sum = static_cast<float>(std::log(sum));
    for (int64_t i = 0; i < size; ++i) y[i] = x[i] - top - log_sum;
  });
}

void l2_normalization(Call& call) {
  constexpr float kMinNorm = 1e-6f;
  const Range<float> range = activation_range(call.op.activation());
  for_each_row(call, [&](const float* x, float* y, int64_t size) {
    const float norm = std::max(static_cast<float>(std::sqrt(sum_of_squares(x, size))), kMinNorm);
    for (int64_t i = 0; i < size; ++i) y[i] = range.clamp(x[i] / norm);
  });
}

void local_response_normalization(Call& call) {
  const int64_t radius = call.op.int_option("radius");
  const float bias = call.op.float_option("bias"), alpha = call.op.float_option("alpha");
  const float beta = call.op.float_option("beta");
  check(radius >= 0, "the radius cannot be ", radius);
  for_each_row(call, [&](const float* x, float* y, int64_t size) {
    for (int64_t i = 0; i < size; ++i) {
      const int64_t first = std::max<int64_t>(i - radius, 0), end = std::min(i + radius + 1, size);
      y[i] = x[i] * std::pow(bias + alpha * static_cast<float>(sum_of_squares(x + first, end - first)), -beta);
    }
  });
}

// An operand with a number for each channel, or one for all.
class PerChannel {
 public:
  PerChannel(const Call& call, size_t index)
      : values_(real_input(call, call.in(index))), step_(call.in(index).count() != 1) {}
  float operator[](int64_t channel) const { return values_[channel * step_]; }

  static void check_fits(const Value& value, int64_t channels, std::string_view role) {
    if (value.count() != 1) check_size(value, channels, role);
  }

 private:
  const float* values_;
  int64_t step_;
};

// Rank 4 is [N, H, W, C], and rank 3 is [N, C, D].
void instance_norm_shape(Call& call) {
  const Shape& shape = call.in(0).shape;
  check(shape.size() == 3 || shape.size() == 4, "the input must have rank 3 or 4, not the shape ", shape);
  const int64_t channels = shape[shape.size() == 4 ? 3 : 1];
  PerChannel::check_fits(call.in(1), channels, "gamma");
  PerChannel::check_fits(call.in(2), channels, "beta");
  call.set(0, shape);
}

void instance_norm(Call& call) {
  const Shape& shape = call.in(0).shape;
  const bool channels_last = shape.size() == 4;
  const int64_t channels = shape[channels_last ? 3 : 1], step = channels_last ? channels : 1;
  const PerChannel gamma(call, 1), beta(call, 2);
  const float epsilon = call.op.float_option("epsilon");
  const Range<float> range = activation_range(call.op.activation());
  for_each_block(call, element_count(shape, 1), [&](const float* x, float* y, int64_t size) {
    const int64_t count = size / channels;
    for (int64_t channel = 0; channel < channels; ++channel) {
      const int64_t first = channels_last ? channel : channel * count, end = first + count * step;
      double mean = 0, variance = 0;
      for (int64_t i = first; i < end; i += step) mean += x[i];
      mean /= static_cast<double>(count);
      for (int64_t i = first; i < end; i += step) variance += (x[i] - mean) * (x[i] - mean);
      const double factor = gamma[channel] / std::sqrt(variance / static_cast<double>(count) + epsilon);
      for (int64_t i = first; i < end; i += step)
        y[i] = range.clamp(static_cast<float>((x[i] - mean) * factor + beta[channel]));
    }
  });
}

void rms_norm_shape(Call& call) {
  rows_shape(call);
  PerChannel::check_fits(call.in(1), call.in(0).shape.back(), "gamma");
}

void rms_norm(Call& call) {
  const PerChannel gamma(call, 1);
  const float epsilon = call.op.float_option("epsilon");
  for_each_row(call, [&](const float* x, float* y, int64_t size) {
    const auto root = static_cast<float>(std::sqrt(sum_of_squares(x, size) / static_cast<double>(size) + epsilon));
    for (int64_t i = 0; i < size; ++i) y[i] = gamma[i] * (x[i] / root);
  });
}

// The tables of sines and cosines are as long as a row, and broadcast along the other axes.
void rope_shape(Call& call) {
  rows_shape(call);
  const Shape& shape = call.in(0).shape;
  check(shape.back() < 0 || shape.back() % 2 == 0, "the last dimension of the input must be even, not ", shape.back());
  for (size_t index : {1, 2}) {
    const Shape& table = call.in(index).shape;
    check(!table.empty() && dims_fit(table.back(), shape.back()) && shapes_fit(broadcast(shape, table), shape),
          "a table of shape ", table, " does not fit an input of shape ", shape);
  }
}

void rope(Call& call) {
  const bool halves = static_cast<RoPEMode>(call.op.int_option("mode")) == RoPEMode::GPT_NEOX;
  const float *sines = real_input(call, call.in(1)), *cosines = real_input(call, call.in(2));
  const Shape& shape = call.in(0).shape;
  int64_t first = 0;
  for_each_row(call, [&](const float* x, float* y, int64_t size) {
    const float* sine = sines + broadcast_source(first, shape, call.in(1).shape);
    const float* cosine = cosines + broadcast_source(first, shape, call.in(2).shape);
    for (int64_t pair = 0; pair < size / 2; ++pair) {
      const int64_t a = halves ? pair : 2 * pair, b = halves ? pair + size / 2 : a + 1;
      y[a] = x[a] * cosine[a] - x[b] * sine[a];
      y[b] = x[b] * cosine[b] + x[a] * sine[b];
    }
    first += size;
  });
}

const RegisterOps kOps = {
    {OpCode::SOFTMAX, {rows_shape, softmax}},
    {OpCode::LOG_SOFTMAX, {rows_shape, log_softmax}},
    {OpCode::L2_NORMALIZATION, {rows_shape, l2_normalization}},
    {OpCode::LOCAL_RESPONSE_NORMALIZATION, {rows_shape, local_response_normalization}},
    {OpCode::INSTANCE_NORM, {instance_norm_shape, instance_norm}},
    {OpCode::RMS_NORM, {rms_norm_shape, rms_norm}},
    {OpCode::ROPE, {rope_shape, rope}},
};

}  // namespace
}  // namespace circleopt
