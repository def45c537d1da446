#include "recurrent/recognize/chain.h"

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "analysis/effects.h"
#include "support/decline.h"
#include "support/limits.h"

namespace circleopt {
namespace {

constexpr int kMixDepth = 5;  // operators between a step's tanh or old state and its new state
constexpr size_t kMaxNeighbours = 32;

bool mixes(const Op* op) {
  using enum BuiltinOperator;
  return op && op->is_checked && op->outputs().size() == 1 &&
         (op->code == ADD || op->code == SUB || op->code == MUL || op->code == NEG || op->code == RESHAPE);
}

// The operators that are a few mixing operators away from `start`, nearest first.
std::vector<Op*> neighbours(Op* start, bool forward) {
  std::vector<Op*> found = {start};
  const auto add = [&](Op* op) {
    if (op && found.size() < kMaxNeighbours && !std::count(found.begin(), found.end(), op)) found.push_back(op);
  };
  for (size_t next = 0, depth = 0; depth < kMixDepth; ++depth) {
    for (const size_t end = found.size(); next < end; ++next) {
      const Op* op = found[next];
      if (!mixes(op)) continue;
      if (forward) {
        for (const Use& use : op->output()->uses()) add(use.op);
      } else {
        for (const Tensor* input : op->inputs()) add(input ? input->producer() : nullptr);
      }
    }
  }
  return found;
}

// The step that ends at `end`. If there is none, `reason` says why, unless nothing there even looks like one.
std::optional<GruCell> read_step(Follower& follower, Op* end, std::string& reason) {
  if (!mixes(end) || end->code == OpCode::RESHAPE) return std::nullopt;
  const std::vector<Op*> near = neighbours(end, /*forward=*/false);
  const auto is_product = [](const Op* op) { return op->code == OpCode::MUL; };
  if (std::none_of(near.begin(), near.end(), is_product)) return std::nullopt;
  for (const Op* op : near) {
    if (op->code != OpCode::TANH || !op->is_checked) continue;
    try {
      return read_gru_around(follower, end->output(), *op);
    } catch (const Decline& error) {
      if (reason.empty()) reason = error.what();
    }
  }
  return std::nullopt;
}

bool same_gate(const Gate& a, const Gate& b) {
  return a.input_weights == b.input_weights && a.state_weights == b.state_weights && a.bias() == b.bias();
}

bool same_weights(const GruCell& a, const GruCell& b) {
  return same_gate(a.update, b.update) && same_gate(*a.reset, *b.reset) && a.candidate == b.candidate;
}

// `folded` is `bias + weights * state`, up to the rounding of a converter's float arithmetic.
bool folds_to(const Floats& folded, const Floats& bias, const Matrix& weights, const Floats& state) {
  for (size_t row = 0; row < folded.size(); ++row) {
    double sum = bias[row], magnitude = std::fabs(sum);
    for (size_t k = 0; k < state.size(); ++k) {
      const double term = state[k] == 0 ? 0 : double{weights.at(row, k)} * state[k];
      sum += term;
      magnitude += std::fabs(term);
    }
    if (!(std::fabs(sum - folded[row]) <= 1e-6 * std::max(magnitude, 1.0))) return false;
  }
  return true;
}

// `first` is `full` on a constant state.
bool is_folding_of(const GruCell& first, const GruCell& full) {
  const Floats& state = first.folded_state;
  const auto gate_folds = [&](const Gate& folded, const Gate& gate) {
    return folded.input_weights == gate.input_weights &&
           folds_to(folded.bias(), gate.bias(), *gate.state_weights, state);
  };
  const Gate &a = first.candidate, &b = full.candidate;
  return gate_folds(first.update, full.update) && (!first.reset || gate_folds(*first.reset, *full.reset)) &&
         a.input_weights == b.input_weights && a.input_bias == b.input_bias &&
         folds_to(a.state_bias, b.state_bias, *b.state_weights, state);
}

int64_t row_count(const Region& region) {
  if (!region.rows.empty()) return static_cast<int64_t>(region.rows.size());
  return element_count(region.tensor->shape, 0, region.tensor->rank() - 1);
}

class ChainFinder {
 public:
  explicit ChainFinder(Op& end) : cursor_(&end), dependent_{&end}, inside_{&end} {}

  std::optional<GruChain> find() {
    std::string reason;
    const std::optional<GruCell> first = read_step(follower_, cursor_, reason);
    // Products and differences are on the way to a step's end, so only a sum counts as a near miss.
    require(first || reason.empty() || cursor_->code != OpCode::ADD, reason);
    if (!first) return std::nullopt;
    chain_ = {*first, {first->input}, {cursor_->output()}};
    while (extend()) poll_interrupt();
    if (!chain_.cell.candidate.state_weights && !stand_alone()) return std::nullopt;
    const auto is_outside = [&](const Use& use) { return !inside_.contains(use.op); };
    for (const Op* op : inside_)
      if (dependent_.contains(op) && op != chain_.states.back()->producer())
        for (const Tensor* output : op->outputs())
          chain_.needs_sequence |=
              output->is_output() || std::any_of(output->uses().begin(), output->uses().end(), is_outside);
    return chain_;
  }

