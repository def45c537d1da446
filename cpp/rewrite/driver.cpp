#include "rewrite/driver.h"

#include <algorithm>
#include <set>
#include <unordered_set>
#include <utility>

#include "analysis/effects.h"
#include "analysis/shapes.h"
#include "ir/print.h"
#include "ir/verify.h"
#include "support/limits.h"

namespace circleopt {
namespace {

using Replacements = std::vector<std::pair<Tensor*, Tensor*>>;

struct NamedRule {
  const Pass* pass;
  Rule rule;
  std::vector<std::pair<const Guard*, Guard::Check>>* checks;  // of the pass's guards, unless it was named
};

// The rules of the selected passes, by the operator at their root.
class RuleIndex {
 public:
  RuleIndex(const std::vector<const Pass*>& passes, const Context& context) {
    for (const Pass* pass : passes) {
      if (!pass->rules) continue;
      auto& checks = checks_.emplace_back();
      for (const Guard* guard : pass->guards)
        if (guard->make_check && !context.is_named(*pass)) checks.emplace_back(guard, guard->make_check());
      for (Rule& rule : pass->rules()) add(rules_.emplace_back(NamedRule{pass, std::move(rule), &checks}));
    }
  }

  bool empty() const { return rules_.empty(); }
  const std::vector<const NamedRule*>& at(OpCode code) const { return by_code_[static_cast<uint8_t>(code)]; }

 private:
  void add(const NamedRule& rule) { add(rule, rule.rule.pattern); }

  void add(const NamedRule& rule, const Pattern& root) {
    const auto list = [&](std::vector<const NamedRule*>& rules) {
      if (rules.empty() || rules.back() != &rule) rules.push_back(&rule);
    };
    if (root.kind == Pattern::Kind::kEither) {
      for (const Pattern& alternative : root.operands) add(rule, alternative);
    } else if (root.codes.empty()) {
      for (auto& rules : by_code_) list(rules);
    }
    for (OpCode code : root.codes) list(by_code_[static_cast<uint8_t>(code)]);
  }

  std::deque<NamedRule> rules_;
  std::deque<std::vector<std::pair<const Guard*, Guard::Check>>> checks_;
  std::vector<const NamedRule*> by_code_[256];
};

// Why `value` cannot stand for `old`, or nothing. An unknown dimension may be 1, and so broadcast differently.
std::string mismatch(const Tensor& old, const Tensor& value, bool is_new, bool may_retype) {
  if (&old.graph() != &value.graph() || value.is_erased()) return "the result is not a tensor of this subgraph";
  bool fits = !old.ranked || !value.ranked || shapes_fit(old.shape, value.shape);
  if (may_retype) {
    fits |= old.type == TensorType::VARIANT;
  } else {
    fits &= old.type == value.type && old.ranked == value.ranked;
    for (size_t i = 0; fits && i < old.rank(); ++i)
      fits = same_dim(old.shape[i], value.shape[i]) || (is_new && old.shape[i] < 0);
    if (fits && old.type != TensorType::FLOAT32 && !same_quantization(old, value))
      return text("the result would be quantized otherwise than ", quote(old.name));
  }
  return fits ? "" : text("the result would be ", to_text(value), ", which is not provably ", to_text(old));
}

// A recorded range of floats holds for the value that it was recorded on, and for no other.
void move_ranges(const Op& root, const Rewriter& rewriter, const Outcome& outcome) {
  for (Tensor* tensor : rewriter.made_tensors()) {
    if (tensor->type != TensorType::FLOAT32) continue;
    const size_t place = std::find(outcome.values.begin(), outcome.values.end(), tensor) - outcome.values.begin();
    tensor->quantization = root.output(place) ? root.output(place)->quantization : nullptr;
  }
}

// Simplifying never turns operators that the target runs into a form that it gets wrong. A missing kernel is a guard's
// business, since a user may name a pass for its own sake and leave the rest to the lowering.
void keep_legal(const Match& match, const Rewriter& rewriter) {
  const Target& target = rewriter.context.target();
  if (!target.form_limit || rewriter.pass.stage != Pass::Stage::kSimplify) return;
  for (const Op* made : rewriter.made_ops()) {
    const std::string obstacle = target.has_kernel(made->code) ? target.form_limit(*made) : "";
    if (obstacle.empty()) continue;
    const std::vector<Op*> matched = match.ops();
    if (std::all_of(matched.begin(), matched.end(), [&](const Op* op) { return target.runs(*op); }))
      decline("on ", target.name, ", ", obstacle);
    return;
  }
}

class Driver {
 public:
  Driver(Graph& graph, const RuleIndex& rules, Context& context)
      : graph_(graph), rules_(rules), context_(context), max_generations_(graph.op_count() + 64) {}

