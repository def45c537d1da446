// The condition is a subgraph of one LESS. The body gets the counter, the carried values and then the imported ones,
// which it returns as they came:
//
//   WHILE(0, carried..., imported...) -> counter, carried..., imported...
#include "recurrent/lower/loop_builder.h"

#include <algorithm>

#include "rewrite/driver.h"
#include "rewrite/views.h"

namespace circleopt {

Tensor* input_like(Builder& builder, const TensorInfo& like) {
  Tensor* input = builder.input("", like.type, like.shape);
  input->ranked = like.ranked;
  input->quantization = like.quantization;
  return input;
}

void erase_unused(Builder& builder) {
  for (size_t i = builder.made_ops().size(); i--;) erase_if_dead(builder.made_ops()[i]);
  for (Tensor* tensor : builder.made_tensors()) builder.graph().erase_if_unused(tensor);
}

LoopBuilder::LoopBuilder(Builder& outer, const std::string& name, const std::vector<Tensor*>& carried,
                         LoopBuilder* enclosing)
    : outer_(outer),
      enclosing_(enclosing),
      name_(name),
      carried_count_(carried.size()),
      body_(*outer.graph().model().add_graph(name + "_body"), nullptr, name) {
  add_operand(outer.int_scalar(0));
  for (Tensor* tensor : carried) add_operand(tensor);
}

std::vector<Tensor*> LoopBuilder::carried() const {
  const auto first = body_.graph().inputs().begin() + 1;
  return {first, first + static_cast<std::ptrdiff_t>(carried_count_)};
}

Tensor* LoopBuilder::add_operand(Tensor* tensor) {
  operands_.push_back(&tensor->graph() == &outer_.graph() ? tensor : enclosing_->import(tensor));
  return input_like(body_, *tensor);
}

Tensor* LoopBuilder::import(Tensor* tensor) {
  if (!tensor || &tensor->graph() == &body_.graph()) return tensor;
  if (const auto known = imported_.find(tensor); known != imported_.end()) return known->second;
  Tensor* seen = nullptr;
  if (Tensor* half = float16_source(tensor)) {
    seen = body_.op_like(*tensor, OpCode::DEQUANTIZE, {import(half)});
  } else if (tensor->is_constant()) {
    seen = constant_like(body_, *tensor, tensor->shape, tensor->data);
  } else {
    seen = add_operand(tensor);
  }
  imported_[tensor] = seen;
  return seen;
}

Graph* LoopBuilder::condition(Tensor* limit) {
  const std::vector<Tensor*>& body_inputs = body_.graph().inputs();
  Builder builder(*outer_.graph().model().add_graph(name_ + "_cond"), nullptr, name_);
  Tensor* end = limit->is_constant() ? builder.constant(limit->type, {}, limit->data) : nullptr;
  for (const Tensor* operand : body_inputs) {
    Tensor* input = input_like(builder, *operand);
    if (operand == limit) end = input;
  }
  builder.graph().set_outputs({builder.op(OpCode::LESS, {builder.graph().inputs()[0], end})});
  return &builder.graph();
}

std::vector<Tensor*> LoopBuilder::finish(std::vector<Tensor*> next, Tensor* limit, Tensor* stride) {
  Graph& body = body_.graph();
  Tensor* end = import(limit);
  next.insert(next.begin(), body_.op(OpCode::ADD, {counter(), stride ? import(stride) : body_.int_scalar(1)}));
  next.insert(next.end(), body.inputs().begin() + std::ssize(next), body.inputs().end());
  body.set_outputs(next);

  OpInfo loop = Builder::info(OpCode::WHILE);
  loop.callees = {condition(end), &body};
  erase_unused(body_);
  std::vector<TensorInfo> results;
  for (const Tensor* operand : operands_)
    results.push_back({.type = operand->type, .quantization = operand->quantization});
  const std::vector<Tensor*>& last = outer_.add(std::move(loop), operands_, std::move(results))->outputs();
  return {last.begin() + 1, last.begin() + 1 + static_cast<std::ptrdiff_t>(carried_count_)};
}

}  // namespace circleopt
