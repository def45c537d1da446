// The plain twins of the tuned kernels: the definitions as loops, with sums in double precision.
#include <cmath>

#include "simd/internal.h"

namespace circleopt::simd {
namespace {

double output_of(const Panels& panels, int64_t index, const float* x) {
  const auto* bias = reinterpret_cast<const float*>(panels.data + index * panels.panel_bytes);
  const float* weights = bias + 1;
  double sum = *bias;
  for (int64_t k = 0; k < panels.depth; ++k) sum += static_cast<double>(x[k]) * weights[k];
  return sum;
}

double activate(co_activation activation, double x) {
  switch (activation) {
    case CO_ACT_RELU:
      return x < 0 ? 0 : x;
    case CO_ACT_TANH:
      return std::tanh(x);
    case CO_ACT_SIGMOID:
      return 1 / (1 + std::exp(-x));
    case CO_ACT_HARD_SIGMOID_KERAS2:
      return std::clamp(x / 5 + 0.5, 0.0, 1.0);
    case CO_ACT_HARD_SIGMOID_KERAS3:
      return std::clamp(x / 6 + 0.5, 0.0, 1.0);
    case CO_ACT_LINEAR:
      break;
  }
  return x;
}

// The row as the matrix sees it: for int8 weights, rounded to 8 bits. A row that is not finite becomes NaN.
const float* operand(const co_simd_layer& layer, const Panels& panels, const float* x, float* rounded) {
  if (panels.type != CO_WEIGHTS_INT8) return x;
  float below = 0, above = 0;
  for (int64_t k = 0; k < panels.depth; ++k) {
    below = std::max(below, -x[k]);
    above = std::isnan(x[k]) ? INFINITY : std::max(above, x[k]);
  }
  const bool asymmetric = layer.asymmetric_quantize_inputs;
  const float range = std::max(asymmetric ? below + above : std::max(below, above), 1e-35f);
  const float levels = asymmetric ? 255 : 127;
  const double inverse = levels / range;
  const double zero_point = asymmetric ? std::nearbyint(below * inverse) - 128 : 0;
  for (int64_t k = 0; k < panels.depth; ++k) {
    const double stored = std::clamp(std::nearbyint(x[k] * inverse) + zero_point, -128.0, 127.0);
    rounded[k] = std::isinf(range) ? NAN : static_cast<float>(stored - zero_point) * (range / levels);
  }
  return rounded;
}

// One row of the batch.
struct Row {
  Row(const co_simd_layer& layer, Carver& memory) : layer(layer) {
    for (float** array : {&hidden, &cell_state, &next_hidden, &reset, &rounded_hidden, &rounded_reset}) {
      *array = memory.take<float>(layer.cell.units);
    }
    rounded_input = memory.take<float>(layer.cell.inputs);
  }

  void step(const float* input) {
    const co_recurrent_cell& cell = layer.cell;
    const int64_t units = cell.units;
    const float* x = operand(layer, layer.input, input, rounded_input);
    const float* h = operand(layer, layer.recurrent, hidden, rounded_hidden);
    const auto a = [&](int gate, int64_t i) { return output_of(layer.input, gate * units + i, x); };
    const auto b = [&](int gate, int64_t i) { return output_of(layer.recurrent, gate * units + i, h); };
    const auto gate = [&](int index, int64_t i) { return activate(cell.gate_activation, a(index, i) + b(index, i)); };
    const auto candidate = [&](double sum) { return activate(cell.candidate_activation, sum); };

    const float* reset_hidden = nullptr;
    if (cell.kind == CO_CELL_GRU && !cell.reset_after) {
      for (int64_t i = 0; i < units; ++i) reset[i] = static_cast<float>(gate(1, i) * hidden[i]);
      reset_hidden = operand(layer, layer.candidate, reset, rounded_reset);
    }
    for (int64_t i = 0; i < units; ++i) {
      if (cell.kind == CO_CELL_SIMPLE) {
        next_hidden[i] = static_cast<float>(candidate(a(0, i) + b(0, i)));
      } else if (cell.kind == CO_CELL_GRU) {
        const double z = gate(0, i);
        const double from_hidden = reset_hidden ? output_of(layer.candidate, i, reset_hidden) : gate(1, i) * b(2, i);
        next_hidden[i] = static_cast<float>(z * hidden[i] + (1 - z) * candidate(a(2, i) + from_hidden));
      } else {
        double c = gate(1, i) * cell_state[i] + gate(0, i) * candidate(a(2, i) + b(2, i));
        if (cell.cell_clip > 0) c = std::clamp<double>(c, -cell.cell_clip, cell.cell_clip);
        cell_state[i] = static_cast<float>(c);
        next_hidden[i] = static_cast<float>(gate(3, i) * activate(cell.output_activation, c));
      }
    }
    std::swap(hidden, next_hidden);
  }

  const co_simd_layer& layer;
  float *hidden, *cell_state, *next_hidden, *reset;
  float *rounded_input, *rounded_hidden, *rounded_reset;
};

void load_state(const co_simd_state& state, int64_t row, int64_t units, float* to) {
  for (int64_t i = 0; i < units; ++i)
    to[i] = state.initial ? state.initial[(state.broadcast ? 0 : row * units) + i] : 0;
}

}  // namespace

void reference_multiply(const Product& p) {
  for (int64_t row = 0; row < p.rows; ++row) {
    const auto* x = reinterpret_cast<const float*>(p.x + row * p.x_stride_bytes);
    for (int64_t n = 0; n < p.panels.outputs; ++n)
      p.y[row * p.y_stride + n] = static_cast<float>(output_of(p.panels, n, x));
  }
}

int64_t reference_scratch_bytes(const co_simd_layer& layer) {
  Carver sizes(nullptr);
  const Row row(layer, sizes);
  return sizes.bytes();
}

void reference_run(const co_simd_layer& layer, const co_simd_call& call, void* scratch) {
  const co_recurrent_cell& cell = layer.cell;
  const int64_t units = cell.units;
  const bool is_lstm = cell.kind == CO_CELL_LSTM;
  Carver memory(scratch);
  Row state(layer, memory);
  for (int64_t row = 0; row < call.batch; ++row) {
    load_state(call.hidden, row, units, state.hidden);
    if (is_lstm) load_state(call.cell, row, units, state.cell_state);
    bool has_output = false;
    for (int64_t i = 0; i < call.steps; ++i) {
      if (call.is_cancelled && call.is_cancelled(call.cancel_context)) return;
      const int64_t step = cell.backward ? call.steps - 1 - i : i;
      const int64_t at = cell.time_major ? step * call.batch + row : row * call.steps + step;
      const bool is_live = cell.mask == CO_MASK_NONE || call.mask[at];
      if (is_live) state.step(call.input + at * cell.inputs);
      has_output = is_live || (has_output && cell.mask == CO_MASK_REPEAT);
      for (int64_t k = 0; call.sequence && k < units; ++k)
        call.sequence[at * units + k] = has_output ? state.hidden[k] : 0;
    }
    if (call.hidden.final) std::copy_n(state.hidden, units, call.hidden.final + row * units);
    if (is_lstm && call.cell.final) std::copy_n(state.cell_state, units, call.cell.final + row * units);
  }
}

}  // namespace circleopt::simd