  bool run() {
    for (Op* op = graph_.last(); op; op = op->previous()) push(op);
    for (size_t visits = 0; !worklist_.empty() && context_.fuel != 0; ++visits) {
      if (visits % 256 == 0) poll_interrupt();
      Op* op = worklist_.back();
      worklist_.pop_back();
      state(op).queued = false;
      if (op->is_erased()) continue;
      if (state(op).stale) refresh(*op);
      visit(*op);
    }
    return changed_;
  }

 private:
  struct State {
    bool queued = false, stale = false;
    uint32_t generation = 0;  // how many rewrites led to this operator
  };

  State& state(const Op* op) {
    if (op->id() >= states_.size()) states_.resize(graph_.op_capacity());
    return states_[op->id()];
  }

  void push(Op* op) {
    if (!std::exchange(state(op).queued, true)) worklist_.push_back(op);
  }

  void push_consumers(const Tensor& tensor) {
    for (const Use& use : tensor.uses()) {
      push(use.op);
      state(use.op).stale = true;
    }
  }

  // An operand was replaced, so more may be known of the results.
  void refresh(Op& op) {
    state(&op).stale = false;
    std::vector<std::pair<Shape, std::optional<std::vector<int64_t>>>> before;
    for (const Tensor* output : op.outputs()) before.emplace_back(output->shape, output->known_elements);
    infer_op(op);
    for (size_t i = 0; i < before.size(); ++i)
      if (before[i].first != op.output(i)->shape || before[i].second != op.output(i)->known_elements)
        push_consumers(*op.output(i));
  }

  void visit(Op& op) {
    if (!op.is_checked) explain_unchecked(op);
    std::vector<std::pair<const Pass*, std::string>> reasons;  // the first of each pass
    const NamedRule* current = nullptr;
    std::string reason;
    const std::function<bool(const Match&)> accept = [&](const Match& match) {
      return attempt(*current, match, reason);
    };
    for (const NamedRule* rule : rules_.at(op.code)) {
      if (!op.is_checked && !rule->rule.pattern.allows_unchecked) continue;
      current = rule;
      reason.clear();
      if (find_match(rule->rule.pattern, op, accept)) return;
      if (!reason.empty() && (reasons.empty() || reasons.back().first != rule->pass))
        reasons.emplace_back(rule->pass, std::move(reason));
    }
    for (auto& entry : reasons) context_.declined(entry.first->name, &op, std::move(entry.second));
  }

  // A loop that stays always gets a reason.
  void explain_unchecked(Op& op) {
    if (op.code != OpCode::WHILE) return;
    for (const NamedRule* rule : rules_.at(op.code))
      if (rule->rule.pattern.codes == std::vector{OpCode::WHILE})
        context_.declined(rule->pass->name, &op, "the loop is malformed: " + infer_op(op));
  }

