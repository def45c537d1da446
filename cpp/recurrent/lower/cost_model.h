// Chooses the schedule of a layer's steps for LiteRT with XNNPACK, its default delegate.
//
// The arithmetic is the same in every schedule. What differs is:
//
//   - Packed copies. XNNPACK packs the weights for each operator that reads them, so every step that is written out has
//     a copy of its own. Copies that together outgrow the cache are fetched again at every step.
//   - Iterations. Each one runs the condition, the counter and the gathers, and enters XNNPACK.
//   - Entries. Each call of a WHILE prepares the operators of its body anew.
//   - Stacking. An iteration copies the block of the sequence that it carries, twice.
//
// So a small layer is unrolled, a middling one takes a few steps an iteration, and a large one a single step.
#pragma once

#include "recurrent/lower/steps.h"

namespace circleopt {

// The schedule of least cost that writes out at most `max_written_steps` steps; a loop always may write one. With
// `must_loop`, it is not the unrolled one.
Schedule fastest_schedule(const RecurrentLayer& layer, int64_t max_written_steps, bool must_loop = false);

// Whether a loop is faster than the steps as a converter unrolls them, even on a processor that favours those.
bool beats_unrolled_original(const RecurrentLayer& layer, Schedule schedule);

// Blocks that keep a scan linear, for a number of iterations that may be unknown. See ScanLoop.
std::vector<int64_t> block_sizes_for(int64_t iterations, int64_t entry_bytes, int64_t body_operators);

}  // namespace circleopt
