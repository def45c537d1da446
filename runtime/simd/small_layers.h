// One row's steps in a layer so small that all its gates fit in the registers.
//
// Each step waits on the last, so its time is a chain of latencies: the matmul, then the activations. The matmul is one
// pass over the state, with all its sums in flight. And where both matrices fit in the first-level cache, a step
// projects its own input. That needs no state, so the processor does it while it waits for the last step's activations.
#pragma once

#include "simd/cells.h"
#include "simd/row_sums.h"
#include "simd/steps.h"

namespace circleopt::simd {
namespace {

template <int Gates, int Blocks>
void multiply_row(const Panels& panels, const float* x, bool backwards, float* y) {
  RowSums<Gates, Blocks> sums;
  sums.start(0, panels.data, panels.panel_bytes);
  sums.add(panels.data, panels.panel_bytes, {x}, 0, panels.depth, backwards);
  sums.finish(0, y);
}

using MultiplyRow = void (*)(const Panels&, const float*, bool, float*);

template <int Gates, int Blocks = kRowSums / Gates>
MultiplyRow row_multiplier(int64_t blocks) {
  if constexpr (Blocks > 1) {
    if (blocks < Blocks) return row_multiplier<Gates, Blocks - 1>(blocks);
  }
  return multiply_row<Gates, Blocks>;
}

void recur_in_registers(Recurrence& job) {
  const co_simd_layer& layer = *job.layer;
  const int64_t blocks = layer.padded_units / kLanes;
  const MultiplyRow multiply = layer.cell.kind == CO_CELL_LSTM ? row_multiplier<4>(blocks) : row_multiplier<3>(blocks);
  const UpdateFunction update = update_function(layer.cell);
  for_each_step(job, [&](int64_t step, const float* a) {
    if (job.input) {
      multiply(layer.input, job.input + step * job.step_stride * layer.cell.inputs, false, job.spare_gates);
      a = job.spare_gates;
    }
    multiply(layer.recurrent, job.hidden, job.backwards, job.gates);
    update(layer.cell, {blocks, a, job.gates, job.hidden, job.hidden, job.cell});
  });
}

}  // namespace
}  // namespace circleopt::simd
