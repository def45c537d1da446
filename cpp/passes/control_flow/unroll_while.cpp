// unroll_while: a loop with a static trip count becomes its steps, one after the other.
#include <algorithm>

#include "analysis/effects.h"
#include "analysis/loop.h"
#include "ir/constants.h"
#include "passes/control_flow/lower_tensor_list.h"
#include "passes/shared_passes.h"
#include "recurrent/lower/forms.h"
#include "recurrent/lower/optimize_for.h"
#include "rewrite/unroll_limit.h"
#include "support/limits.h"

namespace circleopt {
namespace {

using Kind = Role::Kind;

constexpr char kName[] = "unroll_while";

class Unroller {
 public:
  Unroller(const Op& op, Rewriter& rewriter)
      : loop_(op),
        rewriter_(rewriter),
        state_(op.inputs()),
        rows_(state_.size()),
        values_(loop_.body().tensor_capacity()),
        is_invariant_(values_.size()),
        entries_(values_.size()) {}

  Outcome run() {
    const int64_t trips = loop_.trips();
    const int64_t limit = rewriter_.context.options[kUnrollLimit];
    if (trips < 0) return decline("its length is not known: fix it with --input_shape");
    for (const Tensor* tensor : loop_.body().tensors())
      if (tensor->is_variable) return decline("its body has the variable tensor ", quote(tensor->name));
    const std::vector<const Op*> ops = needed_ops();
    const auto per_step = static_cast<int64_t>(std::max<size_t>(ops.size(), 1));
    if (trips > limit / per_step)
      return decline(trips, " steps of ", per_step, " operators are more than --unroll_limit, ", limit, "; ",
                     past_unroll_limit(element_count({trips, per_step}), rewriter_.context));

    for (size_t i = 0; i < state_.size(); ++i) {
      is_invariant_[loop_.body().inputs()[i]->id()] = loop_.roles()[i].kind == Kind::kInvariant;
      if (keeps_rows(i)) rows_[i].resize(length_of(state_[i]));
    }
    for (int64_t trip = 0; trip < trips; ++trip) step(ops, trip);
    std::vector<Tensor*> results(state_.size());
    for (size_t i = 0; i < results.size(); ++i)
      if (loop_.op().output(i)->is_used()) results[i] = keeps_rows(i) ? stacked(i) : current(i, trips);
    return Outcome(results).saying(text(trips, trips == 1 ? " step" : " steps"));
  }

 private:
  bool stays_within(const Progression& index, int64_t length) const {
    const int64_t last = index.at(loop_.trips() - 1);
    return loop_.trips() > 0 && std::min(index.first, last) >= 0 && std::max(index.first, last) < length;
  }

  // Its rows are collected and joined once, where the loop would copy all of them at every step.
  bool keeps_rows(size_t operand) const {
    const Role& role = loop_.roles()[operand];
    const Tensor* initial = loop_.op().input(operand);
    return role.kind == Kind::kStacked && initial->type != TensorType::VARIANT &&
           same_quantization(*initial, *role.value) && same_quantization(*initial, *loop_.op().output(operand)) &&
           length_of(initial) <= limits().loop_iterations && stays_within(role.index, length_of(initial));
  }

  // What an operand needs of each step; null if nothing.
  const Tensor* needed_value(size_t operand) const {
    const Role& role = loop_.roles()[operand];
    if (role.kind == Kind::kInvariant || role.kind == Kind::kCounter) return nullptr;
    if (!keeps_rows(operand)) return loop_.body().outputs()[operand];
    const Op* lift = role.value->producer();  // PACK adds the leading 1 by itself
    const bool lifts = lift && lift->is_checked &&
                       (lift->code == OpCode::RESHAPE || lift->code == OpCode::EXPAND_DIMS) &&
                       same_shape(lift->input(0)->shape, Shape(role.value->shape.begin() + 1, role.value->shape.end()));
    return lifts && length_of(loop_.op().input(operand)) == loop_.trips() && std::abs(role.index.stride) == 1
               ? lift->input(0)
               : role.value;
  }

  std::vector<const Op*> needed_ops() const {
    std::vector<bool> needed(values_.size());
    for (size_t i = 0; i < state_.size(); ++i)
      if (const Tensor* value = needed_value(i)) needed[value->id()] = true;
    std::vector<const Op*> ops;
    for (const Op* op = loop_.body().last(); op; op = op->previous()) {
      const auto is_needed = [&](const Tensor* output) { return needed[output->id()]; };
      if (std::none_of(op->outputs().begin(), op->outputs().end(), is_needed) && !has_side_effects(*op)) continue;
      ops.push_back(op);
      for (const Tensor* input : op->inputs())
        if (input) needed[input->id()] = true;
    }
    return {ops.rbegin(), ops.rend()};
  }

