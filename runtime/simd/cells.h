// The elementwise part of a step, for each cell. recurrent_cell.h has the equations.
// Each is two short loops, whose iterations overlap better than those of one long loop.
#pragma once

#include "simd/activations.h"

namespace circleopt::simd {
namespace {

// Some blocks of units of one row.
struct Update {
  int64_t blocks;
  const float* a;  // W x + bw, in blocks of gates
  float* b;        // U h + bu, likewise; it is overwritten
  const float* hidden;
  float* next_hidden;  // May be `hidden`.
  float* cell;
};

CIRCLEOPT_INLINE Floats vector_at(const float* row, int64_t index) { return load(row + index * kLanes); }
CIRCLEOPT_INLINE void set_vector(float* row, int64_t index, Floats value) { store(row + index * kLanes, value); }

template <class Activations>
CIRCLEOPT_INLINE void update_gru(const co_recurrent_cell& cell, const Update& update) {
  const Activations f(cell);
  const auto [blocks, a, b, hidden, next_hidden, unused] = update;
  for (int64_t i = 0; i < blocks; ++i) {
    set_vector(b, 3 * i + 1, f.gate(vector_at(a, 3 * i + 1) + vector_at(b, 3 * i + 1)));
  }
  for (int64_t i = 0; i < blocks; ++i) {
    set_vector(b, 3 * i, f.gate(vector_at(a, 3 * i) + vector_at(b, 3 * i)));
  }
  for (int64_t i = 0; i < blocks; ++i) {
    const Floats z = vector_at(b, 3 * i), r = vector_at(b, 3 * i + 1);
    const Floats n = f.candidate(vector_at(a, 3 * i + 2) + r * vector_at(b, 3 * i + 2));
    set_vector(next_hidden, i, (1.0f - z) * n + z * vector_at(hidden, i));
  }
}

template <class Activations>
CIRCLEOPT_INLINE void update_lstm(const co_recurrent_cell& cell, const Update& update) {
  const Activations f(cell);
  const auto [blocks, a, b, unused, next_hidden, state] = update;
  const float clip = cell.cell_clip;
  for (int64_t i = 0; i < blocks; ++i) {
    const Floats input = f.gate(vector_at(a, 4 * i) + vector_at(b, 4 * i));
    const Floats forget = f.gate(vector_at(a, 4 * i + 1) + vector_at(b, 4 * i + 1));
    const Floats candidate = f.candidate(vector_at(a, 4 * i + 2) + vector_at(b, 4 * i + 2));
    const Floats c = input * candidate + forget * vector_at(state, i);
    set_vector(state, i, clip > 0 ? at_most(at_least(c, splat(-clip)), splat(clip)) : c);
  }
  for (int64_t i = 0; i < blocks; ++i) {
    const Floats output = f.gate(vector_at(a, 4 * i + 3) + vector_at(b, 4 * i + 3));
    set_vector(next_hidden, i, output * f.output(vector_at(state, i)));
  }
}

void update_simple(const co_recurrent_cell& cell, const Update& update) {
  const AnyActivations f(cell);
  const auto [blocks, a, b, unused, next_hidden, no_cell] = update;
  for (int64_t i = 0; i < blocks; ++i) set_vector(next_hidden, i, f.candidate(vector_at(a, i) + vector_at(b, i)));
}

// The first half of a GRU with the reset before the matmul: `b` has two gates. It gives r * h, and leaves z in `b`.
void reset_hidden(const co_recurrent_cell& cell, const Update& update) {
  const AnyActivations f(cell);
  const auto [blocks, a, b, hidden, reset, unused] = update;
  for (int64_t i = 0; i < blocks; ++i) {
    set_vector(reset, i, f.gate(vector_at(a, 3 * i + 1) + vector_at(b, 2 * i + 1)) * vector_at(hidden, i));
    set_vector(b, 2 * i, f.gate(vector_at(a, 3 * i) + vector_at(b, 2 * i)));
  }
}

// The second half, from `candidates` = Un (r * h) + bun.
void update_reset_gru(const co_recurrent_cell& cell, const Update& update, const float* candidates) {
  const AnyActivations f(cell);
  const auto [blocks, a, b, hidden, next_hidden, unused] = update;
  for (int64_t i = 0; i < blocks; ++i) {
    const Floats z = vector_at(b, 2 * i);
    const Floats n = f.candidate(vector_at(a, 3 * i + 2) + vector_at(candidates, i));
    set_vector(next_hidden, i, (1.0f - z) * n + z * vector_at(hidden, i));
  }
}

bool has_standard_activations(const co_recurrent_cell& cell) {
  return cell.gate_activation == CO_ACT_SIGMOID && cell.candidate_activation == CO_ACT_TANH &&
         (cell.kind != CO_CELL_LSTM || cell.output_activation == CO_ACT_TANH);
}

using UpdateFunction = void (*)(const co_recurrent_cell&, const Update&);

// For every cell whose step has one matmul.
UpdateFunction update_function(const co_recurrent_cell& cell) {
  if (cell.kind == CO_CELL_SIMPLE) return update_simple;
  const bool is_standard = has_standard_activations(cell);
  if (cell.kind == CO_CELL_GRU) return is_standard ? update_gru<StandardActivations> : update_gru<AnyActivations>;
  return is_standard ? update_lstm<StandardActivations> : update_lstm<AnyActivations>;
}

}  // namespace
}  // namespace circleopt::simd