 private:
  // A folded step that no other follows is a GRU whose recurrent weights do not matter. Without a reset gate it is any
  // gated unit; and if more is added to it, it is only a part of a step.
  bool stand_alone() {
    GruCell& cell = chain_.cell;
    const Tensor* state = chain_.states[0];
    if (!cell.reset || (state->has_one_use() && state->uses()[0].op->code == OpCode::ADD)) return false;
    const int64_t units = state->shape.back();
    const Matrix zeros{Bytes::adopt(Floats(1)), 0, units, units, 0, 0};
    cell.update.state_weights = cell.reset->state_weights = cell.candidate.state_weights = zeros;
    return true;
  }

  bool extend() {
    Tensor* state = chain_.states.back();
    for (Op* end : neighbours(state->producer(), /*forward=*/true)) {
      std::string reason;
      std::optional<GruCell> step = end->output() == state ? std::nullopt : read_step(follower_, end, reason);
      if (!step || step->state != state) continue;
      const bool folded = !chain_.cell.candidate.state_weights;
      if (!(folded ? is_folding_of(chain_.cell, *step) : same_weights(chain_.cell, *step))) continue;
      if (row_count(step->input) != row_count(chain_.inputs[0])) continue;
      const size_t hoisted = chain_.independent.size();
      if (!advance_to(end) || dependent_.contains(step->input.tensor->producer())) {
        chain_.independent.resize(hoisted);
        return false;
      }
      if (folded) {
        step->state = nullptr;
        step->folded_state = chain_.cell.folded_state;
        chain_.cell = *step;
      }
      chain_.inputs.push_back(step->input);
      chain_.states.push_back(end->output());
      inside_.insert(follower_.visited.begin(), follower_.visited.end());
      return true;
    }
    return false;
  }

  // Operators that read or write state keep their order among themselves.
  bool advance_to(const Op* end) {
    while (cursor_ != end) {
      if (!(cursor_ = cursor_->next())) return false;
      const auto is_dependent = [&](const Tensor* input) { return input && dependent_.contains(input->producer()); };
      const bool stateful = !is_pure(*cursor_);
      if ((stateful && state_waits_) || std::any_of(cursor_->inputs().begin(), cursor_->inputs().end(), is_dependent)) {
        dependent_.insert(cursor_);
        state_waits_ |= stateful;
      } else {
        chain_.independent.push_back(cursor_);
      }
    }
    return true;
  }

  Follower follower_{/*composes=*/false};
  GruChain chain_;
  Op* cursor_;
  std::unordered_set<const Op*> dependent_, inside_;
  bool state_waits_ = false;
};

}  // namespace

std::optional<GruChain> find_gru_chain(Op& end) {
  // Most operators are nowhere near a tanh, and that is quick to see.
  const std::vector<Op*> near = neighbours(&end, /*forward=*/false);
  if (std::none_of(near.begin(), near.end(), [](const Op* op) { return op->code == OpCode::TANH; }))
    return std::nullopt;
  return ChainFinder(end).find();
}

Tensor* unpacked_sequence(const std::vector<Tensor*>& steps, bool& reversed) {
  const Op* unpack = skip_reshapes(steps[0])->producer();
  if (!unpack || unpack->code != OpCode::UNPACK || !unpack->is_checked || unpack->input(0)->rank() != 3 ||
      normalize_axis(unpack->int_option("axis"), 3) != 0 || unpack->outputs().size() != steps.size())
    return nullptr;
  reversed = skip_reshapes(steps[0]) != unpack->output(0);
  for (size_t i = 0; i < steps.size(); ++i)
    if (skip_reshapes(steps[i]) != unpack->output(reversed ? steps.size() - 1 - i : i)) return nullptr;
  return unpack->input(0);
}

Tensor* stack_steps(Builder& builder, const std::vector<Region>& steps) {
  const int64_t width = steps[0].width;
  std::vector<Tensor*> tensors;
  std::vector<int64_t> rows;
  bool all_whole = true, all_picked = true;
  for (const Region& step : steps) {
    tensors.push_back(step.tensor);
    rows.insert(rows.end(), step.rows.begin(), step.rows.end());
    all_whole &= step.rows.empty();
    all_picked &= !step.rows.empty() && step.tensor == tensors[0];
  }
  if (all_picked) return pick_rows(builder, tensors[0], rows, static_cast<int64_t>(steps.size()));
  bool reversed = false;
  if (Tensor* sequence = all_whole ? unpacked_sequence(tensors, reversed) : nullptr)
    return reversed ? builder.op(OpCode::REVERSE_V2, {sequence, builder.ints({0})}) : sequence;
  for (size_t i = 0; i < steps.size(); ++i)
    tensors[i] = steps[i].rows.empty() ? builder.reshape(tensors[i], {1, row_count(steps[i]), width})
                                       : pick_rows(builder, tensors[i], steps[i].rows, 1);
  return builder.concat(tensors, 0);
}

}  // namespace circleopt
