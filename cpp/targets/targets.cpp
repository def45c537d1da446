#include "targets/targets.h"

namespace circleopt {

void lower_to_target(Model& model, Context& context) {
  if (context.target.value_or(Target::kCircle) != Target::kCircle) return;
  for (const Graph* graph : model.graphs())
    for (const Op* op = graph->first(); op; op = op->next())
      if (op->code == OpCode::GRU && op->is_checked &&
          (op->int_option("return_sequences") || op->input(0)->shape[1] != 1))
        context.warn("target", op, "ONE's kernels compute a GRU rightly only for batch 1 and the last state");
}

void assign_versions(Model& model) {
  for (const Graph* graph : model.graphs())
    for (Op* op = graph->first(); op; op = op->next())
      if (op->version == 0) op->version = 1;
}

}  // namespace circleopt
