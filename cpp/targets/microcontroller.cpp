#include "targets/microcontroller.h"

#include <algorithm>

#include "ir/verify.h"
#include "passes/shared_passes.h"
#include "rewrite/driver.h"
#include "targets/legalize/hybrid.h"
#include "targets/legalize/quantized.h"
#include "targets/legalize/recurrent.h"
#include "targets/legalize/rules.h"

namespace circleopt {
namespace {

using enum BuiltinOperator;

void rewrite_illegal_operators(Legalizer& legalizer, const OpTest& loop_must_go) {
  // The steps of a loop that was no GRU as a whole may each be one, and a second run should not find them.
  if (remove_loops(legalizer, loop_must_go) && legalizer.context.is_in_level(*kFuseRecurrent))
    legalizer.run(*kFuseRecurrent);
  lower_recurrent_layers(legalizer);
  legalizer.run_rules(hybrid_rules);
  legalizer.run_rules(quantized_rules);
  const Pass data_movement = {.name = kDataMovementName, .rules = data_movement_rules};
  const Pass arithmetic = {.name = kLoweringName, .rules = arithmetic_rules};
  run_passes(legalizer.model, {&data_movement, &arithmetic}, legalizer.context);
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
  const auto is_unwanted = [&](const Op& op) { return is_unwanted_loop(legalizer, op); };
  if (legalizer.is_legal() && legalizer.ops_where(is_unwanted).empty()) return;
  legalizer.run(*kRemoveUnreadVariables);
  read_composites(legalizer);
  const auto cannot_run = [&](const Op& op) { return !legalizer.target.runs(op); };
  rewrite_illegal_operators(legalizer, [&](const Op& op) { return cannot_run(op) || is_unwanted(op); });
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
  refuse_unwanted_loops(legalizer);
  legalizer.forget_declines();
}

}  // namespace circleopt
