// The forms that spell a layer's steps out in builtins, and the schedule that each asks for. steps.h shows the graphs.
#include <algorithm>
#include <cmath>

#include "passes/shared_passes.h"
#include "recurrent/lower/cost_model.h"
#include "recurrent/lower/optimize_for.h"
#include "recurrent/lower/step.h"
#include "rewrite/unroll_limit.h"

namespace circleopt {
namespace {

bool saves_memory(const Context& context) { return context.options[kOptimizeFor] == Goal::kMemory; }

int64_t max_written_steps(const RecurrentLayer& layer, const Context& context) {
  return context.options[kUnrollLimit] / StepEmitter::operator_count(layer.cell);
}

LayerResults emit_in_needed_order(Builder& builder, const RecurrentLayer& layer, Schedule schedule) {
  schedule.reverses_sequence = reversal_of(layer) != nullptr;
  return emit_steps(builder, layer, schedule);
}

std::string why_not_unrolled(const RecurrentLayer& layer, const Context& context) {
  if (layer.steps() < 0) return "its number of steps is unknown; --input_shape fixes it";
  if (layer.steps() <= 1 || layer.steps() <= max_written_steps(layer, context)) return "";
  const int64_t operators = element_count({layer.steps(), StepEmitter::operator_count(layer.cell)});
  return text("unrolling it would make ", operators, " operators, and --unroll_limit is ",
              context.options[kUnrollLimit], "; ", past_unroll_limit(operators, context));
}

// Whether the target's SELECT_V2 broadcasts a mask along rows. The driver removes the trial.
bool selects_rows(Builder& builder, const RecurrentLayer& layer, const Target& target) {
  Tensor* mask = builder.op(OpCode::EXPAND_DIMS, {layer.mask, builder.int_scalar(2)});
  return target.runs(*builder.op_like(*layer.input, OpCode::SELECT_V2, {mask, layer.input, layer.input})->producer());
}

LayerResults unrolled_steps(Builder& builder, const RecurrentLayer& layer, const Context& context) {
  const bool blends_masks = layer.mask && !selects_rows(builder, layer, context.target());
  return emit_in_needed_order(builder, layer, {.projects_first = !saves_memory(context), .blends_masks = blends_masks});
}

std::string why_not_compact(const RecurrentLayer& layer, const Context& context) {
  if (!saves_memory(context) || context.is_named(*kUnrollWhile)) return "a loop is not asked for";
  return layer.steps() == 0 || layer.steps() == 1 ? "it needs no loop" : "";
}

// Blocks cost a second loop's memory, so they are used only where copying the sequence would outweigh the arithmetic.
std::vector<int64_t> compact_block_sizes(const RecurrentLayer& layer) {
  constexpr int64_t kMaxSequenceBytesPerWeight = 4;
  if (!is_needed(layer.sequence)) return {};
  if (layer.steps() < 0) return block_sizes_for(layer.steps(), 0, 0);
  const int64_t bytes = element_count({layer.steps(), layer.units(), bit_width(layer.sequence->type) / 8});
  const int64_t weights = element_count({layer.gates(), layer.units(), layer.features() + layer.units()});
  if (bytes / kMaxSequenceBytesPerWeight <= weights) return {};
  return {static_cast<int64_t>(std::ceil(std::sqrt(static_cast<double>(layer.steps()))))};
}

LayerResults compact_loop(Builder& builder, const RecurrentLayer& layer, const Context&) {
  return emit_in_needed_order(
      builder, layer, {.steps_per_iteration = 1, .block_sizes = compact_block_sizes(layer), .projects_first = false});
}

// Before there was a cost model, --fuse_gru alone gave a file without loops up to this size, and scripts rely on that.
bool is_promised_unrolled(const RecurrentLayer& layer, const Context& context) {
  constexpr int64_t kMaxUnits = 128;
  return context.level == 0 && context.is_named(*kFuseGru) && layer.batch() >= 0 && layer.units() <= kMaxUnits;
}

Schedule schedule_for_litert(const RecurrentLayer& layer, const Context& context) {
  Schedule schedule = fastest_schedule(layer, max_written_steps(layer, context));
  const bool is_asked_for = context.is_named(*kUnrollWhile) || is_promised_unrolled(layer, context);
  if (is_asked_for && why_not_unrolled(layer, context).empty()) schedule.steps_per_iteration = 0;
  return schedule;
}

LayerResults fastest_steps(Builder& builder, const RecurrentLayer& layer, const Context& context) {
  return emit_in_needed_order(builder, layer, schedule_for_litert(layer, context));
}

std::string why_unrolled_is_no_better(const RecurrentLayer&, Spelling spelling, const Context&) {
  return spelling == Spelling::kShortSteps ? "its steps would be written out as they are now" : "";
}

std::string why_fastest_is_no_better(const RecurrentLayer& layer, Spelling spelling, const Context& context) {
  const Schedule schedule = schedule_for_litert(layer, context);
  if (schedule.steps_per_iteration == 0) return why_unrolled_is_no_better(layer, spelling, context);
  if (beats_unrolled_original(layer, schedule)) return "";
  return "it is unrolled already, and a loop may be slower; --optimize_for memory gives one all the same";
}

}  // namespace

const LayerForm kUnrolledSteps = {
    .why_not = why_not_unrolled, .emit = unrolled_steps, .why_no_better = why_unrolled_is_no_better};
const LayerForm kLoopForMemory = {.why_not = why_not_compact, .emit = compact_loop};
const LayerForm kFastestSteps = {.why_not = [](const RecurrentLayer&, const Context&) { return std::string(); },
                                 .emit = fastest_steps,
                                 .why_no_better = why_fastest_is_no_better};

std::string past_unroll_limit(int64_t operators, const Context& context) {
  const bool may_loop = context.target().has_kernel(OpCode::DYNAMIC_UPDATE_SLICE) && !context.is_named(*kUnrollWhile) &&
                        !saves_memory(context);
  return text("use ", may_loop ? "--optimize_for memory, which keeps a loop, or " : "", "--unroll_limit ", operators);
}

Goal parse_goal(std::string_view text) {
  check(text == "speed" || text == "memory", "takes speed or memory, not ", quote(text));
  return text == "speed" ? Goal::kSpeed : Goal::kMemory;
}

}  // namespace circleopt
