#include "passes/fusion/precision.h"

#include <algorithm>
#include <limits>

#include "ir/constants.h"
#include "ops/core/op.h"

namespace circleopt {
namespace {

using enum BuiltinOperator;

constexpr int kMaxTraced = 8;

// The least change of its operand can change its result by a whole step.
bool is_step(const Op& op) {
  constexpr OpCode kSteps[] = {CEIL,  FLOOR,     ROUND,   SIGN,          FLOOR_DIV, FLOOR_MOD,
                               EQUAL, NOT_EQUAL, GREATER, GREATER_EQUAL, LESS,      LESS_EQUAL};
  if (op.code == CAST) return op.output() && (is_integer(op.output()->type) || op.output()->type == TensorType::BOOL);
  return std::count(std::begin(kSteps), std::end(kSteps), op.code);
}

// A layer's sums have no exact values that a model could rely on, so the search ends there.
bool keeps_exact_values(const Op& op) {
  constexpr OpCode kOthers[] = {SPLIT, PAD, PADV2, SUM, MEAN, REDUCE_MAX, REDUCE_MIN, CUMSUM, SELECT, MAX_POOL_2D};
  const OpDef* def = find_op_def(op);
  return (def && (def->is(kElementwise) || def->is(kMovesData))) ||
         std::count(std::begin(kOthers), std::end(kOthers), op.code);
}

// Finds a step that reads an operator's results. Each operator is searched once in a sweep over the model.
class StepFinder {
 public:
  std::string after(const Op& root) {
    for (std::vector<const Op*> stack = {&root}; !stack.empty();) {
      const Op* op = stack.back();
      const size_t waiting = stack.size();
      std::string step;
      for (const Tensor* result : op->outputs()) {
        for (const Use& use : result->uses()) {
          if (is_step(*use.op)) step = use.op->name();
          if (is_step(*use.op) || !keeps_exact_values(*use.op)) continue;
          if (const auto found = steps_.find(key(use.op)); found == steps_.end()) {
            stack.push_back(use.op);
          } else if (!found->second.empty()) {
            step = found->second;
          }
        }
      }
      if (stack.size() > waiting) continue;
      steps_[key(op)] = step;
      stack.pop_back();
    }
    return steps_[key(&root)];
  }

 private:
  static std::pair<const Graph*, size_t> key(const Op* op) { return {&op->graph(), op->id()}; }

  std::map<std::pair<const Graph*, size_t>, std::string> steps_;
};

Guard::Check step_check() {
  return [finder = StepFinder()](const Match& match, const Rewriter&) mutable -> std::string {
    const std::string step = finder.after(match.root());
    return step.empty() ? "" : text("it would round differently, and a ", step, " follows");
  };
}

enum class Sign { kUnknown, kNotNegative, kPositive };

Sign sign_of(const Tensor& x, int depth) {
  if (const auto values = constant_floats(&x)) {
    const auto all_from = [&](float least) {
      return std::all_of(values->begin(), values->end(), [&](float value) { return value >= least; });
    };
    return all_from(std::numeric_limits<float>::min()) ? Sign::kPositive
           : all_from(0)                               ? Sign::kNotNegative
                                                       : Sign::kUnknown;
  }
  const Op* op = x.producer();
  if (!op || !op->is_checked || depth == kMaxTraced) return Sign::kUnknown;
  const auto operand = [&](size_t position) { return sign_of(*op->input(position), depth + 1); };
  const Activation activation = op->activation();
  const Sign at_least =
      activation == Activation::RELU || activation == Activation::RELU6 ? Sign::kNotNegative : Sign::kUnknown;
  switch (op->code) {
    case ABS:
    case EXP:
    case LOGISTIC:
    case RELU:
    case RELU6:
    case SOFTMAX:
    case SQUARE:
    case SQUARED_DIFFERENCE:
      return Sign::kNotNegative;
    case POW:
      return uniform_float(op->input(1)) == 2.f ? Sign::kNotNegative : Sign::kUnknown;
    case ADD: {
      const auto [lower, higher] = std::minmax({operand(0), operand(1)});
      return lower == Sign::kUnknown ? at_least : higher;
    }
    case MAXIMUM:
      return std::max(operand(0), operand(1));
    case MUL:
    case DIV:  // the result may underflow
      if (op->input(0) == op->input(1)) return Sign::kNotNegative;
      return std::max(at_least, std::min({operand(0), operand(1), Sign::kNotNegative}));
    case MEAN:
    case AVERAGE_POOL_2D:
      return std::min(operand(0), Sign::kNotNegative);
    case SUM:
    case REDUCE_MAX:
    case RESHAPE:
    case SQUEEZE:
    case EXPAND_DIMS:
    case TRANSPOSE:
      return operand(0);
    default:
      return at_least;
  }
}

}  // namespace

constinit const Guard kNoStepFollows = {"a CAST to integers, a rounding or a comparison reads the result", step_check};

bool is_positive(const Tensor& x) { return sign_of(x, 0) == Sign::kPositive; }

bool is_unrounded_input(const Tensor& x) {
  const Tensor* source = &x;
  for (int depth = 0; source->producer() && depth < kMaxTraced; ++depth) {
    const Op& op = *source->producer();
    const OpDef* def = find_op_def(op);
    if (op.code != CAST && op.code != SPLIT && !(def && def->is(kMovesData))) return false;
    source = op.input(op.code == SPLIT);
  }
  return true;
}

}  // namespace circleopt
