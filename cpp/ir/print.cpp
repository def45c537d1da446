#include "ir/print.h"

#include "ir/constants.h"
#include "support/names.h"

namespace circleopt {
namespace {

constexpr int64_t kElementsShown = 6;

template <class Items, class Show>
std::string join(const Items& items, Show show) {
  std::string out;
  for (const auto& item : items) out += (out.empty() ? "" : ", ") + show(item);
  return out;
}

template <class Numbers>
std::string list(const Numbers& numbers) {
  return "[" + join(numbers, [](auto number) { return text(number); }) + "]";
}

std::string reference(const Tensor* tensor) {
  if (!tensor) return "_";
  if (!tensor->is_stored()) return text("%", tensor->id());
  if (tensor->is_constant() && tensor->rank() <= 1 && element_count(tensor->shape) <= kElementsShown) {
    std::string values;
    if (const auto ints = constant_ints(tensor)) values = list(*ints);
    if (const auto floats = constant_floats(tensor)) values = list(*floats);
    if (!values.empty()) return tensor->rank() ? values : values.substr(1, values.size() - 2);
  }
  return (tensor->sparsity ? "sparse " : "const ") + to_text(*tensor);
}

std::string definition(const Tensor* tensor) { return text("%", tensor->id(), ": ", to_text(*tensor)); }
std::string port(const Tensor* tensor) { return definition(tensor) + " " + quote_in_full(tensor->name); }

std::string option_text(const FieldDef& field, const OptionValue& value) {
  if (const auto* number = std::get_if<int64_t>(&value)) {
    if (field.kind == FieldDef::Kind::kBool) return *number ? "true" : "false";
    return field.enumeration ? text(field.enumeration->name_of(*number)) : text(*number);
  }
  if (const auto* real = std::get_if<float>(&value)) return text(*real);
  if (const auto* word = std::get_if<std::string>(&value)) return quote_in_full(*word);
  if (const auto* reals = std::get_if<std::vector<float>>(&value)) return list(*reals);
  return list(std::get<std::vector<int64_t>>(value));
}

}  // namespace

std::string to_text(const TensorInfo& tensor) {
  std::string out = tensor.ranked ? text(tensor.type, tensor.shape) : text(tensor.type, "[...]");
  if (!tensor.is_quantized()) return out;
  const Quantization& q = *tensor.quantization;
  if (q.scale.size() != 1) return text(out, "{", q.scale.size(), " scales}");
  return text(out, "{scale ", q.scale[0], ", zero ", q.zero_point.empty() ? 0 : q.zero_point[0], "}");
}

std::string to_text(const Op& op) {
  std::string out = join(op.outputs(), definition);
  out += text(out.empty() ? "" : " = ", op.name(), "(", join(op.inputs(), reference), ")");
  if (const TableDef* table = op.options.table())
    for (const FieldDef& field : table->fields)
      if (const OptionValue& value = op.options.values()[field.slot];
          !field.names_subgraphs && value != field.default_value)
        out += text(" ", field.name, "=", option_text(field, value));
  if (op.callees.empty()) return out;
  return out + " calls " +
         join(op.callees, [](const Graph* graph) { return text("@", graph->model().index_of(*graph)); });
}

std::string to_text(const Model& model) {
  std::string out;
  size_t index = 0;
  for (const Graph* graph : model.graphs()) {
    out += text("subgraph @", index++, " ", quote_in_full(graph->name), "\n");
    for (const Tensor* input : graph->inputs()) out += "  input " + port(input) + "\n";
    for (const Op* op = graph->first(); op; op = op->next()) out += "  " + to_text(*op) + "\n";
    for (const Tensor* output : graph->outputs()) out += "  output " + port(output) + "\n";
  }
  const auto named = [](const Signature::Port& entry) { return printable(entry.name) + "=" + reference(entry.tensor); };
  for (const Signature& signature : model.signatures())
    out += text("signature ", quote_in_full(signature.key), " @", model.index_of(*signature.graph), " (",
                join(signature.inputs, named), ") -> (", join(signature.outputs, named), ")\n");
  return out;
}

}  // namespace circleopt
