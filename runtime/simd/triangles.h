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

namespace circleopt::simd {
namespace {

// Sweeps a layer with one panel for each block. With no `a`, it does no step, and only prepares the sums of the first.
template <class Format, int Gates>
void sweep_triangle(const Recurrence& job, UpdateFunction update, const float* a) {
  constexpr int kDepthStride = Gates * Format::kWeightBytes;
  constexpr int kHeaderBytes = Gates * kVectorBytes;
  const Panels& panels = job.layer->recurrent;
  const int64_t units = panels.depth, blocks = job.layer->padded_units / kLanes;
  const float* hidden = job.hidden;
  const float* next_hidden = a ? job.next_hidden : hidden;
  const int64_t direction = job.backwards ? -1 : 1;

  for (int64_t block = job.backwards ? blocks - 1 : 0; block >= 0 && block < blocks; block += direction) {
    const char* panel = panels.data + block * panels.panel_bytes;
    const char* weights = panel + kHeaderBytes;
    float* partial = job.partial_gates + block * Gates * kLanes;
    const int64_t first = block * kLanes, end = first + kLanes < units ? first + kLanes : units;
    Floats sums[Gates], next_sums[Gates];
    CIRCLEOPT_UNROLL
    for (int gate = 0; gate < Gates; ++gate) {
      sums[gate] = a ? vector_at(partial, gate) : Floats{};
      next_sums[gate] = load(panel + gate * kVectorBytes);
    }

    // The block that was finished last comes last, so that its activations have time to complete.
    int64_t k = job.backwards ? units - 1 : 0;
    for (const int64_t stop = job.backwards ? end - 1 : first; k != stop; k += direction) {
      const Floats factor = splat(hidden[k]), next_factor = splat(next_hidden[k]);
      CIRCLEOPT_UNROLL
      for (int gate = 0; gate < Gates; ++gate) {
        const Floats w = Format::weights(weights + k * kDepthStride + gate * Format::kWeightBytes);
        sums[gate] += factor * w;
        next_sums[gate] += next_factor * w;
      }
    }
    CIRCLEOPT_UNROLL
    for (int gate = 0; gate < Gates; ++gate) set_vector(partial, gate, next_sums[gate]);
    if (!a) continue;

    for (const int64_t stop = job.backwards ? first - 1 : end; k != stop; k += direction) {
      const Floats factor = splat(hidden[k]);
      CIRCLEOPT_UNROLL
      for (int gate = 0; gate < Gates; ++gate) {
        sums[gate] += factor * Format::weights(weights + k * kDepthStride + gate * Format::kWeightBytes);
      }
    }
    CIRCLEOPT_UNROLL
    for (int gate = 0; gate < Gates; ++gate) set_vector(job.gates, gate, sums[gate]);
    update(job.layer->cell,
           {1, a + first * Gates, job.gates, hidden + first, job.next_hidden + first, job.cell + first});
  }
}

}  // namespace
}  // namespace circleopt::simd
