#include "recurrent/lower/gru.h"

#include "rewrite/unroll_limit.h"

namespace circleopt {

std::string gru_fault_in_one(const Op& op) {
  if (op.code != OpCode::GRU || !op.is_checked) return "";
  const Shape& input = op.input(0)->shape;
  if (op.int_option("return_sequences")) return "GRU returns a sequence";
  if (input[1] != 1) return input[1] < 0 ? "GRU has an unknown batch" : text("GRU has a batch of ", input[1]);
  return input[0] == 0 ? "GRU has no steps" : "";
}

GruView::GruView(const Op& op)
    : input(op.input(0)),
      input_weights(op.input(1)),
      input_bias(op.input(2)),
      recurrent_weights(op.input(3)),
      recurrent_bias(op.input(4)),
      state(op.input(5)),
      steps(input->shape[0]),
      batch(input->shape[1]),
      units(op.output()->shape[2]),
      is_sequence(op.int_option("return_sequences") != 0) {
  require(units >= 0, "its number of units is unknown");
  for (const Tensor* operand : op.inputs())
    if (operand && operand->is_stored() && !operand->is_constant())
      decline("its operand ", quote(operand->name), " is sparse or compressed");
}

Tensor* GruView::trivial_result(Builder& builder) const {
  const Shape shape = {is_sequence ? steps : 1, batch, units};
  if (is_static(shape) && element_count(shape) == 0) return builder.constant(TensorType::FLOAT32, shape, {});
  if (steps != 0) return nullptr;
  return builder.slice(reshaped(builder, state, {1, batch, units}), 0, 0, shape[0]);
}

std::string GruView::past_limit(int64_t operators, const Context& context) {
  const int64_t limit = context.options[kUnrollLimit];
  return operators <= limit ? "" : text("that would make ", operators, " operators, and --unroll_limit is ", limit);
}

void GruView::shorten_names(Builder& builder) {
  for (Tensor* tensor : builder.made_tensors()) tensor->name = builder.graph().model().new_name("gru");
}

}  // namespace circleopt