  bool attempt(const NamedRule& rule, const Match& match, std::string& reason) {
    const auto refuse = [&](std::string why) {
      if (reason.empty()) reason = std::move(why);
      return false;
    };
    if (std::string obstacle = match.obstacle(); !obstacle.empty()) return refuse(std::move(obstacle));
    const bool was_edited = graph_.is_edited;
    const size_t first_new_tensor = graph_.tensor_capacity();
    Rewriter rewriter(match.root(), *rule.pass, context_);
    Outcome outcome = skip();
    std::string declined;
    try {
      outcome = rule.rule.rewrite(match, rewriter);
      if (outcome.kind != Outcome::Kind::kSkip) {
        for (const auto& [guard, check] : *rule.checks)
          if (const std::string why = check(match, rewriter); !why.empty()) rewriter.hold_back(*guard, why);
        keep_legal(match, rewriter);
        if (rule.pass->new_intermediates) move_ranges(match.root(), rewriter, outcome);
        complete(outcome, match.root(), rewriter, first_new_tensor, rule.rule.may_retype);
      }
    } catch (const Decline& decline) {
      outcome = skip();
      declined = decline.what();
    } catch (const Error& error) {
      fail("the pass ", rule.pass->name, " failed on ", match.root().describe(), ": ", error.what());
    }
    if (outcome.kind == Outcome::Kind::kSkip) {
      discard_unused(rewriter, /*all=*/true);
      graph_.is_edited = was_edited;
      return refuse(std::move(declined));
    }
    commit(rule, match, rewriter, outcome, first_new_tensor);
    return true;
  }

  // Checks the replacements, and gives an identity to each output whose value cannot take its name.
  void complete(Outcome& outcome, Op& root, Rewriter& rewriter, size_t first_new_tensor, bool may_retype) {
    Replacements& replacements = rewriter.replacements;
    if (outcome.kind == Outcome::Kind::kReplace) {
      check(outcome.values.size() == root.outputs().size(), "the rewrite gave ", outcome.values.size(), " values for ",
            root.outputs().size(), " results");
      for (size_t i = 0; i < outcome.values.size(); ++i) {
        check(outcome.values[i] || !root.output(i)->is_used(), "the rewrite gave no value for result ", i);
        if (outcome.values[i]) replacements.emplace_back(root.output(i), outcome.values[i]);
      }
    }
    std::erase_if(replacements, [](const auto& pair) { return pair.first == pair.second; });
    const bool built_nothing = rewriter.made_ops().empty();
    std::vector<const Tensor*> named;
    for (auto& [old, value] : replacements) {
      const std::string fault = mismatch(*old, *value, value->id() >= first_new_tensor, may_retype);
      require(fault.empty(), fault);
      if (!old->is_output()) continue;
      if (!Graph::can_become_output(value) || std::count(named.begin(), named.end(), value)) {
        // The identity would be the root again.
        if (built_nothing && root.code == OpCode::RESHAPE) {
          outcome = skip();
          return;
        }
        value = rewriter.identity(value);
      }
      named.push_back(value);
    }
    if (replacements.empty() && !root.outputs().empty() && outcome.kind == Outcome::Kind::kEdited) outcome = skip();
  }

  void discard_unused(const Rewriter& rewriter, bool all) {
    const auto used = [](const Tensor* tensor) { return tensor->is_used(); };
    for (size_t i = rewriter.made_ops().size(); i--;) {
      Op* op = rewriter.made_ops()[i];
      if (op->is_erased()) continue;
      if (all) {
        for (size_t k = 0; k < op->inputs().size(); ++k) op->set_input(k, nullptr);  // old operands stay as they were
        graph_.erase(op);
      } else if (std::none_of(op->outputs().begin(), op->outputs().end(), used)) {
        erase_if_dead(op);
      }
    }
    for (Tensor* tensor : rewriter.made_tensors()) graph_.erase_if_unused(tensor);
  }

  void commit(const NamedRule& rule, const Match& match, Rewriter& rewriter, Outcome& outcome,
              size_t first_new_tensor) {
    Op& root = match.root();
    changed_ = true;
    context_.changed(rule.pass->name, &root, std::move(outcome.message));
    for (std::string& warning : rewriter.warnings) context_.warn(rule.pass->name, &root, std::move(warning));
    const uint32_t generation = ++state(&root).generation;
    if (generation > max_generations_) fail_to_settle(context_);
    inherit_origins(match, rewriter);

    std::vector<const Tensor*> renamed;
    for (const auto& [old, value] : rewriter.replacements) {
      push_consumers(*old);
      const bool is_new = value->id() >= first_new_tensor;
      if (is_new && !value->is_output() && !std::count(renamed.begin(), renamed.end(), value)) {
        value->name = old->name;
        if (value->producer() && value->type == old->type) value->stored = old->stored;
        renamed.push_back(value);
      }
      graph_.replace(old, value);
    }
    // A replaced root goes even if it has side effects: its replacement has them now.
    std::vector<Op*> suspects;
    for (const auto& pair : rewriter.replacements) suspects.push_back(pair.first->producer());
    if (outcome.kind == Outcome::Kind::kReplace) erase_root(root, suspects);
    for (Op* op : suspects) erase_if_dead(op);
    for (const auto& pair : rewriter.replacements) graph_.erase_if_unused(pair.first);
    discard_unused(rewriter, /*all=*/false);

    if (!root.is_erased()) push(&root);
    for (size_t i = rewriter.made_ops().size(); i--;) {
      push(rewriter.made_ops()[i]);
      state(rewriter.made_ops()[i]).generation = generation;
    }
  }

