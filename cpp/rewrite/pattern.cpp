#include "rewrite/pattern.h"

#include <algorithm>
#include <cmath>

#include "ir/constants.h"

namespace circleopt {
namespace {

template <class Change>
Pattern changed(Pattern pattern, Change change) {
  change(pattern);
  return pattern;
}

// What is allowed of an either() is allowed of its alternatives.
Pattern allowing(Pattern pattern, bool Pattern::* permission) {
  pattern.*permission = true;
  if (pattern.kind == Pattern::Kind::kEither)
    for (Pattern& alternative : pattern.operands) alternative = allowing(alternative, permission);
  return pattern;
}

}  // namespace

Pattern Pattern::as(std::string capture) const {
  return changed(*this, [&](Pattern& p) { p.name = std::move(capture); });
}

Pattern Pattern::where(std::function<bool(const Tensor&)> holds) const {
  return changed(*this, [&](Pattern& p) {
    p.test = test ? [before = test, holds](const Tensor& tensor) { return before(tensor) && holds(tensor); } : holds;
  });
}

Pattern Pattern::or_absent() const { return allowing(*this, &Pattern::may_be_absent); }
Pattern Pattern::with_activation() const { return allowing(*this, &Pattern::allows_activation); }
Pattern Pattern::with_quantized() const { return allowing(*this, &Pattern::allows_quantized); }
Pattern Pattern::shared() const { return allowing(*this, &Pattern::allows_sharing); }

namespace pattern {

Pattern any(std::string name) { return {.name = std::move(name)}; }

Pattern constant(std::string name) {
  return any(std::move(name)).where([](const Tensor& tensor) {
    return tensor.is_constant() || constant_ints(&tensor);
  });
}

Pattern float_constant(std::string name) {
  return any(std::move(name)).where([](const Tensor& tensor) { return constant_floats(&tensor).has_value(); });
}

Pattern scalar(float value, float tolerance) {
  return any().where([=](const Tensor& tensor) {
    const std::optional<float> found = uniform_float(&tensor);
    return found && (*found == value || std::fabs(*found - value) <= tolerance);
  });
}

Pattern op(OpCode code, std::vector<Pattern> operands) { return op_among({code}, std::move(operands)); }

Pattern op_among(std::vector<OpCode> codes, std::vector<Pattern> operands) {
  return {.kind = Pattern::Kind::kOp, .codes = std::move(codes), .operands = std::move(operands)};
}

Pattern custom(std::string code, std::vector<Pattern> operands) {
  return changed(op(OpCode::CUSTOM, std::move(operands)), [&](Pattern& p) { p.custom_code = std::move(code); });
}

Pattern either(std::vector<Pattern> alternatives) {
  return {.kind = Pattern::Kind::kEither, .operands = std::move(alternatives)};
}

}  // namespace pattern

bool is_commutative(OpCode code) {
  using enum BuiltinOperator;
  return code == ADD || code == MUL || code == MAXIMUM || code == MINIMUM || code == SQUARED_DIFFERENCE ||
         code == EQUAL || code == NOT_EQUAL || code == LOGICAL_AND || code == LOGICAL_OR;
}

// Backtracks over a stack of goals. The recursion is as deep as the pattern is large.
class Matcher {
 public:
  Matcher(Op& root, const std::function<bool(const Match&)>& accept) : root_(root), accept_(accept) {}

  bool start(const Pattern& pattern) { return solve({&pattern, root_.output(), &root_, nullptr}); }

 private:
  struct Goal {
    const Pattern* pattern;
    Tensor* tensor;
    Op* op;  // its producer; the root may have no output
    const Goal* next;
  };

  bool proceed(const Goal* next) { return next ? solve(*next) : accept_(match_); }

  static bool fits(const Pattern& pattern, const Op* op) {
    if (!op || !(op->is_checked || pattern.allows_unchecked)) return false;
    if (!pattern.custom_code.empty() && op->custom_code != pattern.custom_code) return false;
    return pattern.codes.empty() ||
           std::find(pattern.codes.begin(), pattern.codes.end(), op->code) != pattern.codes.end();
  }

