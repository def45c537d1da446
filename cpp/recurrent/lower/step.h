// Emits one step of any cell, in any arithmetic. Every form that spells a layer out in builtins is made of these steps.
// The input's matmuls come in computed, since most forms do them for all steps at once. A GRU's step is:
//
//   h -> FULLY_CONNECTED(Uzr) -> ADD(Wzr x) -> LOGISTIC -> SPLIT -> z, r
//   h -> FULLY_CONNECTED(Un) -> MUL(r) -> ADD(Wn x) -> TANH -> n
//   h -> SUB(n) -> MUL(z) -> ADD(n) -> h'
#pragma once

#include "recurrent/lower/arithmetic.h"

namespace circleopt {

// Each is [batch, units], or null where the layer has none.
struct StepState {
  Tensor* hidden = nullptr;
  Tensor* cell = nullptr;
  // What a masked step writes to the sequence. Null if that is `hidden`, as it is without a mask.
  Tensor* masked_output = nullptr;
};

struct StepResult {
  StepState state;
  Tensor* output;  // the step's entry in the sequence, in the type of `hidden`
};

class StepEmitter {
 public:
  StepEmitter(Builder& builder, Arithmetic& arithmetic, const co_recurrent_cell& cell)
      : builder_(builder), arithmetic_(arithmetic), cell_(cell) {}

  // W x + bw for one step or many, in the parts that `step` takes.
  std::vector<Tensor*> project(Tensor* x);
  // `mask` is [batch, 1], or null.
  StepResult step(const std::vector<Tensor*>& projections, Tensor* mask, const StepState& before);

  // About how many operators `step` makes, for limits and for the cost model.
  static int64_t operator_count(const co_recurrent_cell& cell);

 private:
  StepState simple(const std::vector<Tensor*>& projections, const StepState& before);
  StepState gru(const std::vector<Tensor*>& projections, const StepState& before);
  StepState lstm(const std::vector<Tensor*>& projections, const StepState& before);
  Tensor* pre_activation(Tensor* projection, Gates gates, Tensor* state);
  std::vector<Tensor*> split_gates(Tensor* gates, size_t count);

  Builder& builder_;
  Arithmetic& arithmetic_;
  const co_recurrent_cell cell_;
  Tensor* gate_axis_ = nullptr;  // the constant 1, shared by all steps
};

}  // namespace circleopt
