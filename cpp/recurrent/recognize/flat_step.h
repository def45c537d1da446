// Steps with no loop around them. No operand list says which tensors are the states, so they are looked for among the
// operands of the arithmetic that ends a step, and the next step among the consumers of its new state.
//
//   ... -> MUL -> ADD -> h1 -> MUL -> ADD -> h2    =>    a step that ends at h1, and the next, which ends at h2
#pragma once

#include "recurrent/recognize/cell.h"

namespace circleopt {

// Every cell whose new hidden state may be the result of `end`. There are several if it is not clear which operand is
// the state. If a gated cell's skeleton is there and its gates are wrong, `reason` says how.
std::vector<Cell> steps_ending_at(AffineTracer& tracer, const Op& end, std::string& reason);

struct NextStep {
  Cell cell;
  Floats folded_hidden;  // of the first step: see match_steps()
};

// The step of the same layer as `first` that goes on from these states. `memory` is null but for an LSTM.
std::optional<NextStep> next_step(AffineTracer& tracer, const Cell& first, Tensor* hidden, Tensor* memory);

// The operators that read `tensor` or a reshape of it.
std::vector<Op*> consumers_of(const Tensor* tensor);

// It enters or leaves its graph, as an input or a result, or through a variable.
bool is_handed_in(const Tensor* tensor);
bool is_handed_out(const Tensor* tensor);

}  // namespace circleopt
