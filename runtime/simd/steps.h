// What the methods of stepping share: the loop over a layer's steps, with its mask and its output sequence, and the end
// of a step.
#pragma once

#include "simd/cells.h"
#include "simd/row_sums.h"

namespace circleopt::simd {
namespace {

CIRCLEOPT_INLINE bool is_masked(const Recurrence& job, int64_t step, int64_t row) {
  return job.mask && !job.mask[step * job.step_stride + row * job.row_stride];
}

CIRCLEOPT_INLINE void write_sequence(const Recurrence& job, int64_t step, int64_t row) {
  const co_recurrent_cell& cell = job.layer->cell;
  const int64_t units = cell.units, whole = units & -kLanes;
  float* y = job.sequence + (step * job.step_stride + row * job.row_stride) * units;
  const float* from = job.hidden + row * job.layer->padded_units;
  if (is_masked(job, step, row)) {
    if (cell.mask == CO_MASK_ZERO || step == 0) {
      __builtin_memset(y, 0, units * sizeof(float));
      return;
    }
    from = y - job.step_stride * units;
  }
  for (int64_t i = 0; i < whole; i += kLanes) {
    store(y + i, load(from + i));
    asm("");  // Else the loop becomes a call of memcpy.
  }
  if (whole < units) copy_part(y + whole, from + whole, units - whole);
}

// Finishes the step of one row for the units from `first` on, whose U h + bu are row 0 of `sums`. The usual activations
// are inlined, so that the sums reach them in registers.
template <int Gates, int Blocks, int Rows>
CIRCLEOPT_INLINE void update_from_sums(const Recurrence& job, const RowSums<Gates, Blocks, Rows>& sums, const float* a,
                                       int64_t first, float* next_hidden) {
  const co_recurrent_cell& cell = job.layer->cell;
  const auto update_from = [&](float* gates) {
    return Update{Blocks, a + first * Gates, gates, job.hidden + first, next_hidden + first, job.cell + first};
  };
  if (!has_standard_activations(cell)) {
    sums.finish(0, job.gates);
    return update_function(cell)(cell, update_from(job.gates));
  }
  float gates[Gates * Blocks * kLanes];
  sums.finish(0, gates);
  if constexpr (Gates == 3) {
    update_gru<StandardActivations>(cell, update_from(gates));
  } else {
    update_lstm<StandardActivations>(cell, update_from(gates));
  }
}

// Calls advance(step, its projected input), which updates the states. A single row that is masked skips the call.
template <class Advance>
CIRCLEOPT_INLINE void for_each_step(Recurrence& job, Advance advance) {
  const float* a = job.projected;
  const int64_t end = job.first_step + job.steps;
  for (int64_t step = job.first_step; step < end; ++step) {
    if (job.rows > 1 || !is_masked(job, step, 0)) {
      advance(step, a);
      job.backwards = !job.backwards;
    }
    for (int64_t row = 0; job.sequence && row < job.rows; ++row) write_sequence(job, step, row);
    a += job.rows * job.layer->input.outputs;
  }
}

}  // namespace
}  // namespace circleopt::simd
