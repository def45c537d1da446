#include "interpreter/execution_plan.h"

#include <algorithm>

#include "ops/tensor/sparse.h"

namespace circleopt {
namespace {

// What a constant takes once it is dense and has a byte or more for each element.
int64_t unpacked_bytes(const Tensor& tensor) {
  const int64_t count = std::max<int64_t>(element_count(tensor.shape), 0);
  if (tensor.type == TensorType::STRING) return count * (sizeof(std::string) + sizeof(void*)) + tensor.data.size();
  return count * element_size(tensor.type);
}

}  // namespace

ExecutionPlan::ExecutionPlan(const Graph& graph, Runtime& runtime)
    : slots(graph.tensor_capacity()), runtime_(runtime), step_of_op_(graph.op_capacity()) {
  const auto declare = [&](const Tensor* tensor) {
    Slot& slot = slots[tensor->id()];
    slot.type = tensor->type;
    slot.tensor = tensor;
    slot.has_data = true;
    return &slot;
  };
  for (const Tensor* input : graph.inputs())
    declare(input)->block = input->is_variable ? &blocks_.emplace_back() : nullptr;
  steps.reserve(graph.op_count());
  for (const Op* op = graph.first(); op; op = op->next()) {
    const OpDef* def = find_op_def(*op);
    if (!def || !def->run) fail("the interpreter has no kernel for ", op->name());
    step_of_op_[op->id()] = static_cast<uint32_t>(steps.size());
    Call& call = steps.emplace_back(Step{Call(*op), def}).call;
    call.runtime = &runtime;
    for (const Tensor* input : op->inputs())
      call.inputs.push_back(input ? &slot_for_reading(*input, def->is(kReadsSparse)) : nullptr);
    for (const Tensor* output : op->outputs()) call.outputs.push_back(declare(output));
    const auto constant = [](const Value* input) { return !input || input->is_constant || input->stored_bytes; };
    const auto numeric = [](const Value* output) { return bit_width(output->type) != 0; };
    steps.back().is_constant = op->callees.empty() && !def->is(kStateful) &&
                               std::all_of(call.inputs.begin(), call.inputs.end(), constant) &&
                               std::all_of(call.outputs.begin(), call.outputs.end(), numeric);
    for (Value* output : call.outputs) output->is_constant = steps.back().is_constant;
  }
  for (const Tensor* output : graph.outputs()) results.push_back(&slot_for_reading(*output, false));
  share_memory(graph);
}

Slot& ExecutionPlan::slot_for_reading(const Tensor& tensor, bool reads_sparse) {
  if (tensor.is_stored() && tensor.sparsity && !reads_sparse) {
    densified_.resize(slots.size());
    std::unique_ptr<Slot>& dense = densified_[tensor.id()];
    if (!dense) {
      reservations_.push_back(reserve_memory(runtime_, unpacked_bytes(tensor)));
      const Bytes data = unpacked_.emplace_back(densify(tensor));
      dense = std::make_unique<Slot>(Slot{to_value({tensor.type, tensor.shape, data}, unpacked_, strings_)});
      dense->tensor = &tensor;
      dense->is_constant = true;
    }
    return *dense;
  }
  Slot& slot = slots[tensor.id()];
  if (slot.tensor) return slot;
  if (tensor.is_stored()) {
    if (bit_width(tensor.type) < 8) reservations_.push_back(reserve_memory(runtime_, unpacked_bytes(tensor)));
    return slot = {constant_value(tensor, unpacked_, strings_)};
  }
  if (tensor.external_buffer) fail("the data of tensor ", quote(tensor.name), " is in another file");
  if (!tensor.is_variable) fail("nothing computes tensor ", quote(tensor.name), ", and it has no data");
  const std::vector<int32_t> dims = tensor.shape_to_store().shape;  // a variable has its placeholders' size
  slot.shape.assign(dims.begin(), dims.end());
  if (!is_static(slot.shape)) fail("the variable ", quote(tensor.name), " has the shape ", slot.shape);
  slot.type = tensor.type;
  slot.tensor = &tensor;
  slot.has_data = true;
  slot.block = &blocks_.emplace_back();
  variables.push_back(&slot);
  return slot;
}

// Sizes may change from run to run, so values share whole blocks, and a block grows to the largest of them.
void ExecutionPlan::share_memory(const Graph& graph) {
  std::vector<size_t> uses_left(slots.size());
  std::vector<Block*> spare;
  const auto release_if_done = [&](const Tensor* tensor) {
    const Slot& slot = slots[tensor->id()];
    if (uses_left[tensor->id()] == 0 && !tensor->is_output() && !slot.is_constant) spare.push_back(slot.block);
  };
  for (const Op* op = graph.first(); op; op = op->next()) {
    for (const Tensor* output : op->outputs()) {
      if (spare.empty() || slots[output->id()].is_constant) spare.push_back(&blocks_.emplace_back());
      slots[output->id()].block = spare.back();
      spare.pop_back();
      uses_left[output->id()] = output->uses().size();
    }
    for (const Tensor* output : op->outputs()) release_if_done(output);
    for (const Tensor* input : op->inputs())
      if (input && input->producer()) {
        --uses_left[input->id()];
        release_if_done(input);
      }
  }
}

void ExecutionPlan::announce_shape(Slot& slot) {
  if (slot.shape == slot.announced) return;
  slot.announced = slot.shape;
  for (const Use& use : slot.tensor->uses()) steps[step_of_op_[use.op->id()]].is_stale = true;
}

}  // namespace circleopt
