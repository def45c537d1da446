// The searches of flat_step.h. Each is over a few dozen operators at most, so a graph is searched in linear time.
//
//   f, c -> MUL -> ADD -> TANH -> MUL -> h'    =>    c and f are tried as the cell state, and only c gives an LSTM
#include "recurrent/recognize/flat_step.h"

#include <algorithm>
#include <array>

#include "recurrent/recognize/activation.h"
#include "recurrent/recognize/same_layer.h"
#include "support/decline.h"

namespace circleopt {
namespace {

using enum BuiltinOperator;

constexpr size_t kMaxSearched = 32;
constexpr size_t kMaxStates = 10;
constexpr int kGruMixDepth = 4;   // operators from a GRU's old state to its new one
constexpr int kLstmMixDepth = 9;  // the same from an LSTM's old cell state to its output, through a hard sigmoid

bool is_among(const Op* op, std::initializer_list<OpCode> codes) {
  return op && op->is_checked && op->output() && std::find(codes.begin(), codes.end(), op->code) != codes.end();
}

bool is_reshape(const Op* op) {
  return is_among(op, {RESHAPE, SQUEEZE, EXPAND_DIMS}) ||
         (is_among(op, {PACK, UNPACK}) && op->inputs().size() == 1 && op->outputs().size() == 1);
}

bool is_select(const Op* op) { return is_among(op, {SELECT, SELECT_V2}); }

bool is_elementwise(const Op* op) {
  return is_among(
      op, {ADD, ADD_N, SUB, MUL, DIV, NEG, TANH, LOGISTIC, RELU, RELU6, RELU_0_TO_1, RELU_N1_TO_1, MINIMUM, MAXIMUM});
}

// Where the batch is unknown, Keras's dropout mask of ones is not folded away, and may be all that reads a state.
bool may_apply_dropout(const Op* op) {
  const auto is_repeated = [](const Tensor* x) { return is_among(x->producer(), {FILL, BROADCAST_TO}); };
  return op->code == MUL && (is_repeated(op->input(0)) || is_repeated(op->input(1)));
}

template <class T>
void add_once(std::vector<T>& found, const T& value) {
  if (found.size() < kMaxSearched && std::find(found.begin(), found.end(), value) == found.end())
    found.push_back(value);
}

// The operands of the elementwise operators that lead to `end`, of which one may be a state. The likeliest come first:
// the near ones, and those that are no activation. The last has no tensor, which stands for a folded state.
std::vector<Region> possible_states(AffineTracer& tracer, const Region& end, co_cell_kind kind) {
  std::vector<Region> found = {end};
  std::vector<Region> states;
  int max_depth = kind == CO_CELL_LSTM ? kLstmMixDepth : kGruMixDepth;
  bool has_product = false;
  for (size_t next = 0; max_depth-- > 0;) {
    for (const size_t count = found.size(); next < count; ++next) {
      const Region region = found[next];
      const Op* op = region.tensor->producer();
      // An activation that no layer has is passed too, so that the decline can name it.
      const bool is_unary = op && op->is_checked && op->inputs().size() == 1;
      if (!is_elementwise(op) && !is_select(op) && !is_unary) continue;
      has_product |= op->code == MUL && !op->input(0)->is_stored() && !op->input(1)->is_stored();
      for (Tensor* operand : op->inputs()) {
        if (!operand || !same_rows(*operand, *region.tensor)) continue;
        const Region origin = origin_of(region.on(operand));
        add_once(found, origin);
        // A cell state is multiplied by its gate. A GRU's state may be subtracted first.
        if (states.size() < kMaxStates && (op->code == MUL || kind == CO_CELL_GRU)) add_once(states, origin);
      }
    }
  }
  if (!has_product) return {};
  tracer.restart();
  std::stable_partition(states.begin(), states.end(),
                        [&](const Region& state) { return !as_activation(tracer, state); });
  states.emplace_back();
  return states;
}

std::optional<Cell> try_reading(AffineTracer& tracer, const Skeleton& skeleton, std::string& reason) {
  try {
    return read_cell(tracer, skeleton);
  } catch (const Decline& why) {
    const bool has_state = skeleton.kind == CO_CELL_GRU ? skeleton.hidden.tensor : skeleton.memory.tensor;
    if (reason.empty() && has_state) reason = why.what();
    return std::nullopt;
  }
}

const Tensor* cut_from(const Tensor* tensor) {
  while (is_reshape(tensor->producer()) || is_among(tensor->producer(), {SLICE, STRIDED_SLICE, UNPACK, GATHER}))
    tensor = tensor->producer()->input(0);
  return tensor;
}

// Where a single step's input is as wide as its state, either reading gives the right values. Quantization needs the
// true one. The signs of a state, strongest first: it is cut from the same tensor as the cell state, it is handed in,
// it has the cell state's shape, and it is no part of a sequence.
std::array<bool, 4> likeness_to_a_state(const Region& region, const Region& memory) {
  const Tensor* source = cut_from(region.tensor);
  return {memory.tensor && source == cut_from(memory.tensor), is_handed_in(source),
          memory.tensor && region.tensor->shape == memory.tensor->shape, region.rows.empty()};
}

// For a cell whose hidden state reaches only matmuls.
std::vector<Cell> with_each_hidden_state(AffineTracer& tracer, Skeleton skeleton, std::string& reason) {
  std::vector<Region> states = possible_hidden_states(tracer, skeleton);
  std::stable_sort(states.begin(), states.end(), [&](const Region& a, const Region& b) {
    return likeness_to_a_state(a, skeleton.memory) > likeness_to_a_state(b, skeleton.memory);
  });
  states.emplace_back();
  std::vector<Cell> cells;
  for (const Region& state : states) {
    skeleton.hidden = state;
    if (std::optional<Cell> cell = try_reading(tracer, skeleton, reason)) cells.push_back(std::move(*cell));
  }
  return cells;
}

// Any dense layer looks like a folded simple cell, so its result must at least go where a state goes.
bool may_be_simple_state(const Tensor* result) {
  const auto feeds_back = [&](const Op* op) {
    return is_select(op) || op->code == CONCATENATION ||
           (is_matmul(op) && op->is_checked && op->output()->rank() &&
            op->output()->shape.back() == result->shape.back());
  };
  const std::vector<Op*> consumers = consumers_of(result);
  return is_handed_out(result) || std::any_of(consumers.begin(), consumers.end(), feeds_back);
}

// The operators that follow `state` elementwise, nearest first. With `through_matmul`, one matmul may come first.
std::vector<Op*> possible_ends(const Tensor* state, bool through_matmul) {
  std::vector<Op*> found;
  const auto follow = [&](const Tensor* tensor, bool takes_matmul) {
    for (Op* op : consumers_of(tensor))
      if (is_elementwise(op) || is_select(op) ||
          (takes_matmul && is_among(op, {FULLY_CONNECTED, BATCH_MATMUL, CONCATENATION})))
        add_once(found, op);
  };
  follow(state, through_matmul);
  for (size_t next = 0; next < found.size(); ++next) follow(found[next]->output(), found[next]->code == CONCATENATION);
  return found;
}

}  // namespace

std::vector<Op*> consumers_of(const Tensor* tensor) {
  std::vector<Op*> consumers;
  std::vector<const Tensor*> aliases = {tensor};
  for (size_t next = 0; next < aliases.size(); ++next) {
    for (const Use& use : aliases[next]->uses()) {
      consumers.push_back(use.op);
      if (use.index == 0 && is_reshape(use.op)) add_once<const Tensor*>(aliases, use.op->output());
    }
  }
  return consumers;
}

bool is_handed_in(const Tensor* tensor) {
  return tensor->is_input() || (tensor->producer() && tensor->producer()->code == READ_VARIABLE);
}

bool is_handed_out(const Tensor* tensor) {
  const auto hands_out = [](const Op* op) {
    return op->code == ASSIGN_VARIABLE || (is_reshape(op) && op->output()->is_output());
  };
  const std::vector<Op*> consumers = consumers_of(tensor);
  return tensor->is_output() || std::any_of(consumers.begin(), consumers.end(), hands_out);
}

std::vector<Cell> steps_ending_at(AffineTracer& tracer, const Op& end, std::string& reason) {
  if (!is_elementwise(&end) && !is_among(&end, {FULLY_CONNECTED, BATCH_MATMUL})) return {};
  Tensor* result = end.output();
  if (!can_be_state(Region::whole(result))) return {};
  // A value that only more elementwise arithmetic reads is inside a step.
  const std::vector<Op*> consumers = consumers_of(result);
  const auto stays_inside = [](const Op* op) {
    return (is_elementwise(op) && !may_apply_dropout(op)) || is_reshape(op);
  };
  if (!is_handed_out(result) && std::all_of(consumers.begin(), consumers.end(), stays_inside)) return {};

  const Region next = Region::whole(result);
  for (const Region& memory : end.code == MUL ? possible_states(tracer, next, CO_CELL_LSTM) : std::vector<Region>()) {
    const std::optional<Skeleton> lstm = match_lstm(tracer, next, memory);
    std::vector<Cell> cells = lstm ? with_each_hidden_state(tracer, *lstm, reason) : std::vector<Cell>();
    if (!cells.empty()) return cells;
  }
  const bool may_mix = is_among(&end, {ADD, ADD_N, SUB, MUL}) && end.activation() == Activation::NONE;
  for (const Region& hidden : may_mix ? possible_states(tracer, next, CO_CELL_GRU) : std::vector<Region>()) {
    const std::optional<Skeleton> gru = match_gru(tracer, next, hidden);
    if (std::optional<Cell> cell = gru ? try_reading(tracer, *gru, reason) : std::nullopt) return {std::move(*cell)};
  }
  const std::optional<Skeleton> simple = may_be_simple_state(result) ? match_simple(tracer, next) : std::nullopt;
  return simple ? with_each_hidden_state(tracer, *simple, reason) : std::vector<Cell>();
}

std::optional<NextStep> next_step(AffineTracer& tracer, const Cell& first, Tensor* hidden, Tensor* memory) {
  const co_cell_kind kind = first.descriptor.kind;
  for (const Op* end : possible_ends(memory ? memory : hidden, kind == CO_CELL_SIMPLE)) {
    const Region next = Region::whole(end->output());
    if (next.width != first.descriptor.units) continue;
    std::optional<Skeleton> skeleton = kind == CO_CELL_LSTM  ? match_lstm(tracer, next, Region::whole(memory))
                                       : kind == CO_CELL_GRU ? match_gru(tracer, next, Region::whole(hidden))
                                                             : match_simple(tracer, next);
    if (!skeleton) continue;
    if (kind == CO_CELL_SIMPLE) {
      const std::optional<Activated> activated = as_activation(tracer, next);
      if ((activated ? activated->function : CO_ACT_LINEAR) != first.descriptor.candidate_activation) continue;
    }
    skeleton->hidden = Region::whole(hidden);
    std::string reason;
    std::optional<Cell> step = try_reading(tracer, *skeleton, reason);
    if (std::optional<Floats> folded = step ? match_steps(first, *step) : std::nullopt)
      return NextStep{std::move(*step), std::move(*folded)};
  }
  return std::nullopt;
}

}  // namespace circleopt