  bool solve(const Goal& goal) {
    const Pattern& pattern = *goal.pattern;
    if (!goal.tensor && !goal.op) return pattern.may_be_absent && proceed(goal.next);
    if (pattern.kind == Pattern::Kind::kOp && !fits(pattern, goal.op)) return false;
    if (pattern.test && !(goal.tensor && pattern.test(*goal.tensor))) return false;
    const size_t captured = match_.captures_.size();
    if (!pattern.name.empty()) {
      const Tensor* earlier = match_[pattern.name];
      if (earlier && earlier != goal.tensor) return false;
      if (!earlier) match_.captures_.emplace_back(pattern.name, goal.tensor);
    }
    const bool accepted = solve_inside(goal);
    match_.captures_.resize(captured);
    return accepted;
  }

  bool solve_inside(const Goal& goal) {
    const Pattern& pattern = *goal.pattern;
    if (pattern.kind == Pattern::Kind::kTensor) return !match_.ops_.empty() && proceed(goal.next);
    if (pattern.kind == Pattern::Kind::kEither)
      return std::any_of(pattern.operands.begin(), pattern.operands.end(), [&](const Pattern& alternative) {
        return solve({&alternative, goal.tensor, goal.op, goal.next});
      });
    match_.ops_.push_back({goal.op, &pattern});
    const bool commutes =
        is_commutative(goal.op->code) && !pattern.operands.empty() && goal.op->input(0) != goal.op->input(1);
    const bool accepted = solve_operands(goal, pattern.operands.size(), false, goal.next) ||
                          (commutes && solve_operands(goal, pattern.operands.size(), true, goal.next));
    match_.ops_.pop_back();
    return accepted;
  }

  // Pushes the first `count` operands before `next`, the last of them first.
  bool solve_operands(const Goal& parent, size_t count, bool swapped, const Goal* next) {
    if (count-- == 0) return proceed(next);
    Tensor* operand = parent.op->input(swapped && count < 2 ? 1 - count : count);
    const Goal goal{&parent.pattern->operands[count], operand, operand ? operand->producer() : nullptr, next};
    return solve_operands(parent, count, swapped, &goal);
  }

  Op& root_;
  const std::function<bool(const Match&)>& accept_;
  Match match_;
};

bool find_match(const Pattern& pattern, Op& root, const std::function<bool(const Match&)>& accept) {
  return Matcher(root, accept).start(pattern);
}

Tensor* Match::operator[](std::string_view name) const {
  for (const auto& capture : captures_)
    if (capture.first == name) return capture.second;
  return nullptr;
}

Op* Match::op(std::string_view name) const {
  const Tensor* tensor = (*this)[name];
  return tensor ? tensor->producer() : nullptr;
}

std::vector<Op*> Match::ops() const {
  std::vector<Op*> out;
  for (const Matched& matched : ops_)
    if (std::find(out.begin(), out.end(), matched.op) == out.end()) out.push_back(matched.op);
  return out;
}

std::string Match::obstacle() const {
  const auto is_matched = [&](const Use& use) {
    return std::any_of(ops_.begin(), ops_.end(), [&](const Matched& matched) { return matched.op == use.op; });
  };
  for (const auto& [op, pattern] : ops_) {
    if (!pattern->allows_activation && op->activation() != Activation::NONE)
      return text(op->describe(), " has the fused activation ", op->activation());
    if (!pattern->allows_quantized)
      for (const auto* tensors : {&op->inputs(), &op->outputs()})
        for (const Tensor* tensor : *tensors)
          if (tensor && tensor->is_quantized() && tensor->type != TensorType::FLOAT32)
            return text(quote(tensor->name), " is quantized");
    if (op == &root()) continue;
    for (const Tensor* input : op->inputs())
      if (input && input->is_variable) return text(quote(input->name), " is a variable, which may change meanwhile");
    if (pattern->allows_sharing) continue;
    for (const Tensor* output : op->outputs()) {
      if (output->is_output()) return text(quote(output->name), " is also an output");
      if (!std::all_of(output->uses().begin(), output->uses().end(), is_matched))
        return text(quote(output->name), " has another user");
    }
  }
  return "";
}

}  // namespace circleopt
