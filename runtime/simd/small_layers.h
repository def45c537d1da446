// One row's steps in a layer so small that all its gates fit in the registers.
//
// Each step waits on the last, so its time is a chain of latencies: the matmul, then the activations. The matmul is one
// pass over the state, with all its sums in flight. And where both matrices fit in the first-level cache, a step
// projects its own input. That needs no state, so the processor does it while it waits for the last step's activations.
#pragma once

#include "simd/steps.h"

namespace circleopt::simd {
namespace {

template <int Gates, int Blocks>
CIRCLEOPT_INLINE RowSums<Gates, Blocks> multiply_row(const Panels& panels, const float* x, bool backwards) {
  RowSums<Gates, Blocks> sums;
  sums.start(0, panels.data, panels.panel_bytes);
  sums.add(panels.data, panels.panel_bytes, {x}, 0, panels.depth, backwards);
  return sums;
}

template <int Gates, int Blocks = kRowSums / Gates>
void recur_in_registers(Recurrence& job) {
  const co_simd_layer& layer = *job.layer;
  if constexpr (Blocks > 1) {
    if (layer.padded_units < Blocks * kLanes) return recur_in_registers<Gates, Blocks - 1>(job);
  }
  for_each_step(job, [&](int64_t step, const float* a) {
    if (job.input) {
      const float* x = job.input + step * job.step_stride * layer.cell.inputs;
      multiply_row<Gates, Blocks>(layer.input, x, false).finish(0, job.spare_gates);
      a = job.spare_gates;
    }
    update_from_sums(job, multiply_row<Gates, Blocks>(layer.recurrent, job.hidden, job.backwards), a, 0, job.hidden);
  });
}

}  // namespace
}  // namespace circleopt::simd
