// A recipe's top level: subgraphs, signatures, and what else a model holds.
#include "chef/chef.h"

#include <algorithm>

#include "chef/reading.h"
#include "chef/vocabulary.h"
#include "ir/verify.h"
#include "support/limits.h"

namespace circleopt {
namespace {

using namespace recipe;

void allow_fields(const Node& node, bool is_top) {
  std::vector<std::string> names = {"name",       "operand", "operation", "input", "output", "debug_metadata_index",
                                    "data_format"};
  if (is_top)
    names.insert(names.end(),
                 {"graph", "version", "signature_def", "ext_offset", "dialect", "schema_version", "description",
                  "metadata", "metadata_buffer", "archive", "external_buffer_groups", "external_buffers"});
  node.allow(names);
}

void read_graph(const Node& node, Scope& scope, FillerState& state) {
  Graph& graph = scope.graph;
  graph.debug_metadata_index = node.get<int32_t>("debug_metadata_index", -1);
  graph.data_format = node.get<DataFormat>("data_format", enum_def("DataFormat"));
  read_operands(node, scope, state);
  read_operations(node, scope, state.warnings);
  for (const Token& label : node.values("input"))
    if (scope.tensor(label)->producer())
      mistake(label.raw, quote(label.string()), " cannot be an input: it is the output of an operation");
  graph.set_inputs(scope.tensors(node, "input"));
  graph.set_outputs(scope.tensors(node, "output"));
  for (const Tensor* tensor : graph.tensors())
    if (const Operand& operand = scope.operands[tensor->id()]; operand.node && operand.node->find("filler"))
      blame(operand.node->find("filler")->name, [&] { check_data_size(*tensor); });
}

std::vector<Signature::Port> read_ports(const Node& signature, std::string_view side, const Scope& scope,
                                        const std::vector<Tensor*>& tensors) {
  std::vector<Signature::Port> ports;
  for (const Node* node : signature.messages(side)) {
    node->allow({"name", "tensor", "tensor_index"});
    const auto index = node->value("tensor_index");
    if (index && index->as<uint32_t>() >= tensors.size())
      mistake(index->raw, "there is no operand ", index->raw, ": the subgraph has ", tensors.size());
    ports.push_back({node->get<std::string>("name"),
                     index ? tensors[index->as<uint32_t>()] : scope.tensor(node->required("tensor"))});
  }
  return ports;
}

std::vector<Signature> read_signatures(const Node& top, const Model& model, const std::vector<Scope>& scopes) {
  std::vector<Signature> signatures;
  for (const Node* node : top.messages("signature_def")) {
    node->allow({"inputs", "outputs", "signature_key", "subgraph_index", "deprecated_tag"});
    const auto reference = node->value("subgraph_index");
    Graph* graph = reference ? read_subgraph_reference(*reference, model) : &model.main();
    const Scope& scope = scopes[model.index_of(*graph)];
    const std::vector<Tensor*> tensors = graph->tensors();
    signatures.push_back({node->get<std::string>("signature_key"), graph, read_ports(*node, "inputs", scope, tensors),
                          read_ports(*node, "outputs", scope, tensors), node->get<std::string>("deprecated_tag")});
  }
  return signatures;
}

// Blames the first operation from which calls go round, or too deep.
void check_calls(const Model& model, const std::vector<Scope>& scopes) {
  try {
    reachable_graphs(model.graphs());
  } catch (const Error&) {
    for (const Scope& scope : scopes)
      for (const Op* op = scope.graph.first(); op; op = op->next())
        blame(scope.operations[op->id()]->name, [&] { poll_interrupt(), reachable_graphs(op->callees); });
  }
}

Dialect implied_dialect(const Model& model) {
  for (const Graph* graph : model.graphs()) {
    for (const Op* op = graph->first(); op; op = op->next())
      if (!holds(Dialect::kTflite, op->code)) return Dialect::kCircle;
    for (const Tensor* tensor : graph->tensors())
      if (!holds(Dialect::kTflite, tensor->type)) return Dialect::kCircle;
  }
  return Dialect::kTflite;
}

void read_model_info(const Node& top, Model& model) {
  top.get<uint32_t>("version");  // of the recipe's language, of which there is one
  model.dialect = top.get("dialect", dialect_names(), implied_dialect(model));
  model.version = top.get("schema_version", default_schema_version(model.dialect));
  model.description = top.get<std::string>("description");
  model.data_after_flatbuffer = top.get<bool>("ext_offset");
  model.archive = Bytes::copy(top.get<std::string>("archive"));
  for (const Node* node : top.messages("metadata")) {
    node->allow({"name", "data"});
    model.metadata.push_back({node->get<std::string>("name"), Bytes::copy(node->get<std::string>("data"))});
  }
  for (const Token& token : top.values("metadata_buffer"))
    model.metadata_buffers.push_back(Bytes::copy(token.string()));
  model.external_buffer_groups = top.list<std::string>("external_buffer_groups");
  for (const Node* node : top.messages("external_buffers")) {
    node->allow({"id", "group", "offset", "length", "packing"});
    model.external_buffers.push_back({node->get<uint32_t>("id"), node->get<uint32_t>("group"),
                                      node->get<uint64_t>("offset"), node->get<uint64_t>("length"),
                                      node->get<std::string>("packing")});
  }
}

std::unique_ptr<Model> read_recipe(const Node& top, FillerState& state) {
  if (top.fields.empty()) mistake(top.name, "the recipe is empty");
  auto model = std::make_unique<Model>();
  std::vector<const Node*> nodes = top.messages("graph");
  nodes.insert(nodes.begin(), &top);
  std::vector<Scope> scopes;
  for (size_t i = 0; i < nodes.size(); ++i) {
    allow_fields(*nodes[i], i == 0);
    scopes.push_back({*model->add_graph(nodes[i]->get("name", i ? text("sub_", i) : "main")), i});
  }
  for (Scope& scope : scopes) read_graph(*nodes[scope.index], scope, state);
  model->set_signatures(read_signatures(top, *model, scopes));
  check_calls(*model, scopes);
  blame(top.name, [&] {
    verify(*model);
    complete_outputs(*model, scopes, state.warnings);
  });
  read_model_info(top, *model);
  for (Graph* graph : model->graphs()) graph->is_edited = false;  // so metadata that holds indices is kept
  return model;
}

}  // namespace

BuiltRecipe chef(std::string_view contents, std::string_view file_name, uint64_t seed) {
  const Source source(contents, file_name);
  try {
    FillerState state{.seed = seed};
    BuiltRecipe built{read_recipe(parse_proto_text(source.contents()), state)};
    constexpr size_t kMaxWarnings = 20;
    state.warnings.resize(std::min(state.warnings.size(), kMaxWarnings));
    for (const Mistake& warning : state.warnings) built.warnings.push_back(source.describe(warning));
    return built;
  } catch (const Mistake& found) {
    fail(source.describe(found));
  }
}

}  // namespace circleopt
