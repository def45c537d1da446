// GRUs with no loop around them: one streaming step, or a chain of unrolled steps with the same weights.
#pragma once

#include "recurrent/recognize/cell.h"

namespace circleopt {

struct GruChain {
  GruCell cell;                 // the weights, and the state before the first step
  std::vector<Region> inputs;   // by step
  std::vector<Tensor*> states;  // after each step
  bool needs_sequence = false;  // something outside the chain uses a step before the last
  // The operators among the steps that do not depend on the first. They, and so every input, can be computed before it.
  std::vector<Op*> independent;
};

// The longest chain whose first step ends at `end`. Nothing if no gate and tanh lead there; if they do and are not a
// GRU's, an Error that says why.
std::optional<GruChain> find_gru_chain(Op& end);

// The steps' rows, one below the other, as [steps, batch, width].
Tensor* stack_steps(Builder& builder, const std::vector<Region>& steps);

// The sequence whose UNPACK gives these steps, in order or, with `reversed` set, backwards. Null if there is none.
Tensor* unpacked_sequence(const std::vector<Tensor*>& steps, bool& reversed);

}  // namespace circleopt
