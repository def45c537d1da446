#include "targets/microcontroller.h"

#include <algorithm>

#include "ir/verify.h"
#include "passes/shared_passes.h"
#include "rewrite/driver.h"
#include "targets/legalize/hybrid.h"
#include "targets/legalize/recurrent.h"
#include "targets/legalize/rules.h"

namespace circleopt {
namespace {

using enum BuiltinOperator;

std::vector<Rule> joined(std::initializer_list<std::vector<Rule>> groups) {
  std::vector<Rule> rules;
  for (const std::vector<Rule>& group : groups) rules.insert(rules.end(), group.begin(), group.end());
  return rules;
}

void rewrite_illegal_operators(Legalizer& legalizer, const OpTest& loop_must_go) {
  // The steps of a loop that was no GRU as a whole may each be one, and a second run should not find them.
  if (remove_loops(legalizer, loop_must_go) && legalizer.context.is_in_level(*kFuseRecurrent))
    legalizer.run(*kFuseRecurrent);
  lower_recurrent_layers(legalizer);
  legalizer.run_rules(hybrid_rules);
  const Pass data_movement = {
      .name = kDataMovementName, .rules = [] {
        return joined({{rule_folding_what_cannot_run()}, index_rules(), data_movement_rules(), image_rules()});
      }};
  const Pass arithmetic = {.name = kLoweringName, .rules = [] {
                             return joined({broadcast_rules(), layer_rules(), arithmetic_rules(), type_rules()});
                           }};
  run_passes(legalizer.model, {&data_movement, &arithmetic}, legalizer.context);
}

}  // namespace

void store_data_in_flatbuffer(Legalizer& legalizer) { legalizer.model.data_after_flatbuffer = false; }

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
