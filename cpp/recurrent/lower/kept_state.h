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

// Declines unless the variable is the state of one operator alone, and starts from zero.
void require_private_state(const Tensor& variable);

// The variable tensors of the operator that a rule replaces.
class KeptStates {
 public:
  KeptStates(Rewriter& rewriter, const std::vector<Tensor*>& variables);

  // What the last call left in a variable. Null stands for zeros.
  Tensor* initial(size_t index) const { return initial_[index]; }
  // Leaves `value` for the next call.
  void keep(size_t index, Tensor* value);

 private:
  Rewriter& rewriter_;
  std::vector<Tensor*> handles_;  // empty if the target has no variables
  std::vector<Tensor*> initial_;
};

// The replacement is a layer that does not keeps_state().
Outcome move_state_out(Rewriter& rewriter, RecurrentLayer layer);
Rule move_state_out_rule();  // on every layer that does

}  // namespace circleopt
