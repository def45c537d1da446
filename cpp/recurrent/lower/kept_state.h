// The state of a layer that came from TFLite's LSTM or RNN operator lives in variable tensors, which only those
// operators can write. For any other form it moves to resource variables:
//
//   x, state -> circleopt.recurrent -> y    =>    x, READ_VARIABLE -> circleopt.recurrent -> y, ASSIGN_VARIABLE
//
// A CALL_ONCE sets them to zero. On a target that has no variables, each call starts from zero, with a warning.
#pragma once

#include "ops/recurrent/layer.h"
#include "rewrite/pass.h"

namespace circleopt {

// The replacement is a layer that does not keeps_state().
Outcome move_state_out(Rewriter& rewriter, RecurrentLayer layer);

}  // namespace circleopt
