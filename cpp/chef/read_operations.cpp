// The `operation` messages of a recipe.
#include <algorithm>

#include "chef/reading.h"
#include "chef/vocabulary.h"
#include "support/limits.h"

namespace circleopt::recipe {
namespace {

using Kind = FieldDef::Kind;

int64_t read_integral(const Token& token, const FieldDef& field) {
  return field.enumeration           ? token.enumerated(*field.enumeration)
         : field.kind == Kind::kBool ? token.boolean()
                                     : token.integer();
}

OptionValue read_option(const Node& message, std::string_view name, const FieldDef& field) {
  if (!field.is_vector) {
    const Token token = message.required(name);
    if (field.kind == Kind::kString) return token.string();
    return field.kind == Kind::kFloat ? OptionValue(token.real()) : OptionValue(read_integral(token, field));
  }
  if (field.kind == Kind::kFloat) return message.list<float>(name);
  std::vector<int64_t> numbers;
  for (const Token& token : message.values(name)) numbers.push_back(read_integral(token, field));
  return numbers;
}

void read_options(const Node& message, const TableDef* table, const Model& model, OpInfo& op) {
  op.options = recipe_defaults(table);
  if (!table && !message.fields.empty())
    mistake(message.name,
            op.code == OpCode::CUSTOM ? "a custom operator takes 'custom_options'" : op.name() + " has no options");
  if (!table) return;
  const auto spellings = [](const FieldDef& field) {
    return std::vector<std::string>{field.name, std::string(option_name(field, Dialect::kTflite))};
  };
  std::vector<std::string> names;
  for (const FieldDef& field : table->fields)
    for (std::string& name : spellings(field)) names.push_back(std::move(name));
  message.allow(names);
  for (const FieldDef& field : table->fields) {
    const Node* given = nullptr;
    for (const std::string& name : spellings(field)) {
      const Node* found = message.find(name);
      if (found && given && found != given) mistake(found->name, quote(name), " repeats ", quote(given->name));
      if (found) given = found;
    }
    if (field.names_subgraphs) {
      for (const Token& token :
           field.is_vector ? message.values(field.name) : std::vector{message.required(field.name)})
        op.callees.push_back(read_subgraph_reference(token, model));
    } else if (given) {
      blame(given->name, [&] { op.options.set(field, read_option(message, given->name, field)); });
    }
  }
}

const TableDef* read_table_name(const Token& token) {
  const std::string name = token.word();
  if (const TableDef* table = find_table(name); table || name == "NONE") return table;
  std::vector<std::string> names = {"NONE"};
  for (const TableDef& table : option_tables()) names.push_back(table.name);
  mistake(token.raw, "there is no table of options ", quote(name), suggestion(name, names));
}

// Checks the operation's fields, and finds the one that holds its builtin options.
const Node* find_options(const Node& node, const OpInfo& op, const TableDef* table, std::vector<Mistake>& warnings) {
  std::vector<std::string> names = {"type",
                                    "input",
                                    "output",
                                    "version",
                                    "custom_code",
                                    "custom_options",
                                    "builtin_options_type",
                                    "intermediates",
                                    "mutating_variable_inputs",
                                    "debug_metadata_index",
                                    "origins",
                                    "options"};
  const std::string_view custom_field = op.code == OpCode::CUSTOM ? custom_options_field(op.custom_code) : "";
  names.push_back(custom_field.empty() ? options_field(op.code) : std::string(custom_field));
  const Node* options = nullptr;
  for (const Node& field : node.fields) {
    if (field.name == custom_field || field.name == "custom_options" || !field.name.ends_with("options")) continue;
    const TableDef* named = table_of_field(field.name);
    if (field.name == "options" || field.name == options_field(op.code) || (named && named == table)) {
      if (options) mistake(field.name, "this operation already has options");
      options = node.message(field.name);
    } else if (named) {
      const std::string cause = text(quote(field.name), " is not for ", op.name(),
                                     table ? ", which takes " + quote(options_field(op.code)) : "");
      if (!field.fields.empty() || !field.is_message) mistake(field.name, cause);
      warnings.push_back({field.name.data(), cause});
    } else {
      continue;
    }
    if (std::find(names.begin(), names.end(), field.name) == names.end()) names.emplace_back(field.name);
  }
  node.allow(names);
  return options;
}

OpInfo read_op_info(const Node& node, const Model& model, std::vector<Mistake>& warnings) {
  if (!node.find("type"))  // it may be misspelt, which is the better thing to say
    for (const Node& field : node.fields)
      if (const std::string hint = suggestion(field.name, {"type"}); !hint.empty())
        mistake(field.name, "'operation' has no field ", quote(field.name), hint);
  OpInfo op;
  op.code = read_op_type(node.required("type"));
  op.custom_code = node.get<std::string>("custom_code");
  const auto table_name = node.value("builtin_options_type");
  const TableDef* table = table_name ? read_table_name(*table_name) : table_of(op.code);
  const Node* options = find_options(node, op, table, warnings);
  if (op.code == OpCode::CUSTOM) node.required("custom_code");
  if (!options && !table_name) table = implied_table(op.code);
  const Node none{.name = node.name, .is_message = true};
  read_options(options ? *options : none, table, model, op);
  op.version = node.get<int32_t>("version", default_version(op.code));
  op.mutating_variable_inputs = node.list<bool>("mutating_variable_inputs");
  op.debug_metadata_index = node.get<int32_t>("debug_metadata_index", -1);
  op.origins = node.list<uint32_t>("origins");
  std::sort(op.origins.begin(), op.origins.end());
  return op;
}

}  // namespace

Graph* read_subgraph_reference(const Token& reference, const Model& model) {
  const std::vector<Graph*>& graphs = model.graphs();
  if (!reference.is_quoted()) {
    const int64_t index = reference.integer();
    if (index >= 0 && index < std::ssize(graphs)) return graphs[index];
    mistake(reference.raw, "there is no subgraph ", index, "; the last is ", graphs.size() - 1);
  }
  const std::string name = reference.string();
  std::vector<std::string> names;
  for (const Graph* graph : graphs) names.push_back(graph->name);
  const auto count = std::count(names.begin(), names.end(), name);
  if (count == 0) mistake(reference.raw, "there is no subgraph ", quote(name), suggestion(name, names));
  if (count > 1) mistake(reference.raw, count, " subgraphs are named ", quote(name));
  return graphs[std::find(names.begin(), names.end(), name) - names.begin()];
}

void read_operations(const Node& graph, Scope& scope, std::vector<Mistake>& warnings) {
  scope.operations = graph.messages("operation");
  for (const Node* node : scope.operations)
    for (const Token& label : node->values("output"))
      if (const std::string name = label.string(); !scope.by_label.contains(name))
        scope.declare(label, {.name = name}, {label.raw});
  for (const Node* node : scope.operations) {
    poll_interrupt();
    OpInfo info = read_op_info(*node, scope.graph.model(), warnings);
    std::vector<Tensor*> inputs;
    for (const Token& label : node->values("input"))
      inputs.push_back(label.string().empty() ? nullptr : scope.tensor(label));
    const std::vector<Token> outputs = node->values("output");
    for (const Token& label : outputs)
      if (scope.tensor(label)->producer())
        mistake(label.raw, quote(label.string()), " is already the output of another operation");
    Op* op =
        blame(node->name, [&] { return scope.graph.add_op(std::move(info), inputs, scope.tensors(*node, "output")); });
    for (const Token& label : outputs)
      if (!scope.tensor(label)->uses().empty())
        mistake(label.raw, quote(label.string()),
                " is read before this operation computes it; operations run in the order given");
    op->intermediates = scope.tensors(*node, "intermediates");
    op->custom_options = read_custom_options(*node, *op);
  }
}

}  // namespace circleopt::recipe
