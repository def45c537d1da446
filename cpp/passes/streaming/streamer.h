// Rewrites a graph of whole clips as one that takes a few frames and passes its state in and out.
//
//   x [1, T, F] - CONV_2D (size 3) - GRU - last step - y
//
// becomes
//
//   x [1, 1, F] -+- CONCATENATION -+- CONV_2D - GRU (one step) -+- y
//   state_0 -----+                 +- SLICE - next_state_0      +- next_state_2
//   state_1 - two ones, shifted in - GREATER - the GRU's mask, which holds state_2 at zero until the buffer is full
#pragma once

#include "analysis/time_axis.h"
#include "format/streaming.h"

namespace circleopt::streaming {

// `analysis` has run on `graph`, and `frames` is a multiple of its frames_per_call(). Declines, with the graph half
// rewritten, if an output needs frames that the clip does not have.
Streaming rewrite_as_stream(Graph& graph, const TimeAnalysis& analysis, int64_t frames, int64_t clip_frames);

}  // namespace circleopt::streaming
