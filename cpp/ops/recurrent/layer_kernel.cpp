// The internal recurrent operator, computed plainly in float: one row of one step at a time.
#include "ops/recurrent/layer_kernel.h"

#include <algorithm>
#include <cmath>

#include "ops/nn/weights.h"
#include "ops/recurrent/layer.h"
#include "ops/recurrent/layer_integer.h"
#include "support/limits.h"

namespace circleopt {
namespace {

using namespace recurrent_operand;
using Floats = std::vector<float>;

float activate(co_activation activation, float x) {
  switch (activation) {
    case CO_ACT_RELU:
      return std::max(x, 0.0f);
    case CO_ACT_TANH:
      return std::tanh(x);
    case CO_ACT_SIGMOID:
      return logistic(x);
    case CO_ACT_HARD_SIGMOID_KERAS2:
      return std::clamp(x / 5 + 0.5f, 0.0f, 1.0f);
    case CO_ACT_HARD_SIGMOID_KERAS3:
      return std::clamp(x / 6 + 0.5f, 0.0f, 1.0f);
    default:
      return x;
  }
}

Floats reals(const Call& call, size_t index, int64_t size_if_absent = 0) {
  if (!call.has(index)) return Floats(size_if_absent);
  Floats values(call.in(index).count());
  load_reals(call.in(index), values.data());
  return values;
}

struct Matmul {
  Matmul(const Call& call, size_t weights_index, size_t bias_index, bool asymmetric)
      : weights(reals(call, weights_index)),
        bias(reals(call, bias_index, call.in(weights_index).shape[0])),
        depth(call.in(weights_index).shape[1]) {
    if (is_hybrid(call.in(kInput), call.in(weights_index)))
      rounding = asymmetric ? Rounding::kAsymmetric : Rounding::kSymmetric;
  }

  Floats operator()(const float* x) const {
    Floats rounded(depth);
    x = round_rows(rounding, x, depth, depth, rounded.data());
    Floats y = bias;
    for (size_t row = 0; row < y.size(); ++row)
      for (int64_t k = 0; k < depth; ++k) y[row] += weights[row * depth + k] * x[k];
    return y;
  }

  Floats weights, bias;
  int64_t depth;
  Rounding rounding = Rounding::kNone;
};

void step(const co_recurrent_cell& cell, const Floats& a, const Matmul& recurrent, float* h, float* c) {
  const int64_t units = recurrent.depth;
  const Floats b = recurrent(h);
  const auto gate = [&](int64_t index, int64_t unit) {
    return activate(cell.gate_activation, a[index * units + unit] + b[index * units + unit]);
  };
  Floats of_reset_state;
  if (cell.kind == CO_CELL_GRU && !cell.reset_after) {
    Floats reset_state(units);
    for (int64_t i = 0; i < units; ++i) reset_state[i] = gate(1, i) * h[i];
    of_reset_state = recurrent(reset_state.data());
  }
  for (int64_t i = 0; i < units; ++i) {
    const int64_t n = 2 * units + i;
    if (cell.kind == CO_CELL_SIMPLE) {
      h[i] = activate(cell.candidate_activation, a[i] + b[i]);
    } else if (cell.kind == CO_CELL_GRU) {
      const float from_state = cell.reset_after ? gate(1, i) * b[n] : of_reset_state[n];
      h[i] = gate(0, i) * h[i] + (1 - gate(0, i)) * activate(cell.candidate_activation, a[n] + from_state);
    } else {
      c[i] = gate(1, i) * c[i] + gate(0, i) * activate(cell.candidate_activation, a[n] + b[n]);
      if (cell.cell_clip > 0) c[i] = std::clamp(c[i], -cell.cell_clip, cell.cell_clip);
      h[i] = gate(3, i) * activate(cell.output_activation, c[i]);
    }
  }
}

Floats initial_state(const Call& call, size_t index) {
  const int64_t count = call.out(kFinalState).count();
  const Floats given = reals(call, index, 1);
  Floats state(count);
  for (int64_t i = 0; i < count; ++i) state[i] = given[i % given.size()];
  return state;
}

void store_final_state(const Call& call, const Floats& state, size_t output, size_t input) {
  store_reals(state.data(), call.out(output));
  if (call.has(input) && call.in(input).tensor->is_variable && !call.in(input).is_constant)
    store_reals(state.data(), call.in(input));
}

}  // namespace

void run_recurrent_layer(Call& call) {
  if (call.in(kInput).type != TensorType::FLOAT32) return run_integer_recurrent_layer(call);
  const RecurrentLayer layer = decode_recurrent_attributes(call.op.custom_options);
  const co_recurrent_cell& cell = layer.cell;
  const Matmul project(call, kInputWeights, kInputBias, layer.asymmetric_quantize_inputs);
  const Matmul recurrent(call, kRecurrentWeights, kRecurrentBias, layer.asymmetric_quantize_inputs);
  const int64_t steps = call.in(kInput).shape[layer.time_axis()];
  const int64_t batch = call.in(kInput).shape[layer.batch_axis()];
  const int64_t units = recurrent.depth;
  const float* x = real_input(call, call.in(kInput));
  float* y = real_output(call, call.out(kSequence));
  Floats h = initial_state(call, kInitialState);
  Floats c = initial_state(call, kInitialCell);
  for (int64_t row = 0; row < batch; ++row) {
    Floats output(units);
    for (int64_t i = 0; i < steps; ++i) {
      poll_interrupt();
      const int64_t t = cell.backward ? steps - 1 - i : i;
      const int64_t at = cell.time_major ? t * batch + row : row * steps + t;
      if (!call.has(kMask) || call.in(kMask).as<uint8_t>()[at]) {
        step(cell, project(x + at * project.depth), recurrent, &h[row * units], &c[row * units]);
        std::copy_n(&h[row * units], units, output.begin());
      } else if (cell.mask == CO_MASK_ZERO) {
        std::fill(output.begin(), output.end(), 0.0f);
      }
      std::copy(output.begin(), output.end(), y + at * units);
    }
  }
  store_reals(y, call.out(kSequence));
  store_final_state(call, h, kFinalState, kInitialState);
  if (cell.kind == CO_CELL_LSTM) store_final_state(call, c, kFinalCell, kInitialCell);
}

}  // namespace circleopt
