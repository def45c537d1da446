// Follows unrolled steps, as chain.h describes. With a mask, the SELECTs after each step are its results:
//
//   x0, h0 -> cell -> SELECT(m0, ., h0) -> h1,  x1, h1 -> cell -> SELECT(m1, ., h1) -> h2    =>    x, m, h0 -> layer ->
//   h2
#include "recurrent/recognize/chain.h"

#include <algorithm>

#include "analysis/effects.h"
#include "recurrent/lower/step.h"
#include "recurrent/recognize/flat_step.h"
#include "recurrent/recognize/sequence.h"
#include "support/limits.h"

namespace circleopt {
namespace {

bool is_whole(const Region& region) { return region.tensor && region == Region::whole(region.tensor); }

// The SELECTs that choose `value` where a mask is true.
std::vector<std::pair<Tensor*, Masked>> selects_of(const Region& value) {
  std::vector<std::pair<Tensor*, Masked>> found;
  if (!is_whole(value)) return found;
  for (const Op* op : consumers_of(value.tensor)) {
    std::optional<Masked> masked = op->output() ? as_masked(Region::whole(op->output())) : std::nullopt;
    if (masked && masked->value == value) found.emplace_back(op->output(), std::move(*masked));
  }
  return found;
}

bool has_constant_row(Tensor* tensor, const Region& like, const Floats& row) {
  if (all_are(row, 0)) return is_zero(tensor);
  AffineTracer tracer(AtMatmul::kStop);
  return tracer.constant_row(tensor, like) == row;
}

}  // namespace

Chain::Chain(Cell first) : cell_(std::move(first)) {
  const Skeleton& skeleton = cell_.skeleton;
  first_ = (skeleton.kind == CO_CELL_LSTM ? skeleton.next_memory : skeleton.next_hidden).tensor->producer();
  cursor_ = first_;
  dependent_ = {first_};
  is_dependent_ = {first_};
}

std::optional<Chain> Chain::starting_at(Op& end) {
  AffineTracer tracer(AtMatmul::kStop);
  std::string reason;
  std::optional<Chain> best;
  const std::vector<Cell> readings = steps_ending_at(tracer, end, reason);
  require(!readings.empty() || reason.empty(), reason);
  for (const Cell& first : readings) {
    Chain chain(first);
    if (!chain.add_step(first)) continue;
    chain.extend(tracer);
    if (chain.is_layer() && (!best || chain.steps() > best->steps())) best = std::move(chain);
  }
  return best;
}

// One step is a layer only if nothing else looks like it.
bool Chain::is_layer() {
  if (steps() > 1) return true;
  const co_recurrent_cell& descriptor = cell_.descriptor;
  if (descriptor.kind == CO_CELL_SIMPLE) {
    // Else it is any dense layer of two inputs.
    const Tensor* state = cell_.skeleton.hidden.tensor;
    const co_activation function = descriptor.candidate_activation;
    return state && is_handed_in(state) && is_handed_out(ends_[0]) &&
           (function == CO_ACT_TANH || function == CO_ACT_RELU);
  }
  if (cell_.is_complete()) return true;
  // Without its reset gate, a folded GRU is any gated unit.
  if (descriptor.kind == CO_CELL_GRU && !cell_.gates[kGruReset]) return false;
  // What was folded away multiplied zeros, so any weights will do for it.
  if (!cell_.gates[1]) cell_.gates[1] = cell_.gates[0];
  const Matrix zeros = {.data = Bytes::adopt(Floats(1)),
                        .rows = descriptor.units,
                        .columns = descriptor.units,
                        .column_stride = 0,
                        .bytes_per_weight = 0};
  for (std::optional<Gate>& gate : cell_.gates)
    if (!gate->state_weights) gate->state_weights = zeros;
  return true;
}

void Chain::extend(AffineTracer& tracer) {
  for (std::optional<NextStep> step;; step.reset()) {
    poll_interrupt();
    Tensor* memory = nullptr;
    for (size_t i = latest_; i < results_.size(); ++i)
      if (results_[i].is_memory) memory = results_[i].tensor;
    if (cell_.descriptor.kind == CO_CELL_LSTM && !memory) return;
    for (size_t i = latest_; i < results_.size() && !step; ++i)
      if (!results_[i].is_memory && results_[i].meaning.is_state)
        step = next_step(tracer, cell_, results_[i].tensor, memory);
    // The first step's SELECTs were read before its state was solved for.
    const bool is_solved = step && !step->folded_hidden.empty() && cell_.skeleton.folded_hidden.empty();
    if (!step || (is_solved && is_masked()) || !add_step(step->cell)) return;
    if (cell_.is_complete()) continue;
    cell_.gates = step->cell.gates;
    cell_.descriptor = step->cell.descriptor;
    cell_.skeleton.folded_hidden = step->folded_hidden;
  }
}

// What SELECT(mask, the new state, otherwise) is, at the step that is being added.
Meaning Chain::meaning_of(Tensor* otherwise, const Cell& step, bool is_memory) const {
  const Skeleton& skeleton = step.skeleton;
  const Region& state = is_memory ? skeleton.memory : skeleton.hidden;
  const Region value = origin_of(Region::whole(otherwise));
  const bool is_zeroed = is_zero(otherwise);
  if (ends_.empty()) {
    const Floats& folded = is_memory ? skeleton.folded_memory : skeleton.folded_hidden;
    const bool is_state = state.tensor ? value == state || (is_zeroed && is_zero(state.tensor))
                                       : has_constant_row(otherwise, skeleton.next_hidden, folded);
    return {is_state, is_zeroed, is_zeroed};
  }
  for (size_t i = latest_; i < results_.size(); ++i)
    if (results_[i].is_memory == is_memory && value == Region::whole(results_[i].tensor))
      return {results_[i].meaning.is_state, results_[i].meaning.is_repeated, false};
  return {false, false, is_zeroed};
}

// The SELECTs of the step that share one mask.
std::vector<Chain::Result> Chain::masked_results(const Cell& step, Tensor*& mask) const {
  std::vector<Result> results;
  for (const bool is_memory : {false, true}) {
    for (const auto& [tensor, masked] : selects_of(is_memory ? step.skeleton.next_memory : step.skeleton.next_hidden)) {
      const Meaning meaning = meaning_of(masked.otherwise, step, is_memory);
      const bool is_result = meaning.is_state || (!is_memory && (meaning.is_repeated || meaning.is_zeroed));
      if (!is_result || (mask && masked.mask != mask)) continue;
      mask = masked.mask;
      results.push_back({tensor, steps(), meaning, is_memory});
    }
  }
  return results;
}

bool Chain::add_step(const Cell& step) {
  const Skeleton& skeleton = step.skeleton;
  if (!ends_.empty() && !dims_fit(row_count(step.input), row_count(inputs_[0]))) return false;
  Tensor* mask = nullptr;
  std::vector<Result> results = masked_results(step, mask);
  const auto is_state = [](const Result& result) { return result.meaning.is_state; };
  if (ends_.empty() ? std::any_of(results.begin(), results.end(), is_state) : is_masked()) {
    if (!mask || (mask->rank() && mask->shape.back() < 0)) return false;
  } else {
    mask = nullptr;
    results = {{skeleton.next_hidden.tensor, steps()}};
    if (is_whole(skeleton.next_memory)) results.push_back({skeleton.next_memory.tensor, steps(), {}, true});
  }
  for (const Result& result : results) advance_to(result.tensor->producer());
  for (const Tensor* operand : {step.input.tensor, mask})
    if (operand && (operand->is_variable || is_dependent_.contains(operand->producer()))) return false;

  inputs_.push_back(step.input);
  if (mask) masks_.push_back(origin_of(Region::whole(mask)));
  ends_.push_back(skeleton.next_hidden.tensor);
  latest_ = results_.size();
  results_.insert(results_.end(), results.begin(), results.end());
  return true;
}

// Operators that read or write state keep their order among themselves.
void Chain::advance_to(const Op* op) {
  const auto is_dependent = [&](const Tensor* input) { return input && is_dependent_.contains(input->producer()); };
  while (!is_dependent_.contains(op) && cursor_->next()) {
    cursor_ = cursor_->next();
    const bool is_stateful = !is_pure(*cursor_);
    if ((is_stateful && state_waits_) ||
        std::any_of(cursor_->inputs().begin(), cursor_->inputs().end(), is_dependent)) {
      dependent_.push_back(cursor_);
      is_dependent_.insert(cursor_);
      state_waits_ |= is_stateful;
    } else {
      independent_.push_back(cursor_);
    }
  }
}

bool Chain::is_backward() const {
  const Region& first = inputs_.front();
  const Region& last = inputs_.back();
  return first.tensor == last.tensor && first.rows > last.rows;
}

// The last step stands for all, since the first may be partly folded away.
Spelling Chain::spelling() const {
  if (steps() == 1) return Spelling::kSingleStep;
  co_recurrent_cell descriptor = cell_.descriptor;
  if (is_masked()) descriptor.mask = CO_MASK_REPEAT;
  const Op* op = ends_[steps() - 2]->producer();
  for (int64_t allowed = StepEmitter::operator_count(descriptor); op != ends_.back()->producer(); --allowed) {
    op = op->next();
    if (!op || allowed == 0 || !is_dependent_.contains(op)) return Spelling::kUnrolled;
    const auto is_own_projection = [&](const Tensor* input) {
      const Op* source = input ? input->producer() : nullptr;
      return source && !is_dependent_.contains(source) && input->type == TensorType::FLOAT32 && input->has_one_use() &&
             source->code != OpCode::SPLIT && source->code != OpCode::SLICE;
    };
    if (std::ranges::any_of(op->inputs(), is_own_projection)) return Spelling::kUnrolled;
  }
  return Spelling::kShortSteps;
}

bool Chain::is_only_for_its_shape() const {
  const auto reads_shape = [](const Use& use) {
    return use.op->code == OpCode::ZEROS_LIKE || use.op->code == OpCode::SHAPE;
  };
  const Tensor* end = ends_[0];
  return steps() == 1 && !end->is_output() && std::all_of(end->uses().begin(), end->uses().end(), reads_shape);
}

// Those that an operator reads which is still there once all results are replaced.
std::vector<Chain::Result> Chain::needed_results() const {
  std::unordered_set<const Tensor*> is_result;
  for (const Result& result : results_) is_result.insert(result.tensor);
  std::unordered_set<const Op*> is_dead;
  const auto is_read = [&](const Tensor* tensor) {
    const auto stays = [&](const Use& use) { return !is_dead.contains(use.op); };
    return tensor->is_output() || std::any_of(tensor->uses().begin(), tensor->uses().end(), stays);
  };
  const auto keeps_alive = [&](const Tensor* output) { return !is_result.contains(output) && is_read(output); };
  for (auto op = dependent_.rbegin(); op != dependent_.rend(); ++op)
    if (!has_side_effects(**op) && std::none_of((*op)->outputs().begin(), (*op)->outputs().end(), keeps_alive))
      is_dead.insert(*op);
  require(std::none_of(ends_.begin(), ends_.end(), keeps_alive),
          "a masked step's result is also used without its mask");
  std::vector<Result> needed;
  std::copy_if(results_.begin(), results_.end(), std::back_inserter(needed),
               [&](const Result& result) { return is_read(result.tensor); });
  return needed;
}

Needs Chain::needs() const {
  Needs needs;
  const std::vector<Result> needed = needed_results();
  require(!needed.empty(), "no result of its steps is used");
  for (const Result& result : needed) {
    const bool is_final = result.step + 1 == steps() && result.meaning.is_state;
    require(is_final || !result.is_memory, "the cell state of an inner step is used, and a layer gives only the last");
    needs.final_cell |= result.is_memory;
    if (!is_final) needs.add_row(result.meaning);
  }
  return needs;
}

Tensor* Chain::initial(Builder& builder, const Region& state, const Floats& folded) const {
  if (state.tensor) return as_initial_state(builder, materialize(builder, state), batch());
  return all_are(folded, 0) ? nullptr : builder.floats(folded, {1, std::ssize(folded)});
}

void Chain::replace(Rewriter& rewriter, const EmitLayer& emit) const {
  FoundLayer found = {.cell = cell_, .spelling = spelling(), .input = stack_steps(rewriter, inputs_), .needs = needs()};
  if (is_masked()) found.mask = regroup(rewriter, stack_steps(rewriter, masks_), {steps(), batch(), 1});
  const Skeleton& skeleton = cell_.skeleton;
  found.initial_state = initial(rewriter, skeleton.hidden, skeleton.folded_hidden);
  if (skeleton.kind == CO_CELL_LSTM) found.initial_cell = initial(rewriter, skeleton.memory, skeleton.folded_memory);
  const LayerResults layer = emit(found);

  std::vector<Tensor*> rows;
  if (found.needs.sequence()) rows = rewriter.op_n(OpCode::UNPACK, {layer.sequence}, steps(), {{"num", steps()}});
  for (const Result& result : needed_results()) {
    // The last row is preferred to the final state, so that the rows can be stacked into the sequence again.
    const bool is_row = !rows.empty() && (found.needs.mask_mode() == CO_MASK_REPEAT ? result.meaning.is_repeated
                                                                                    : result.meaning.is_zeroed);
    Tensor* value = result.is_memory ? layer.final_cell : is_row ? rows[result.step] : layer.final_state;
    value = regroup(rewriter, value, result.tensor->shape);
    // An output needs a tensor of its own, and it has to be computed before the first step's consumers too.
    rewriter.replace(result.tensor, result.tensor->is_output() && is_masked() ? rewriter.identity(value) : value);
  }
  for (const std::vector<Op*>* ops : {&independent_, &rewriter.made_ops()})
    for (Op* op : *ops) rewriter.graph().move(op, first_);
}

}  // namespace circleopt
