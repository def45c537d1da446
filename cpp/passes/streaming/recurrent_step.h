// A recurrent layer on the frames of one call, which starts from the states that the last call left.
#pragma once

#include "ops/recurrent/layer.h"
#include "passes/streaming/buffers.h"

namespace circleopt::streaming {

// `layer` is the original's. `mask` has the frames of its mask, with the delay of `input`, or is null. Only the outputs
// of the result are meaningful.
RecurrentLayer add_recurrent_step(Builder& builder, Buffers& buffers, const RecurrentLayer& layer, const Stream& input,
                                  Tensor* mask);

}  // namespace circleopt::streaming
