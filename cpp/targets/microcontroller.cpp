#include "targets/microcontroller.h"

#include <algorithm>

#include "ir/verify.h"
#include "passes/shared_passes.h"
#include "passes/simplify/folding.h"
#include "recurrent/lower/gru.h"
#include "rewrite/driver.h"
#include "targets/legalize/rules.h"

namespace circleopt {
namespace {

using enum BuiltinOperator;

// Float arithmetic on integer weights, which dynamic-range quantization gives.
bool is_hybrid(const Op& op) {
  constexpr OpCode kLayers[] = {BATCH_MATMUL, CONV_2D,        DEPTHWISE_CONV_2D,           FULLY_CONNECTED,
                                SVDF,         TRANSPOSE_CONV, UNIDIRECTIONAL_SEQUENCE_LSTM};
  const Tensor* weights = op.input(op.code == UNIDIRECTIONAL_SEQUENCE_LSTM ? 2 : 1);
  return std::count(std::begin(kLayers), std::end(kLayers), op.code) && op.output() && weights &&
         op.output()->type == TensorType::FLOAT32 && weights->type != TensorType::FLOAT32;
}

// Each round may make the length of a later or an inner loop known. Returns whether it removed any.
bool remove_loops(Legalizer& legalizer, const OpTest& must_go) {
  const auto is_in_the_way = [&](const Op& op) { return op.code == WHILE && must_go(op); };
  const Pass weights = {.name = kDataMovementName, .rules = [] { return std::vector{rule_folding_what_cannot_run()}; }};
  for (bool removed = false;; removed = true) {
    fold_constants(legalizer.model, legalizer.context);
    legalizer.run(weights);  // before a loop's steps repeat them
    if (legalizer.ops_where(is_in_the_way).empty()) return removed;
    if (!legalizer.run(*kFuseGru, is_in_the_way) && !legalizer.run(*kUnrollWhile, is_in_the_way)) return removed;
  }
}

void rewrite_illegal_operators(Legalizer& legalizer, const OpTest& loop_must_go) {
  // The steps of a loop that was no GRU as a whole may each be one, and a second run should not find them.
  if (remove_loops(legalizer, loop_must_go) && legalizer.context.is_in_level(*kFuseGru)) legalizer.run(*kFuseGru);
  const bool has_gru = legalizer.target.has_kernel(GRU);
  if (!has_gru) legalizer.run_rules(gru_unchain_rules);
  const Pass gru = {.name = kLoweringName, .rules = has_gru ? gru_chain_rules : gru_to_builtins_rules};
  const Pass data_movement = {.name = kDataMovementName, .rules = data_movement_rules};
  const Pass arithmetic = {.name = kLoweringName, .rules = arithmetic_rules};
  run_passes(legalizer.model, {&gru, &data_movement, &arithmetic}, legalizer.context);
}

}  // namespace

std::string operand_limit(const Op& op) {
  using enum TensorType;
  constexpr TensorType kTypes[] = {FLOAT32, INT4, INT8, UINT8, INT16, INT32, UINT32, INT64, BOOL, RESOURCE};
  if (is_flex(op)) return printable(op.name()) + " has no kernel";
  if (is_hybrid(op)) return text(op.code, " has no kernel for float inputs with quantized weights");
  for (const auto* side : {&op.inputs(), &op.outputs()}) {
    for (const Tensor* operand : *side) {
      if (!operand || op.code == CUSTOM) continue;
      if (operand->sparsity) return text(op.code, " has no kernel for sparse operands");
      if (op.code != RESHAPE && !std::count(std::begin(kTypes), std::end(kTypes), operand->type))
        return text(op.code, " has no kernel for ", operand->type);
    }
  }
  return "";
}

void legalize_for_microcontroller(Legalizer& legalizer) {
  if (legalizer.is_legal()) return;
  legalizer.run(*kRemoveUnreadVariables);
  const auto cannot_run = [&](const Op& op) { return !legalizer.target.runs(op); };
  rewrite_illegal_operators(legalizer, cannot_run);
  // What cannot be legalized inside a loop, such as a write at its counter, may be gone once the loop is unrolled.
  const auto holds_obstacle = [&](const Op& op) {
    for (const Graph* graph : reachable_graphs(op.callees))
      for (const Op* inner = graph->first(); inner; inner = inner->next())
        if (cannot_run(*inner)) return true;
    return false;
  };
  if (!legalizer.ops_where([&](const Op& op) { return op.code == WHILE && holds_obstacle(op); }).empty())
    rewrite_illegal_operators(legalizer, holds_obstacle);
  refuse_what_remains(legalizer);
  legalizer.forget_declines();
}

}  // namespace circleopt
