// circle: all that Circle's schema says. It is also what a model with no target is held to.
#include "passes/shared_passes.h"
#include "recurrent/lower/circle_gru.h"
#include "targets/legalize/recurrent.h"

namespace circleopt {
namespace {

// -O1 gives only GRUs that ONE's kernels compute rightly. Who names --fuse_gru gets the general form, and a warning.
void chain_or_warn_of_grus(Legalizer& legalizer) {
  Context& context = legalizer.context;
  const auto is_wrong = [](const Op& op) { return !gru_fault_in_one(op).empty(); };
  if (context.level >= 1 && !context.is_named(*kFuseGru) && !legalizer.ops_where(is_wrong).empty())
    legalizer.run_rules(gru_chain_rules);
  for (const Op* op : legalizer.ops_where(is_wrong))
    context.warn(kLoweringName, op,
                 text("ONE's kernels get this wrong, with no error, because the ", gru_fault_in_one(*op),
                      "; --target onert-micro gives GRUs that they compute rightly"));
}

const RegisterTarget kTarget({
    .name = "circle",
    .dialect = Dialect::kCircle,
    .can = {.int64_arithmetic = false,
            .shuffled_weights = true,
            .any_sparse_layout = true,
            .cropping_transpose_conv = true},
    // ONE's compiler has no DYNAMIC_UPDATE_SLICE, so a loop of ours is the last resort.
    .layer_forms = {&kTfliteLayerForm, &kCircleGruForm, &kLoopForMemory, &kUnrolledSteps, &kFastestSteps},
    .lowering = {read_composites, lower_recurrent_layers, chain_or_warn_of_grus},
});

}  // namespace
}  // namespace circleopt
