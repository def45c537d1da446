// The equations of runtime/portable/recurrent_cell.h, as operators. step.h shows a step's graph.
#include "recurrent/lower/step.h"

namespace circleopt {
namespace {

using enum BuiltinOperator;

constexpr Gates kUpdateAndReset = {0, 2};
constexpr Gates kGruCandidate = {2, 1};

int64_t operators_of(co_activation function) {
  if (function == CO_ACT_HARD_SIGMOID_KERAS2) return 3;
  if (function == CO_ACT_HARD_SIGMOID_KERAS3) return 2;
  return function == CO_ACT_LINEAR ? 0 : 1;
}

}  // namespace

std::vector<Tensor*> StepEmitter::project(Tensor* x) {
  x = arithmetic_.input(x);
  if (cell_.kind != CO_CELL_GRU) return {arithmetic_.matmul(Side::kInput, {0, co_cell_gates(cell_.kind)}, x)};
  return {arithmetic_.matmul(Side::kInput, kUpdateAndReset, x), arithmetic_.matmul(Side::kInput, kGruCandidate, x)};
}

StepResult StepEmitter::step(const std::vector<Tensor*>& projections, Tensor* mask, const StepState& before) {
  const StepState fresh = cell_.kind == CO_CELL_LSTM  ? lstm(projections, before)
                          : cell_.kind == CO_CELL_GRU ? gru(projections, before)
                                                      : simple(projections, before);
  if (!mask) return {fresh, fresh.hidden};

  StepState after = {.hidden = arithmetic_.choose(mask, fresh.hidden, before.hidden)};
  if (fresh.cell) after.cell = arithmetic_.choose(mask, fresh.cell, before.cell);
  if (!before.masked_output) return {after, after.hidden};
  Tensor* output = arithmetic_.choose(mask, fresh.hidden, before.masked_output);
  after.masked_output = cell_.mask == CO_MASK_REPEAT ? output : before.masked_output;
  return {after, output};
}

StepState StepEmitter::simple(const std::vector<Tensor*>& projections, const StepState& before) {
  Tensor* sum = pre_activation(projections[0], {0, 1}, before.hidden);
  return {.hidden = arithmetic_.activate(Signal::kHidden, cell_.candidate_activation, sum)};
}

// z * h + (1 - z) * n is written n + z * (h - n), which saves an operator.
StepState StepEmitter::gru(const std::vector<Tensor*>& projections, const StepState& before) {
  Tensor* h = before.hidden;
  Tensor* gate_sums = pre_activation(projections[0], kUpdateAndReset, h);
  const std::vector<Tensor*> gates =
      split_gates(arithmetic_.activate(Signal::kGate, cell_.gate_activation, gate_sums), 2);
  Tensor* update = gates[0];
  Tensor* reset = gates[1];

  Tensor* sum = nullptr;
  if (cell_.reset_after) {
    Tensor* product = arithmetic_.matmul(Side::kRecurrent, kGruCandidate, h);
    Tensor* gated = arithmetic_.binary(Signal::kResetProduct, MUL, reset, product);
    sum = arithmetic_.binary(Signal::kPreActivation, ADD, projections[1], gated);
  } else {
    sum = pre_activation(projections[1], kGruCandidate, arithmetic_.binary(Signal::kResetState, MUL, reset, h));
  }
  Tensor* candidate = arithmetic_.activate(Signal::kCandidate, cell_.candidate_activation, sum);
  Tensor* difference = arithmetic_.binary(Signal::kStateDifference, SUB, h, candidate);
  Tensor* kept = arithmetic_.binary(Signal::kUpdate, MUL, update, difference);
  return {.hidden = arithmetic_.binary(Signal::kHidden, ADD, candidate, kept)};
}

StepState StepEmitter::lstm(const std::vector<Tensor*>& projections, const StepState& before) {
  const std::vector<Tensor*> sums = split_gates(pre_activation(projections[0], {0, 4}, before.hidden), 4);
  Tensor* input_gate = arithmetic_.activate(Signal::kGate, cell_.gate_activation, sums[0]);
  Tensor* forget_gate = arithmetic_.activate(Signal::kGate, cell_.gate_activation, sums[1]);
  Tensor* candidate = arithmetic_.activate(Signal::kCandidate, cell_.candidate_activation, sums[2]);
  Tensor* output_gate = arithmetic_.activate(Signal::kGate, cell_.gate_activation, sums[3]);

  Tensor* kept = arithmetic_.binary(Signal::kForgotten, MUL, forget_gate, before.cell);
  Tensor* admitted = arithmetic_.binary(Signal::kAdmitted, MUL, input_gate, candidate);
  Tensor* cell = arithmetic_.binary(Signal::kCell, ADD, kept, admitted);
  if (cell_.cell_clip > 0) cell = arithmetic_.clip(cell);
  Tensor* activated = arithmetic_.activate(Signal::kCellActivated, cell_.output_activation, cell);
  return {.hidden = arithmetic_.binary(Signal::kHidden, MUL, output_gate, activated), .cell = cell};
}

Tensor* StepEmitter::pre_activation(Tensor* projection, Gates gates, Tensor* state) {
  return arithmetic_.binary(Signal::kPreActivation, ADD, projection,
                            arithmetic_.matmul(Side::kRecurrent, gates, state));
}

std::vector<Tensor*> StepEmitter::split_gates(Tensor* gates, size_t count) {
  if (!gate_axis_) gate_axis_ = builder_.int_scalar(1);
  return builder_.op_n(SPLIT, {gate_axis_, gates}, count, {{"num_splits", count}});
}

int64_t StepEmitter::operator_count(const co_recurrent_cell& cell) {
  const int64_t gate = operators_of(cell.gate_activation);
  int64_t count = 2 + operators_of(cell.candidate_activation);
  if (cell.kind == CO_CELL_GRU) count += 7 + gate;
  if (cell.kind == CO_CELL_LSTM) count += 5 + 3 * gate + operators_of(cell.output_activation);
  if (cell.cell_clip > 0) count += 2;
  if (cell.mask != CO_MASK_NONE) count += cell.kind == CO_CELL_LSTM ? 6 : 3;
  return count;
}

}  // namespace circleopt
