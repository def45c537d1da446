// Spells a layer out in builtins, as a schedule says: unrolled, or in a loop of one or several steps an iteration.
//
//   x -> circleopt.recurrent -> y
//
//   unrolled:   x -> FULLY_CONNECTED -> SPLIT -> step -> step -> ... -> CONCATENATION -> y
//   a loop:     x -> FULLY_CONNECTED -> WHILE(GATHER -> SPLIT -> step -> step -> DYNAMIC_UPDATE_SLICE) -> y
//   compact:    x -> WHILE(GATHER -> FULLY_CONNECTED -> step -> DYNAMIC_UPDATE_SLICE) -> y
//
// The order of the steps gives the direction and the axis of the cuts gives the layout, so there is no REVERSE_V2 and
// no TRANSPOSE.
#pragma once

#include "recurrent/lower/arithmetic.h"
#include "recurrent/lower/forms.h"

namespace circleopt {

struct Schedule {
  // 0 unrolls them all. Steps that do not fill a last iteration are unrolled after the loop.
  int64_t steps_per_iteration = 0;
  std::vector<int64_t> block_sizes = {};  // see ScanLoop
  // The input's matmul is done for all steps at once, which is faster and takes memory for its whole result.
  // Otherwise an iteration must be one step.
  bool projects_first = true;
  // A mask is applied by arithmetic, since XNNPACK has no SELECT_V2 and would hand every step back to LiteRT, and
  // onert-micro's does not broadcast.
  bool blends_masks = false;
  FloatStyle style = {};
  // The sequence comes out with its last step first.
  bool reverses_sequence = false;
};

// An unknown number of steps needs a loop of one step an iteration. The layer must not keep its state.
LayerResults emit_steps(Builder& builder, const RecurrentLayer& layer, const Schedule& schedule);

inline bool is_needed(const Tensor* output) { return output && output->is_used(); }

// The REVERSE_V2 along time that is the only consumer of the layer's sequence, as after Keras's go_backwards; or null.
const Op* reversal_of(const RecurrentLayer& layer);

// An initial state of the layer, given or null, as [batch, units] in the type of `like`; null is FLOAT32.
Tensor* state_for_each_row(Builder& builder, const RecurrentLayer& layer, Tensor* given, const Tensor* like);

// The last entry of a sequence along `axis`, which keeps that axis.
Tensor* last_step(Builder& builder, Tensor* sequence, size_t axis);

}  // namespace circleopt
