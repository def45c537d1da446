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

// Early converters gave the bias of a DEPTHWISE_CONV_2D its filter's channel axis, 3. Today's LiteRT refuses such a
// file.
void repair_scale_axes(Legalizer& legalizer) {
  for (const Graph* graph : legalizer.model.graphs()) {
    for (Tensor* tensor : graph->tensors()) {
      if (tensor->rank() != 1 || !tensor->is_quantized() || tensor->quantization->quantized_dimension == 0) continue;
      auto repaired = std::make_shared<Quantization>(*tensor->quantization);
      repaired->quantized_dimension = 0;
      tensor->quantization = repaired;
      legalizer.context.changed(kLoweringName, nullptr,
                                text("the scales of ", quote(tensor->name), " now lie along axis 0"));
    }
  }
}

const RegisterTarget kTflite({
    .name = "tflite",
    .dialect = Dialect::kTflite,
    .layer_forms = {&kTfliteLayerForm, &kLoopForMemory, &kFastestSteps},
    .lowering = {read_composites, lower_recurrent_layers, lower_lists_and_single_iterations, lower_circle_operators,
                 refuse_what_remains},
    .finishing = {repair_scale_axes, separate_shared_views},
});

const RegisterTarget kTfliteDelegate({
    .name = "tflite-delegate",
    .dialect = Dialect::kTflite,
    .layer_forms = {&kTfliteLayerForm, &kCompositeForm, &kLoopForMemory, &kFastestSteps},
    .lowering = {lower_recurrent_layers, lower_lists_and_single_iterations, lower_circle_operators,
                 refuse_what_remains},
    .finishing = {repair_scale_axes, separate_shared_views},
});

}  // namespace
}  // namespace circleopt
