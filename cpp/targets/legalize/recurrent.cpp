#include "targets/legalize/recurrent.h"

#include "analysis/loop.h"
#include "ir/verify.h"
#include "passes/control_flow/scan_lists.h"
#include "passes/recurrent/recognition.h"
#include "passes/recurrent/unroll_unidirseqlstm.h"
#include "passes/shared_passes.h"
#include "passes/simplify/folding.h"
#include "recurrent/lower/circle_gru.h"
#include "recurrent/lower/kept_state.h"
#include "recurrent/lower/lowering.h"
#include "recurrent/lower/optimize_for.h"
#include "targets/legalize/hybrid.h"
#include "targets/legalize/rules.h"

namespace circleopt {
namespace {

using enum BuiltinOperator;

bool is_layer(const Op& op) { return op.is_custom(kRecurrentLayerCode); }
bool is_tensor_list(const Op& op) { return is_flex(op) && op.custom_code.starts_with("FlexTensorList"); }

bool is_masked_gru(const Op& op) {
  if (!is_recurrent_layer(op)) return false;
  const RecurrentLayer layer = RecurrentLayer::of(op);
  return layer.mask && layer.cell.kind == CO_CELL_GRU;
}

bool has_one_iteration(const Op& op) {
  if (op.code != WHILE || !op.is_checked) return false;
  try {
    return Loop(op).trips() == 1;
  } catch (const Decline&) {
    return false;
  }
}

std::vector<Rule> scan_rules() { return {scan_rule()}; }

// With --optimize_for memory, a loop that is no layer stays a loop if it can write its sequence in place.
bool make_loops_static(Legalizer& legalizer) {
  if (legalizer.context.options[kOptimizeFor] != Goal::kMemory) return false;
  if (!legalizer.target.has_kernel(DYNAMIC_UPDATE_SLICE)) return false;
  return legalizer.run_rules(scan_rules) || legalizer.run(*kLowerTensorList);
}

void refuse_only(const Legalizer& legalizer, const OpTest& holds) {
  std::vector<Obstacle> obstacles = find_obstacles(legalizer.model, legalizer.target);
  std::erase_if(obstacles, [&](const Obstacle& obstacle) { return !obstacle.first || !holds(*obstacle.first); });
  legalizer.refuse(obstacles);
}

// With no target, layers stay for saving to lower. Saving knows no flags, so those that choose a form act now.
void lower_layers_as_asked(Legalizer& legalizer) {
  Context& context = legalizer.context;
  if (context.is_named(*kUnrollWhile)) {
    const Pass lowering = {.name = kLoweringName,
                           .rules = [] { return layer_lowering_rules({&kTfliteLayerForm, &kFastestSteps}); }};
    legalizer.run(lowering, is_layer);
  } else if (context.options[kOptimizeFor] == Goal::kMemory) {
    context.warn(kLoweringName, nullptr, "--optimize_for memory has no effect without a target");
  }
}

// If the target has no variables, the name of that pass tells the report and verification that the state is lost.
void run_on_kept_state(Legalizer& legalizer, const Rule& rule, const OpTest& applies) {
  const std::string name = legalizer.target.has_kernel(VAR_HANDLE) ? kLoweringName : "unroll_unidirseqlstm";
  legalizer.run({.name = name, .rules = [&] { return std::vector{rule}; }}, applies);
}

void lower_layers(Legalizer& legalizer) {
  const auto is_illegal_gru = [&](const Op& op) { return op.code == GRU && !legalizer.target.runs(op); };
  if (!legalizer.ops_where(is_illegal_gru).empty())
    legalizer.run_rules(legalizer.target.has_kernel(GRU) ? gru_chain_rules : gru_unchain_rules);
  if (legalizer.target.can.recurrent_layer) {  // a GRU whose weights are computed cannot become one
    const Pass lowering = {.name = kLoweringName,
                           .rules = [&] { return layer_lowering_rules(legalizer.target.layer_forms); }};
    if (!legalizer.target.layer_forms.empty()) legalizer.run(lowering, is_illegal_gru);
    return;
  }
  if (legalizer.ops_where([&](const Op& op) { return is_layer(op) || is_illegal_gru(op); }).empty()) return;
  if (!legalizer.context.requested_target) return lower_layers_as_asked(legalizer);
  if (!legalizer.target.has_kernel(VAR_HANDLE)) run_on_kept_state(legalizer, move_state_out_rule(), is_layer);
  const auto lower = [&] { legalizer.run_rules([&] { return layer_lowering_rules(legalizer.target.layer_forms); }); };
  const bool has_masked_gru = !legalizer.ops_where(is_masked_gru).empty();
  lower();
  // Circle's GRU takes no mask, but each step between the masks can be one.
  if (has_masked_gru && legalizer.target.has_kernel(GRU) && legalizer.context.is_in_level(*kFuseRecurrent) &&
      legalizer.run(*kFuseRecurrent))
    lower();
  if (!legalizer.ops_where(is_layer).empty()) refuse_only(legalizer, is_layer);
}

// TFLite's LSTM and RNN operators, where the target lacks them or this variant of them.
void replace_stateful_operators(Legalizer& legalizer) {
  const Target& target = legalizer.target;
  const auto is_illegal = [&](const Op& op) {
    return (op.code == UNIDIRECTIONAL_SEQUENCE_LSTM || op.code == UNIDIRECTIONAL_SEQUENCE_RNN) && !target.runs(op);
  };
  if (legalizer.ops_where(is_illegal).empty()) return;
  legalizer.run({.name = kLoweringName, .rules = hybrid_rules}, [&](const Op& op) {
    return is_illegal(op) && target.has_kernel(op.code) && widens_in_arena(op, legalizer.context);
  });
  if (legalizer.run(forced_recognition(), is_illegal)) {
    run_on_kept_state(legalizer, move_state_out_rule(), is_layer);  // or it would become the operator again
    lower_layers(legalizer);
  }
  run_on_kept_state(legalizer, algebra::unroll_lstm_keeping_state_rule(), is_illegal);
}

}  // namespace

void lower_recurrent_layers(Legalizer& legalizer) {
  lower_layers(legalizer);
  replace_stateful_operators(legalizer);
}

void read_composites(Legalizer& legalizer) {
  if (!legalizer.context.requested_target) return;
  legalizer.run_rules([] { return std::vector{composite_to_layer_rule()}; });
}

void lower_lists_and_single_iterations(Legalizer& legalizer) {
  if (!legalizer.ops_where(has_one_iteration).empty()) {
    Pass inlining = *kUnrollWhile;
    inlining.run = nullptr;  // it would lower the lists of longer loops too, in a way that suits only unrolling
    legalizer.run(inlining, has_one_iteration);
  }
  if (legalizer.context.level >= 1) legalizer.run_rules(scan_rules);
  if (legalizer.ops_where(is_tensor_list).empty()) return;
  legalizer.run(*kLowerTensorList);
  if (const std::vector<const Op*> lists = legalizer.ops_where(is_tensor_list); !lists.empty())
    legalizer.context.warn(kLoweringName, lists[0],
                           "this tensor list has no form in builtins, so LiteRT needs the Flex delegate; --explain "
                           "gives the reason");
}

std::string loop_limit(const Op& loop) {
  for (const Graph* graph : loop.callees)
    for (const Op* inner = graph->first(); inner; inner = inner->next())
      if (!has_static_results(*inner)) return "WHILE holds tensors whose shapes are not static";
  return "";
}

bool is_unwanted_loop(const Legalizer& legalizer, const Op& op) {
  if (op.code != WHILE || legalizer.target.can.loops_by_default) return false;
  return legalizer.context.options[kOptimizeFor] != Goal::kMemory;
}

void refuse_unwanted_loops(Legalizer& legalizer) {
  Obstacle loops = {.what = "WHILE is a loop, which is kept only with --optimize_for memory", .count = 0};
  for (Graph* graph : reachable_graphs(legalizer.model.entry_graphs()))
    for (Op* op = graph->first(); op; op = op->next())
      if (is_unwanted_loop(legalizer, *op) && loops.count++ == 0) loops.first = op;
  if (loops.first) legalizer.refuse({loops});
}

// Each round may make the length of a later or an inner loop known.
bool remove_loops(Legalizer& legalizer, const OpTest& must_go) {
  const auto is_in_the_way = [&](const Op& op) { return op.code == WHILE && must_go(op); };
  const Pass weights = {.name = kDataMovementName, .rules = [] { return std::vector{rule_folding_what_cannot_run()}; }};
  for (bool removed = false;; removed = true) {
    fold_constants(legalizer.model, legalizer.context);
    legalizer.run(weights);  // before a loop's steps repeat them
    if (legalizer.ops_where(is_in_the_way).empty()) return removed;
    if (legalizer.run(forced_recognition(), is_in_the_way) || make_loops_static(legalizer)) continue;
    if (!legalizer.run(*kUnrollWhile, is_in_the_way)) return removed;
  }
}

}  // namespace circleopt
