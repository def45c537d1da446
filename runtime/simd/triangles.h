// One row's steps, reading only half of the recurrent weights in each.
//
// With a batch of one, a step uses each weight once. When the weights outgrow the first-level cache, the multiply-add
// units then wait for memory. But a step finishes its units block by block, so the weights that multiply finished
// blocks can serve the next step while they are in a register. Steps sweep the blocks upwards and downwards in turn:
//
//     upwards, at block i       from the blocks below i     from block i     from the blocks above i
//       this step's sum           now                         now              the last sweep did
//       the next step's sum       now                         next sweep       next sweep
//
// So a sweep reads one triangle of the matrix, and the diagonal. Every product is still computed exactly once.
#pragma once

#include "simd/cells.h"
#include "simd/row_sums.h"
#include "simd/steps.h"

namespace circleopt::simd {
namespace {

// Sweeps a layer with one panel for each block. With no `a`, it does no step, and only prepares the sums of the first.
template <int Gates>
void sweep_triangle(const Recurrence& job, UpdateFunction update, const float* a) {
  constexpr int kThisStep = 0, kNextStep = 1;
  const Panels& panels = job.layer->recurrent;
  const int64_t units = panels.depth, blocks = job.layer->padded_units / kLanes;
  const float* const states[] = {job.hidden, a ? job.next_hidden : job.hidden};
  const bool backwards = job.backwards;

  for (int64_t i = 0; i < blocks; ++i) {
    const int64_t block = backwards ? blocks - 1 - i : i;
    const char* panel = panels.data + block * panels.panel_bytes;
    float* partial = job.spare_gates + block * Gates * kLanes;
    const int64_t first = block * kLanes, end = first + kLanes < units ? first + kLanes : units;
    RowSums<Gates, 1, 2> sums;
    sums.start(kThisStep, a ? static_cast<const void*>(partial) : panel);
    sums.start(kNextStep, panel);
    // The block that was finished last comes last, so that its activations have time to complete.
    sums.add(panel, 0, states, backwards ? end : 0, backwards ? units : first, backwards);
    sums.finish(kNextStep, partial);
    if (!a) continue;
    sums.template add<1>(panel, 0, states, first, end, backwards);
    sums.finish(kThisStep, job.gates);
    update(job.layer->cell,
           {1, a + first * Gates, job.gates, job.hidden + first, job.next_hidden + first, job.cell + first});
  }
}

template <int Gates>
void recur_by_triangles(Recurrence& job) {
  const UpdateFunction update = update_function(job.layer->cell);
  if (job.first_step == 0) {
    sweep_triangle<Gates>(job, update, nullptr);
    job.backwards = !job.backwards;
  }
  for_each_step(job, [&](int64_t, const float* a) {
    sweep_triangle<Gates>(job, update, a);
    float* previous = job.hidden;
    job.hidden = job.next_hidden;
    job.next_hidden = previous;
  });
}

}  // namespace
}  // namespace circleopt::simd
