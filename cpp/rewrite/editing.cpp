#include "rewrite/editing.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "ir/verify.h"
#include "rewrite/builder.h"
#include "rewrite/driver.h"

namespace circleopt::editing {
namespace {

thread_local const Model* model_in_rule = nullptr;
thread_local uint64_t edits = 0;

template <class T>
bool contains(const std::vector<T*>& items, const T* item) {
  return std::find(items.begin(), items.end(), item) != items.end();
}

void follow(Graph& graph, std::vector<Signature::Port> Signature::* side, const std::vector<Tensor*>& before,
            const std::vector<Tensor*>& after) {
  std::vector<Signature> signatures = graph.model().signatures();
  for (Signature& signature : signatures) {
    if (signature.graph != &graph) continue;
    std::vector<Signature::Port>& ports = signature.*side;
    std::erase_if(ports, [&](const Signature::Port& port) { return !contains(after, port.tensor); });
    for (Tensor* tensor : after) {
      if (contains(before, tensor)) continue;
      if (std::any_of(ports.begin(), ports.end(), [&](const Signature::Port& port) { return port.tensor == tensor; }))
        continue;
      const bool taken = std::any_of(ports.begin(), ports.end(),
                                     [&](const Signature::Port& port) { return port.name == tensor->name; });
      ports.push_back({taken ? graph.model().new_name(tensor->name) : tensor->name, tensor});
    }
  }
  graph.model().set_signatures(std::move(signatures));
}

void check_computed(Tensor& tensor, const char* what) {
  check_editable(tensor.graph());
  check(tensor.data.empty(), "the ", what, " of the constant ", quote(tensor.name), " cannot change: make a new one");
  tensor.known_elements.reset();
}

}  // namespace

RuleScope::RuleScope(const Model& model) : outer_(std::exchange(model_in_rule, &model)) {}
RuleScope::~RuleScope() { model_in_rule = outer_; }

void check_editable(const Model& model) {
  check(&model != model_in_rule, "a rule may not edit the model: it builds new operators, and returns their result");
  ++edits;
}

void check_editable(const Graph& graph) {
  check_editable(graph.model());
  check(contains(graph.model().graphs(), &graph), "the subgraph ", quote(graph.name), " has been removed");
}

void check_editable(const Op& op) {
  check_editable(op.graph());
  if (op.is_erased()) fail(op.describe(), " has been erased");
}

uint64_t edit_count() { return edits; }

void check_member(const Graph& graph, const Tensor* tensor) {
  check(tensor, "a tensor is needed, not None");
  if (&tensor->graph() != &graph) fail(quote(tensor->name), " belongs to another subgraph or model");
  if (tensor->is_erased()) fail(quote(tensor->name), " has been erased");
}

void check_ready(const Tensor& tensor, const Op* reader) {
  if (!reader || !tensor.producer()) return;
  // Searching both ways ends as soon as the producer is near, or the reader is near an end.
  const Op *back = reader->previous(), *forward = reader;
  for (; back && forward != tensor.producer(); back = back->previous(), forward = forward->next())
    if (back == tensor.producer() || !forward) return;
  fail(quote(tensor.name), " is not yet computed where ", reader->describe(), " runs");
}

void check_callees(const Model& model, const std::vector<Graph*>& callees) {
  for (const Graph* callee : callees)
    check(contains(model.graphs(), callee), "a callee must be a subgraph of the same model");
}

void set_inputs(Graph& graph, const std::vector<Tensor*>& inputs) {
  check_editable(graph);
  for (const Tensor* input : inputs) {
    check_member(graph, input);
    if (input->producer()) fail(quote(input->name), " cannot be an input: erase the operator that computes it first");
  }
  follow(graph, &Signature::inputs, graph.inputs(), inputs);
  for (Tensor* input : inputs) input->known_elements.reset();
  graph.set_inputs(inputs);
}

void set_outputs(Graph& graph, const std::vector<Tensor*>& outputs) {
  check_editable(graph);
  for (const Tensor* output : outputs) check_member(graph, output);
  follow(graph, &Signature::outputs, graph.outputs(), outputs);
  graph.set_outputs(outputs);
}

void set_signatures(Model& model, std::vector<Signature> signatures) {
  check_editable(model);
  for (const Signature& signature : signatures) {
    check(contains(model.graphs(), signature.graph), "a signature must name a subgraph of its own model");
    for (const auto* ports : {&signature.inputs, &signature.outputs})
      for (const Signature::Port& port : *ports) check_member(*signature.graph, port.tensor);
  }
  model.set_signatures(std::move(signatures));
}

void set_input(Op& op, size_t index, Tensor* tensor) {
  check_editable(op);
  if (tensor) check_member(op.graph(), tensor);
  check(index <= op.inputs().size(), op.describe(), " has ", op.inputs().size(), " inputs, so none at ", index);
  op.set_input(index, tensor);
  op.is_checked = false;
}

void set_type(Tensor& tensor, TensorType type) {
  check_computed(tensor, "type");
  tensor.type = type;
}

void set_shape(Tensor& tensor, Shape shape) {
  check_computed(tensor, "shape");
  for (int64_t& dim : shape) dim = std::max(dim, kUnknown);
  element_count(shape);
  tensor.shape = std::move(shape);
  tensor.ranked = true;
}

void replace(Tensor& old, Tensor* value) {
  Graph& graph = old.graph();
  check_editable(graph);
  check_member(graph, &old);
  check_member(graph, value);
  if (value != &old && old.is_output() && !Graph::can_become_output(value))
    value = Builder(graph, value->producer() ? value->producer()->next() : graph.first()).identity(value);
  graph.replace(&old, value);
}

void erase(Op& op) {
  check_editable(op);
  op.graph().erase(&op);
}

void remove_unused(Graph& graph) {
  check_editable(graph);
  std::vector<Op*> ops = graph.ops();
  for (size_t i = ops.size(); i--;)
    if (!ops[i]->is_erased()) erase_if_dead(ops[i]);
  remove_unused_tensors(graph);
}

size_t remove_unused_tensors(Graph& graph) {
  std::vector<bool> is_named(graph.tensor_capacity());  // by what is not a use
  std::vector<Tensor*> unused;
  for (Tensor* tensor : graph.tensors()) {
    if (!tensor->is_used() && !tensor->producer() && !tensor->is_input()) unused.push_back(tensor);
    if (const auto& quantization = tensor->quantization)
      for (const Tensor* part : {quantization->scales, quantization->zero_points})
        if (part) is_named[part->id()] = true;
  }
  if (unused.empty()) return 0;
  for (const Op* op = graph.first(); op; op = op->next())
    for (const Tensor* tensor : op->intermediates) is_named[tensor->id()] = true;
  std::erase_if(unused, [&](const Tensor* tensor) { return is_named[tensor->id()]; });
  for (Tensor* tensor : unused) graph.erase_if_unused(tensor);
  return unused.size();
}

std::unique_ptr<Model> extract(Graph& graph) {
  auto model = std::make_unique<Model>();
  model->dialect = graph.model().dialect;
  model->version = graph.model().version;
  std::unordered_map<const Graph*, Graph*> copies;
  for (const Graph* original : reachable_graphs({&graph})) copies[original] = model->add_copy(*original);
  for (Graph* copy : model->graphs())
    for (Op* op = copy->first(); op; op = op->next())
      for (Graph*& callee : op->callees) callee = copies.at(callee);
  return model;
}

}  // namespace circleopt::editing
