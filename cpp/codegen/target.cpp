// c: what `circleopt compile` can write. It is no target of `optimize`, since no file holds the internal operator.
// The emitters themselves say what they can do, so no second list of kernels exists.
#include <algorithm>

#include "codegen/lowering.h"
#include "targets/legalize/recurrent.h"
#include "targets/microcontroller.h"

namespace circleopt::codegen {
namespace {

std::string form_limit(const Op& op) {
  const auto is_static = [](const Tensor* tensor) {
    return !tensor || tensor->type == TensorType::RESOURCE || tensor->has_static_shape();
  };
  if (!std::ranges::all_of(op.inputs(), is_static) || !std::ranges::all_of(op.outputs(), is_static)) return "";
  const std::string why = Lowering::obstacle(op);
  return why.empty() ? why : text(op.code, " cannot be compiled, as ", why);
}

const RegisterTarget kTarget({
    .name = "c",
    .dialect = Dialect::kCircle,
    .can =
        {.dynamic_shapes = false, .float16_weights = false, .cropping_transpose_conv = true, .recurrent_layer = true},
    .kernels = has_emitter,
    .form_limit = form_limit,
    .lowering = {refuse_unknown_dimensions, legalize_for_microcontroller},
});

}  // namespace
}  // namespace circleopt::codegen
