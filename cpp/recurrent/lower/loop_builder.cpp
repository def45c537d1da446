#include "recurrent/lower/loop_builder.h"

#include "recurrent/lower/gru.h"

namespace circleopt {

LoopBuilder::LoopBuilder(Builder& outer, const std::string& name, const std::vector<Tensor*>& carried)
    : outer_(outer), name_(name), body_(*outer.graph().model().add_graph(name + "_body"), nullptr, name) {
  add_operand(outer.int_scalar(0));
  for (Tensor* tensor : carried) add_operand(tensor);
}

Tensor* LoopBuilder::add_operand(Tensor* tensor) {
  operands_.push_back(tensor);
  return body_.input("", tensor->type, tensor->shape);
}

Tensor* LoopBuilder::import(Tensor* tensor) {
  if (!tensor) return nullptr;
  if (Tensor* half = float16_source(tensor)) return body_.op_like(*tensor, OpCode::DEQUANTIZE, {import(half)});
  return tensor->is_constant() ? body_.constant(tensor->type, tensor->shape, tensor->data) : add_operand(tensor);
}

std::vector<Tensor*> LoopBuilder::finish(std::vector<Tensor*> next, Tensor* limit, int64_t stride) {
  const size_t carried_count = next.size();
  if (!limit->is_constant()) add_operand(limit);
  const std::vector<Tensor*>& inputs = body_.graph().inputs();
  next.insert(next.begin(), body_.op(OpCode::ADD, {counter(), body_.int_scalar(stride)}));
  next.insert(next.end(), inputs.begin() + next.size(), inputs.end());
  body_.graph().set_outputs(next);

  Builder condition(*outer_.graph().model().add_graph(name_ + "_cond"), nullptr, name_);
  std::vector<TensorInfo> results;
  for (const Tensor* operand : operands_) {
    condition.input("", operand->type, operand->shape);
    results.push_back({.type = operand->type});
  }
  const std::vector<Tensor*>& seen = condition.graph().inputs();
  Tensor* end = limit->is_constant() ? condition.constant(limit->type, {}, limit->data) : seen.back();
  condition.graph().set_outputs({condition.op(OpCode::LESS, {seen.front(), end})});

  OpInfo loop = Builder::info(OpCode::WHILE);
  loop.callees = {&condition.graph(), &body_.graph()};
  const std::vector<Tensor*>& last = outer_.add(std::move(loop), operands_, std::move(results))->outputs();
  return {last.begin() + 1, last.begin() + 1 + carried_count};
}

}  // namespace circleopt
