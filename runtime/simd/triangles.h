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

#include "simd/steps.h"

namespace circleopt::simd {
namespace {

// A block is `Width` panels. With no `a`, this does no step, and only prepares the sums of the first.
template <int Gates, int Width>
void sweep_triangle(const Recurrence& job, const float* a) {
  constexpr int kThisStep = 0, kNextStep = 1, kBlockUnits = Width * kLanes;
  const Panels& panels = job.layer->recurrent;
  const int64_t units = panels.depth, blocks = job.layer->padded_units / kBlockUnits;
  const float* const states[] = {job.hidden, a ? job.next_hidden : job.hidden};
  const bool backwards = job.backwards;

  for (int64_t i = 0; i < blocks; ++i) {
    const int64_t block = backwards ? blocks - 1 - i : i;
    const int64_t first = block * kBlockUnits, end = first + kBlockUnits < units ? first + kBlockUnits : units;
    const char* panel = panels.data + block * Width * panels.panel_bytes;
    float* partial = job.spare_gates + first * Gates;
    RowSums<Gates, Width, 2> sums;
    sums.start(kThisStep, a ? static_cast<const void*>(partial) : panel, a ? Gates * kVectorBytes : panels.panel_bytes);
    sums.start(kNextStep, panel, panels.panel_bytes);
    // The diagonal comes first and the block just finished comes last, so that its activations have time to complete.
    if (a) sums.template add<1>(panel, panels.panel_bytes, states, first, end, backwards);
    sums.add(panel, panels.panel_bytes, states, backwards ? end : 0, backwards ? units : first, backwards);
    sums.finish(kNextStep, partial);
    if (a) update_from_sums(job, sums, a, first, job.next_hidden);
  }
}

template <int Gates>
void recur_by_triangles(Recurrence& job) {
  // Each block waits for activations. So narrow vectors take two panels to a block, if the registers hold their sums.
  constexpr int kWidest = kLanes < 16 && 4 * Gates <= kFloatSums ? 2 : 1;
  const bool is_whole = job.layer->padded_units % (kWidest * kLanes) == 0;
  const auto sweep = is_whole ? sweep_triangle<Gates, kWidest> : sweep_triangle<Gates, 1>;
  if (job.first_step == 0) {
    sweep(job, nullptr);
    job.backwards = !job.backwards;
  }
  for_each_step(job, [&](int64_t, const float* a) {
    sweep(job, a);
    float* previous = job.hidden;
    job.hidden = job.next_hidden;
    job.next_hidden = previous;
  });
}

}  // namespace
}  // namespace circleopt::simd
