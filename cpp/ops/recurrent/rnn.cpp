// The recurrent operators without gates: RNN, UNIDIRECTIONAL_SEQUENCE_RNN and SVDF.
#include "ops/recurrent/stateful_cell.h"
#include "support/limits.h"

namespace circleopt {
namespace {

// The second matrix is an RNN's recurrent weights, or an SVDF's weights over time.
enum Operand : size_t { kInput, kWeights, kSecondWeights, kBias, kState };

Sequence sequence_of(const Call& call) { return {call, call.op.code == OpCode::RNN || call.op.code == OpCode::SVDF}; }

const float* real_bias(const Call& call) { return call.has(kBias) ? real_input(call, call.in(kBias)) : nullptr; }

void rnn_shape(Call& call) {
  const Sequence sequence = sequence_of(call);
  check_shape(call.in(kWeights), {kUnknown, sequence.width}, "weights");
  const int64_t units = call.in(kWeights).shape[0];
  check_shape(call.in(kSecondWeights), {units, units}, "recurrent weights");
  if (call.has(kBias)) check_size(call.in(kBias), units, "bias");
  check_size(call.in(kState), element_count({sequence.batch, units}), "state");
  call.set(0, with_width(call, units));
}

void rnn(Call& call) {
  const Value& out = call.out();
  if (out.count() == 0) return;
  const Sequence sequence = sequence_of(call);
  const int64_t units = out.shape.back();
  using Both = std::pair<Projection, Projection>;
  auto& [from_input, from_state] = call.cached<Both>([] { return std::make_shared<Both>(); });
  from_input.prepare(call, kWeights, sequence.rows());
  from_state.prepare(call, kSecondWeights, sequence.batch);

  float *y = real_output(call, out), *state = load_real_state(call, kState);
  float* fed_back = call.scratch<float>(sequence.batch * units);
  from_input.apply(real_input(call, call.in(kInput)), sequence.rows(), y);
  add_bias_and_clamp(y, out.count(), units, real_bias(call), activation_range(Activation::NONE));
  const Activation activation = call.op.activation();
  for (int64_t step = 0; step < sequence.steps; ++step) {
    poll_interrupt();
    from_state.apply(state, sequence.batch, fed_back);
    for (int64_t sample = 0; sample < sequence.batch; ++sample) {
      float* row = y + (sequence.first_row(step) + sample * sequence.row_step()) * units;
      for (int64_t i = 0; i < units; ++i) row[i] += fed_back[sample * units + i];
      activate(activation, row, units);
      std::copy_n(row, units, state + sample * units);
    }
  }
  store_real_state(call, kState, state);
  store_reals(y, out);
}

void svdf_shape(Call& call) {
  const Sequence sequence = sequence_of(call);
  check_shape(call.in(kWeights), {kUnknown, sequence.width}, "feature weights");
  const int64_t filters = call.in(kWeights).shape[0], rank = call.op.int_option("rank");
  check(rank >= 1 && (filters < 0 || filters % rank == 0), "the rank ", rank, " does not divide ", filters, " filters");
  check_shape(call.in(kSecondWeights), {filters, kUnknown}, "time weights");
  const int64_t memory = call.in(kSecondWeights).shape[1], units = filters < 0 ? kUnknown : filters / rank;
  check(memory != 0, "the time weights are empty");
  if (call.has(kBias)) check_size(call.in(kBias), units, "bias");
  check_size(call.in(kState), element_count({sequence.batch, filters, memory}), "state");
  call.set(0, with_width(call, units));
}

// Each filter remembers its latest features and weighs them over time. A unit is the sum of `rank` filters.
template <class T, class Sum>
void filter_over_time(const Call& call, const Sum* features, const T* time_weights, T* state, Sum* sums) {
  const int64_t filters = call.in(kSecondWeights).shape[0], memory = call.in(kSecondWeights).shape[1];
  const int64_t rank = call.op.int_option("rank"), count = call.out().count();
  std::fill_n(sums, count, 0);
  for (int64_t i = 0; i < count * rank; ++i, state += memory) {
    std::copy(state + 1, state + memory, state);
    state[memory - 1] = static_cast<T>(features[i]);
    const T* weights = time_weights + i % filters * memory;
    Sum sum = 0;
    for (int64_t t = 0; t < memory; ++t) sum += state[t] * weights[t];
    sums[i / rank] += sum;
  }
}

void float_svdf(Call& call) {
  const Value& out = call.out();
  auto& projection = call.cached<Projection>([] { return std::make_shared<Projection>(); });
  projection.prepare(call, kWeights, out.shape[0]);
  float* features = call.scratch<float>(out.shape[0] * call.in(kWeights).shape[0]);
  projection.apply(real_input(call, call.in(kInput)), out.shape[0], features);
  float *y = real_output(call, out), *state = load_real_state(call, kState);
  filter_over_time(call, features, FloatWeights::elements(call, call.in(kSecondWeights)), state, y);
  add_bias_and_clamp(y, out.count(), out.shape[1], real_bias(call), activation_range(Activation::NONE));
  activate(call.op.activation(), y, out.count());
  store_real_state(call, kState, state);
  store_reals(y, out);
}

// As in LiteRT and TFLite Micro, the output's range stands in for the activation.
void integer_svdf(Call& call) {
  const Value &input = call.in(kInput), &weights = call.in(kWeights), &out = call.out();
  const int64_t batch = out.shape[0], units = out.shape[1], filters = weights.shape[0], depth = weights.shape[1];
  const Affine remembered = affine_of(call.in(kState)), result = affine_of(out);
  const Multiplier to_state(affine_of(input).scale * affine_of(weights).scale / remembered.scale);
  const Multiplier to_output(remembered.scale * affine_of(call.in(kSecondWeights)).scale / result.scale);

  using Slot = std::shared_ptr<IntegerWeights>;
  auto& slot = call.cached<Slot>([] { return std::make_shared<Slot>(); });
  int64_t *features = call.scratch<int64_t>(batch * filters), *sums = call.scratch<int64_t>(out.count());
  prepare(slot, call, weights, {filters, depth})
      .multiply(0, IntegerWeights::elements(call, input), batch, depth, features, filters,
                input.type != TensorType::INT16);
  int16_t* state = load_centered_state(call, kState);
  const Range<int32_t> stored = range_of(call.in(kState).type);
  const Range<int32_t> centered{stored.low - remembered.zero_point, stored.high - remembered.zero_point};
  for (int64_t i = 0; i < batch * filters; ++i)
    features[i] = centered.clamp(to_state.apply(saturate<int32_t>(features[i])));
  filter_over_time(call, features, IntegerWeights::elements(call, call.in(kSecondWeights)), state, sums);

  const int32_t* bias = integer_bias(call, kBias);
  int32_t* y = call.scratch<int32_t>(out.count());
  for (int64_t i = 0; i < out.count(); ++i) {
    const int64_t scaled = to_output.apply(saturate<int32_t>(sums[i] + (bias ? bias[i % units] : 0)));
    y[i] = saturate<int32_t>(scaled + result.zero_point);
  }
  store_centered_state(call, kState, state);
  store_ints(out.type, y, out.count(), out.data);
}

void svdf(Call& call) {
  if (call.out().count() > 0) (is_quantized_type(call.out().type) ? integer_svdf : float_svdf)(call);
}

const RegisterOps kOps = {
    {OpCode::RNN, {rnn_shape, rnn, kWritesState}},
    {OpCode::UNIDIRECTIONAL_SEQUENCE_RNN, {rnn_shape, rnn, kWritesState}},
    {OpCode::SVDF, {svdf_shape, svdf, kWritesState}},
};

}  // namespace
}  // namespace circleopt