  void erase_root(Op& root, std::vector<Op*>& suspects) {
    if (std::any_of(root.outputs().begin(), root.outputs().end(),
                    [](const Tensor* output) { return output->is_used(); }))
      return;
    for (const Tensor* input : root.inputs())
      if (input) suspects.push_back(input->producer());
    graph_.erase(&root);
  }

  static void inherit_origins(const Match& match, const Rewriter& rewriter) {
    if (match.root().origins.empty()) return;
    std::set<uint32_t> origins;
    for (const Op* op : match.ops()) origins.insert(op->origins.begin(), op->origins.end());
    for (Op* op : rewriter.made_ops()) op->origins.assign(origins.begin(), origins.end());
  }

  Graph& graph_;
  const RuleIndex& rules_;
  Context& context_;
  const size_t max_generations_;
  std::vector<Op*> worklist_;  // the next is last
  std::vector<State> states_;
  bool changed_ = false;
};

}  // namespace

void fail_to_settle(const Context& context) {
  constexpr size_t kRecent = 16;
  std::set<std::string> names;
  size_t seen = 0;
  for (auto event = context.report.events.rbegin(); event != context.report.events.rend() && seen < kRecent; ++event)
    if (event->kind == Event::Kind::kChanged) {
      names.insert(event->pass);
      ++seen;
    }
  std::string list;
  for (const std::string& name : names) list += (list.empty() ? "" : " and ") + name;
  fail("the passes never settle: ", list, names.size() > 1 ? " undo each other" : " undoes itself");
}

void erase_if_dead(Op* op) {
  for (std::vector<Op*> suspects = {op}; !suspects.empty();) {
    op = suspects.back();
    suspects.pop_back();
    if (!op || op->is_erased()) continue;
    const auto used = [](const Tensor* output) { return output->is_used(); };
    if (std::any_of(op->outputs().begin(), op->outputs().end(), used) || has_side_effects(*op)) continue;
    for (const Tensor* input : op->inputs())
      if (input) suspects.push_back(input->producer());
    op->graph().erase(op);
  }
}

bool apply_rules(Model& model, const std::vector<const Pass*>& passes, Context& context) {
  const RuleIndex rules(passes, context);
  if (rules.empty()) return false;
  // Callers go first, so a subgraph whose loop has just been fused is not visited.
  const std::vector<Graph*> entries = model.entry_graphs();
  std::unordered_set<const Graph*> live(entries.begin(), entries.end());
  bool changed = false;
  for (Graph* graph : reachable_graphs(entries)) {
    if (!live.contains(graph)) continue;
    changed |= Driver(*graph, rules, context).run();
    for (const Op* op = graph->first(); op; op = op->next()) live.insert(op->callees.begin(), op->callees.end());
  }
  return changed;
}

bool run_passes(Model& model, const std::vector<const Pass*>& passes, Context& context) {
  const size_t at_start = context.change_count;
  for (const Pass* pass : passes) {
    if (!pass->run || context.fuel == 0) continue;
    const size_t before = context.change_count;
    pass->run(model, context);
    if (context.change_count == before) continue;
    verify(model);
    infer_shapes(model);
  }
  if (apply_rules(model, passes, context)) infer_shapes(model);
  return context.change_count != at_start;
}

}  // namespace circleopt
