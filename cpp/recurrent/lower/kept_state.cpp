#include "recurrent/lower/kept_state.h"

#include "recurrent/layer_builder.h"
#include "recurrent/lower/scan_builder.h"

namespace circleopt {
namespace {

using enum BuiltinOperator;

Tensor* handle_of(Builder& builder, const std::string& name) {
  return builder.op_like({.type = TensorType::RESOURCE}, VAR_HANDLE, {},
                         {{"container", std::string()}, {"shared_name", name}});
}

void assign(Builder& builder, Tensor* handle, Tensor* value) {
  builder.add(Builder::info(ASSIGN_VARIABLE), {handle, value}, {});
}

}  // namespace

Outcome move_state_out(Rewriter& rewriter, RecurrentLayer layer) {
  std::vector<Tensor**> states = {&layer.initial_state};
  if (layer.initial_cell) states.push_back(&layer.initial_cell);
  for (Tensor** state : states) {
    require((*state)->is_variable && (*state)->has_one_use(), "its state ", quote((*state)->name),
            " has another consumer");
    require((*state)->data.empty() && !(*state)->is_input(), "its state ", quote((*state)->name),
            " does not start from zero");
  }
  if (!rewriter.context.target().has_kernel(VAR_HANDLE)) {
    for (Tensor** state : states) *state = nullptr;
    rewriter.warn(text("the operator kept its state from call to call, and ", rewriter.context.target().name,
                       " cannot: each call now starts from zero. --stream passes the state in and out"));
    return Outcome(add_recurrent_layer(rewriter, layer).outputs()).saying("a layer that starts from zero");
  }

  Model& model = rewriter.graph().model();
  Builder once(*model.add_graph("zero_states"), nullptr, "state");
  OpInfo call = Builder::info(CALL_ONCE);
  call.callees = {&once.graph()};
  std::vector<std::string> names;
  for (Tensor** state : states) {
    names.push_back(model.new_name("state"));
    Tensor* empty = zeros(once, **state, {once.ints({layer.batch()}), once.ints({layer.units()})});
    assign(once, handle_of(once, names.back()), empty);
  }
  rewriter.add(std::move(call), {}, {});

  std::vector<Tensor*> handles;
  for (Tensor** state : states) {
    handles.push_back(handle_of(rewriter, names[handles.size()]));
    const TensorInfo like = {.type = (*state)->type, .shape = (*state)->shape, .quantization = (*state)->quantization};
    *state = rewriter.add(Builder::info(READ_VARIABLE), {handles.back()}, {like})->output();
  }
  const std::vector<Tensor*> outputs = add_recurrent_layer(rewriter, layer).outputs();
  for (size_t i = 0; i < handles.size(); ++i) assign(rewriter, handles[i], outputs[recurrent_operand::kFinalState + i]);
  return Outcome(outputs).saying("a layer whose state is in resource variables");
}

}  // namespace circleopt
