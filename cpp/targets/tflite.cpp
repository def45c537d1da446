// tflite: unmodified LiteRT, which runs every builtin of the TFLite schema.
#include "passes/shared_passes.h"
#include "recurrent/lower/gru.h"
#include "targets/legalize/legalizer.h"
#include "targets/legalize/rules.h"

namespace circleopt {
namespace {

void lower_circle_operators(Legalizer& legalizer) {
  if (legalizer.is_legal()) return;
  legalizer.run_rules(gru_unchain_rules);
  legalizer.run_rules(gru_to_builtins_rules);
  legalizer.run_rules(arithmetic_rules);
}

void warn_of_tensor_lists(Legalizer& legalizer) {
  const auto is_list = [](const Op& op) { return is_flex(op) && op.custom_code.starts_with("FlexTensorList"); };
  const std::vector<const Op*> lists = legalizer.ops_where(is_list);
  if (lists.empty()) return;
  const bool was_tried = legalizer.context.is_named(*kLowerTensorList);
  legalizer.context.warn(kLoweringName, lists[0],
                         text("LiteRT runs tensor lists only with the Flex delegate",
                              was_tried ? "" : "; --lower_tensor_list makes them builtins"));
}

const RegisterTarget kTarget({
    .name = "tflite",
    .dialect = Dialect::kTflite,
    .lowering = {lower_circle_operators, refuse_what_remains, warn_of_tensor_lists},
});

}  // namespace
}  // namespace circleopt
