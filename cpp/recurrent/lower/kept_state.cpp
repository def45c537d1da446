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

TensorInfo like_state(const Tensor& variable) {
  return {.type = variable.type, .shape = variable.shape, .quantization = variable.quantization};
}

void assign(Builder& builder, Tensor* handle, Tensor* value) {
  builder.add(Builder::info(ASSIGN_VARIABLE), {handle, value}, {});
}

}  // namespace

void require_private_state(const Tensor& variable) {
  require(variable.is_variable && variable.has_one_use(), "the state ", quote(variable.name), " has another user");
  require(variable.data.empty() && !variable.is_input() && !variable.producer(), "the state ", quote(variable.name),
          " does not start from zero");
}

KeptStates::KeptStates(Rewriter& rewriter, const std::vector<Tensor*>& variables)
    : rewriter_(rewriter), initial_(variables.size()) {
  for (const Tensor* variable : variables) {
    require_private_state(*variable);
    require(variable->has_static_shape(), "the state ", quote(variable->name), " has no static shape");
  }
  if (!rewriter.context.target().has_kernel(VAR_HANDLE)) {
    rewriter.warn(text("the operator kept its state from call to call, and ", rewriter.context.target().name,
                       " cannot: each call now starts from zero. --stream passes the state in and out"));
    return;
  }

  Model& model = rewriter.graph().model();
  Builder once(*model.add_graph("zero_states"), nullptr, "state");
  OpInfo call = Builder::info(CALL_ONCE);
  call.callees = {&once.graph()};
  std::vector<std::string> names;
  for (const Tensor* variable : variables) {
    names.push_back(model.new_name("state"));
    std::vector<Tensor*> dimensions;
    for (int64_t size : variable->shape) dimensions.push_back(once.ints({size}));
    Tensor* empty = zeros(once, like_state(*variable), dimensions);
    assign(once, handle_of(once, names.back()), empty);
  }
  erase_unused(once);
  rewriter.add(std::move(call), {}, {});

  for (size_t i = 0; i < variables.size(); ++i) {
    handles_.push_back(handle_of(rewriter, names[i]));
    initial_[i] = rewriter.add(Builder::info(READ_VARIABLE), {handles_[i]}, {like_state(*variables[i])})->output();
  }
}

void KeptStates::keep(size_t index, Tensor* value) {
  if (!handles_.empty()) assign(rewriter_, handles_[index], rewriter_.reshape(value, initial_[index]->shape));
}

Outcome move_state_out(Rewriter& rewriter, RecurrentLayer layer) {
  std::vector<Tensor*> variables = {layer.initial_state};
  if (layer.initial_cell) variables.push_back(layer.initial_cell);
  KeptStates states(rewriter, variables);
  layer.initial_state = states.initial(0);
  if (layer.initial_cell) layer.initial_cell = states.initial(1);
  const std::vector<Tensor*> outputs = add_recurrent_layer(rewriter, layer).outputs();
  for (size_t i = 0; i < variables.size(); ++i) states.keep(i, outputs[recurrent_operand::kFinalState + i]);
  return Outcome(outputs).saying(layer.initial_state ? "a layer whose state is in resource variables"
                                                     : "a layer that starts from zero");
}

Rule move_state_out_rule() {
  const auto rewrite = [](const Match& match, Rewriter& rewriter) {
    if (!is_recurrent_layer(match.root())) return skip();
    const RecurrentLayer layer = RecurrentLayer::of(match.root());
    return layer.keeps_state() ? move_state_out(rewriter, layer) : skip();
  };
  return {pattern::op(OpCode::CUSTOM).with_quantized(), rewrite, /*may_retype=*/true};
}

}  // namespace circleopt
