#include "ir/graph.h"

#include <algorithm>
#include <utility>

#include "ir/model.h"

namespace circleopt {

Tensor* Graph::add_tensor(TensorInfo info) {
  Tensor& tensor = tensors_.emplace_back();
  static_cast<TensorInfo&>(tensor) = std::move(info);
  tensor.graph_ = this;
  tensor.id_ = static_cast<uint32_t>(tensors_.size() - 1);
  return &tensor;
}

Op* Graph::add_op(OpInfo info, const std::vector<Tensor*>& inputs, std::vector<Tensor*> outputs, Op* before) {
  Op& op = ops_.emplace_back();
  static_cast<OpInfo&>(op) = std::move(info);
  op.graph_ = this;
  op.id_ = static_cast<uint32_t>(ops_.size() - 1);
  op.inputs_.resize(inputs.size());
  op.use_places_.resize(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) op.set_input(i, inputs[i]);
  for (Tensor* output : outputs) {
    if (output->producer_) fail("tensor ", quote(output->name), " is written by more than one operator");
    output->producer_ = &op;
  }
  op.outputs_ = std::move(outputs);
  link(&op, before);
  return &op;
}

void Graph::erase(Op* op) {
  if (op->erased_) return;
  for (size_t i = 0; i < op->inputs_.size(); ++i) {
    Tensor* input = op->inputs_[i];
    op->set_input(i, nullptr);
    if (input) erase_if_unused(input);
  }
  for (Tensor* output : op->outputs_) {
    output->producer_ = nullptr;
    output->data = {};  // or it would now pass for a constant
    erase_if_unused(output);
  }
  unlink(op);
  op->erased_ = true;
}

void Graph::move(Op* op, Op* before) {
  unlink(op);
  link(op, before);
}

void Graph::link(Op* op, Op* before) {
  op->next_ = before;
  op->previous_ = before ? before->previous_ : last_;
  (op->previous_ ? op->previous_->next_ : first_) = op;
  (before ? before->previous_ : last_) = op;
  ++op_count_;
  is_edited = true;
}

void Graph::unlink(Op* op) {
  (op->previous_ ? op->previous_->next_ : first_) = op->next_;
  (op->next_ ? op->next_->previous_ : last_) = op->previous_;
  --op_count_;
  is_edited = true;
}

void Graph::erase_if_unused(Tensor* tensor) {
  if (tensor->is_used() || tensor->producer_ || tensor->is_input_) return;
  tensor->erased_ = true;
  is_edited = true;
}

void Graph::replace(Tensor* old, Tensor* value) {
  if (old == value) return;
  if (old->is_output()) {
    if (!can_become_output(value)) fail(quote(value->name), " cannot take the place of the output ", quote(old->name));
    value->name = old->name;
    std::replace(outputs_.begin(), outputs_.end(), old, value);
    for (Signature& signature : model_->signatures_)
      for (Signature::Port& port : signature.outputs)
        if (port.tensor == old) port.tensor = value;
    value->is_output_ = std::exchange(old->is_output_, false);
    value->in_signature_ = std::exchange(old->in_signature_, false);
    is_edited = true;
  }
  for (const Use& use : std::vector<Use>(old->uses_))
    if (use.op != value->producer_) use.op->set_input(use.index, value);
}

void Graph::set_inputs(std::vector<Tensor*> inputs) {
  for (Tensor* tensor : inputs_) tensor->is_input_ = false;
  inputs_ = std::move(inputs);
  for (Tensor* tensor : inputs_) tensor->is_input_ = true;
  is_edited = true;
}

void Graph::set_outputs(std::vector<Tensor*> outputs) {
  for (Tensor* tensor : outputs_) tensor->is_output_ = false;
  outputs_ = std::move(outputs);
  for (Tensor* tensor : outputs_) tensor->is_output_ = true;
  is_edited = true;
}

std::vector<Op*> Graph::ops() const {
  std::vector<Op*> out;
  out.reserve(op_count_);
  for (Op* op = first_; op; op = op->next_) out.push_back(op);
  return out;
}

std::vector<Tensor*> Graph::tensors() const {
  std::vector<Tensor*> out;
  for (const Tensor& tensor : tensors_)
    if (!tensor.erased_) out.push_back(const_cast<Tensor*>(&tensor));
  return out;
}

}  // namespace circleopt
