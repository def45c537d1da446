#include "ir/model.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

namespace circleopt {
namespace {

constexpr char kNumberMark = '#';

// Gives the copy of each tensor, by the original's id.
std::vector<Tensor*> copy_graph(const Graph& from, Graph& to) {
  std::vector<Tensor*> copies(from.tensor_capacity());
  const auto copy_of = [&](const Tensor* tensor) -> Tensor* {
    if (!tensor) return nullptr;
    Tensor*& copy = copies[tensor->id()];
    return copy ? copy : copy = to.add_tensor(*tensor);
  };
  const auto copy_all = [&](std::vector<Tensor*> tensors) {
    for (Tensor*& tensor : tensors) tensor = copy_of(tensor);
    return tensors;
  };
  for (Tensor* copy : copy_all(from.tensors())) {
    if (!copy->quantization || !(copy->quantization->scales || copy->quantization->zero_points)) continue;
    auto quantization = std::make_shared<Quantization>(*copy->quantization);
    quantization->scales = copy_of(quantization->scales);
    quantization->zero_points = copy_of(quantization->zero_points);
    copy->quantization = quantization;
  }
  to.set_inputs(copy_all(from.inputs()));
  to.set_outputs(copy_all(from.outputs()));
  for (const Op* op = from.first(); op; op = op->next())
    to.add_op(*op, copy_all(op->inputs()), copy_all(op->outputs()))->intermediates = copy_all(op->intermediates);
  to.debug_metadata_index = from.debug_metadata_index;
  to.data_format = from.data_format;
  return copies;
}

}  // namespace

std::unique_ptr<Model> Model::clone() const {
  auto copy = std::make_unique<Model>();
  static_cast<ModelInfo&>(*copy) = *this;
  copy->symbols_ = symbols_;
  std::unordered_map<const Graph*, Graph*> graphs;
  std::unordered_map<const Graph*, std::vector<Tensor*>> tensors;
  for (const Graph* graph : graphs_) {
    Graph* twin = graphs[graph] = copy->add_graph(graph->name);
    tensors[graph] = copy_graph(*graph, *twin);
    twin->is_edited = graph->is_edited;
  }
  for (Graph* graph : copy->graphs_)
    for (Op* op = graph->first(); op; op = op->next())
      for (Graph*& callee : op->callees) callee = graphs.at(callee);
  std::vector<Signature> signatures = signatures_;
  for (Signature& signature : signatures) {
    for (auto* ports : {&signature.inputs, &signature.outputs})
      for (Signature::Port& port : *ports) port.tensor = tensors.at(signature.graph).at(port.tensor->id());
    signature.graph = graphs.at(signature.graph);
  }
  copy->set_signatures(std::move(signatures));
  return copy;
}

Graph* Model::add_graph(std::string name) {
  Graph* graph = storage_.emplace_back(std::make_unique<Graph>(*this)).get();
  graph->name = std::move(name);
  graphs_.push_back(graph);
  return graph;
}

Graph* Model::add_copy(const Graph& graph) {
  Graph* copy = add_graph(graph.name);
  copy_graph(graph, *copy);
  symbols_ = std::max(symbols_, graph.model().symbols_);
  return copy;
}

void Model::remove_graphs(const std::vector<Graph*>& graphs) {
  const std::unordered_set<Graph*> gone(graphs.begin(), graphs.end());
  if (std::erase_if(graphs_, [&](Graph* graph) { return gone.contains(graph); }) && !graphs_.empty())
    main().is_edited = true;
}

std::vector<Graph*> Model::entry_graphs() const {
  std::vector<Graph*> entries = {&main()};
  std::unordered_set<Graph*> seen = {&main()};
  for (const Signature& signature : signatures_)
    if (seen.insert(signature.graph).second) entries.push_back(signature.graph);
  return entries;
}

size_t Model::index_of(const Graph& graph) const {
  return std::find(graphs_.begin(), graphs_.end(), &graph) - graphs_.begin();
}

size_t Model::op_count() const {
  size_t count = 0;
  for (const Graph* graph : graphs_) count += graph->op_count();
  return count;
}

bool Model::is_edited() const {
  return std::any_of(graphs_.begin(), graphs_.end(), [](const Graph* graph) { return graph->is_edited; });
}

void Model::set_signatures(std::vector<Signature> signatures) {
  const auto mark = [&](bool listed) {
    for (const Signature& signature : signatures_)
      for (const Signature::Port& port : signature.outputs) port.tensor->in_signature_ = listed;
  };
  mark(false);
  signatures_ = std::move(signatures);
  mark(true);
}

const Bytes* Model::find_metadata(std::string_view name) const {
  for (const Metadata& entry : metadata)
    if (entry.name == name) return &entry.data;
  return nullptr;
}

void Model::set_metadata(std::string_view name, Bytes data) {
  for (Metadata& entry : metadata)
    if (entry.name == name) return void(entry.data = std::move(data));
  metadata.push_back({std::string(name), std::move(data)});
}

void Model::erase_metadata(std::string_view name) {
  std::erase_if(metadata, [&](const Metadata& entry) { return entry.name == name; });
}

std::string Model::new_name(std::string_view stem) {
  if (next_name_ < 0) {
    next_name_ = 0;
    for (const Graph* graph : graphs_)
      for (const Tensor* tensor : graph->tensors())
        if (const size_t mark = tensor->name.rfind(kNumberMark); mark != std::string::npos)
          next_name_ = std::max<int64_t>(next_name_, 1 + std::atoll(tensor->name.substr(mark + 1, 15).c_str()));
  }
  return text(stem.substr(0, stem.rfind(kNumberMark)), std::string(1, kNumberMark), next_name_++);
}

}  // namespace circleopt
