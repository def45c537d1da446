// tflite: unmodified LiteRT, which runs every builtin of the TFLite schema.
// tflite-delegate: the same, with each recurrent layer in a composite that our delegate takes.
#include "targets/legalize/recurrent.h"
#include "targets/legalize/rules.h"
#include "targets/legalize/shared_views.h"

namespace circleopt {
namespace {

void lower_circle_operators(Legalizer& legalizer) {
  if (!legalizer.is_legal()) legalizer.run_rules(arithmetic_rules);
}

const RegisterTarget kTflite({
    .name = "tflite",
    .dialect = Dialect::kTflite,
    .layer_forms = {&kTfliteLayerForm, &kLoopForMemory, &kFastestSteps},
    .lowering = {read_composites, lower_recurrent_layers, lower_lists_and_single_iterations, lower_circle_operators,
                 refuse_what_remains},
    .finishing = {separate_shared_views},
});

const RegisterTarget kTfliteDelegate({
    .name = "tflite-delegate",
    .dialect = Dialect::kTflite,
    .layer_forms = {&kTfliteLayerForm, &kCompositeForm, &kLoopForMemory, &kFastestSteps},
    .lowering = {lower_recurrent_layers, lower_lists_and_single_iterations, lower_circle_operators,
                 refuse_what_remains},
    .finishing = {separate_shared_views},
});

}  // namespace
}  // namespace circleopt