  Tensor* current(size_t operand, int64_t trip) {
    const Role& role = loop_.roles()[operand];
    if (role.kind != Kind::kCounter) return state_[operand];
    return rewriter_.ints({role.index.at(trip)}, state_[operand]->shape, state_[operand]->type);
  }

  // A constant of the body is copied once, for all steps.
  Tensor* value_of(const Tensor* tensor) {
    if (!tensor) return nullptr;
    Tensor*& value = values_[tensor->id()];
    if (value) return value;
    require(!tensor->quantization || !tensor->quantization->scales,
            "its body has weights that are quantized by blocks");
    is_invariant_[tensor->id()] = true;
    return value = rewriter_.tensor(*tensor);
  }

  void step(const std::vector<const Op*>& ops, int64_t trip) {
    poll_interrupt();
    for (size_t i = 0; i < state_.size(); ++i) values_[loop_.body().inputs()[i]->id()] = current(i, trip);
    for (const Op* op : ops)
      if (!(op->output() && is_invariant_[op->output()->id()]) && !read_entry(*op, trip)) copy(*op);
    std::vector<Tensor*> next = state_;
    for (size_t i = 0; i < state_.size(); ++i)
      if (const Tensor* value = needed_value(i))
        (keeps_rows(i) ? rows_[i][loop_.roles()[i].index.at(trip)] : next[i]) = value_of(value);
    state_ = std::move(next);
  }

  // One UNPACK stands for the GATHER of every step.
  bool read_entry(const Op& op, int64_t trip) {
    if (op.code != OpCode::GATHER || !op.is_checked || op.input(1)->rank() != 0) return false;
    const auto read = loop_.scanned_read(op.output());
    if (!read || read->sequence->shape[read->axis] != loop_.trips() || !stays_within(read->index, loop_.trips()) ||
        (op.output()->type != TensorType::FLOAT32 && op.output()->type != TensorType::INT32))
      return false;
    std::vector<Tensor*>& entries = entries_[op.output()->id()];
    if (entries.empty())
      entries = rewriter_.op_n(OpCode::UNPACK, {read->sequence}, loop_.trips(),
                               {{"num", loop_.trips()}, {"axis", read->axis}});
    values_[op.output()->id()] = entries[read->index.at(trip)];
    return true;
  }

  void copy(const Op& op) {
    std::vector<Tensor*> inputs;
    bool invariant = is_pure(op);
    for (const Tensor* input : op.inputs()) {
      inputs.push_back(value_of(input));
      invariant &= !input || is_invariant_[input->id()];
    }
    const Op* made = rewriter_.copy(op, inputs);
    for (size_t i = 0; i < op.outputs().size(); ++i) {
      Tensor* value = made->output(i);
      // Index arithmetic becomes constants, so that runtimes see static shapes.
      if (const auto known = constant_ints(value)) value = rewriter_.ints(*known, value->shape, value->type);
      values_[op.output(i)->id()] = value;
      is_invariant_[op.output(i)->id()] = invariant;
    }
  }

  // Rows that no step wrote are the initial value's.
  Tensor* stacked(size_t operand) {
    const std::vector<Tensor*>& rows = rows_[operand];
    if (needed_value(operand) != loop_.roles()[operand].value)
      return rewriter_.op(OpCode::PACK, rows, {{"values_count", rows.size()}});
    std::vector<Tensor*> parts;
    for (auto row = rows.begin(); row != rows.end();) {
      const auto end = *row ? row + 1 : std::find_if(row, rows.end(), [](const Tensor* written) { return written; });
      parts.push_back(*row ? *row : rewriter_.slice(state_[operand], 0, row - rows.begin(), end - row));
      row = end;
    }
    return rewriter_.concat(parts, 0);
  }

  const Loop loop_;
  Rewriter& rewriter_;
  std::vector<Tensor*> state_;              // by operand
  std::vector<std::vector<Tensor*>> rows_;  // by operand
  std::vector<Tensor*> values_;             // this and the rest by the id of a tensor of the body
  std::vector<bool> is_invariant_;
  std::vector<std::vector<Tensor*>> entries_;
};

std::vector<Rule> rules() {
  const auto unroll = [](const Match& match, Rewriter& rewriter) { return Unroller(match.root(), rewriter).run(); };
  return {{pattern::op(OpCode::WHILE).with_quantized(), unroll, /*may_retype=*/true}};
}

}  // namespace

const RegisterPass kUnrollWhile({
    .name = kName,
    .help = "Replace a WHILE loop whose number of steps is static by those steps, which share their constants.",
    .stage = Pass::Stage::kUnroll,
    .options = {&kUnrollLimit, &kOptimizeFor},
    .rules = rules,
    .run = [](Model& model, Context& context) { lower_tensor_lists(model, context, kName, /*static_only=*/true); },
});

}  // namespace circleopt
