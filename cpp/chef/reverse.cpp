// A model as a recipe: a line for each operand and operation, with whatever differs from the defaults.
#include <algorithm>
#include <unordered_set>

#include "chef/chef.h"
#include "chef/numbers.h"
#include "chef/reading.h"
#include "chef/vocabulary.h"
#include "format/format.h"
#include "support/limits.h"

namespace circleopt {
namespace {

using namespace recipe;

std::string spell(std::string_view value) { return string_literal(value); }
std::string spell(const Bytes& value) { return string_literal(value.view()); }
std::string spell(bool value) { return value ? "true" : "false"; }
std::string spell(std::integral auto value) { return std::to_string(value); }
std::string spell(float value) {
  const std::string word = format_float(value);
  return word.ends_with(')') ? string_literal(word) : word;
}

std::string spell_list(const std::vector<std::string>& words) {
  std::string out;
  for (const std::string& word : words) out.append(out.empty() ? "" : ", ").append(word);
  return words.size() == 1 ? out : "[" + out + "]";
}

template <class T>
std::string spell(const std::vector<T>& values) {
  std::vector<std::string> words;
  for (const T& value : values) words.push_back(spell(value));
  return spell_list(words);
}

// The fields of one message.
class Fields {
 public:
  explicit Fields(std::string_view separator = " ") : separator_(separator) {}

  Fields& word(std::string_view name, std::string_view value) { return add(name, ": ", value); }
  Fields& message(std::string_view name, const Fields& inner) {
    add(name, " {", inner.out_);
    out_.append(inner.separator_.substr(0, 1)).append("}");
    return *this;
  }
  template <class T>
  Fields& always(std::string_view name, const T& value) {
    return word(name, spell(value));
  }
  template <class T>
  Fields& unless(std::string_view name, const T& value, const T& fallback = {}) {
    return value == fallback ? *this : always(name, value);
  }
  template <class T>
  Fields& named(std::string_view name, T value, const EnumDef& names) {
    const std::string_view spelling = names.name_of(static_cast<int64_t>(value));
    check(!spelling.empty(), names.name, " ", static_cast<int64_t>(value), " has no name");
    return word(name, spelling);
  }
  Fields& dims(std::string_view name, const std::vector<int32_t>& values) {
    return message(name, Fields().unless("dim", values));
  }

  bool empty() const { return out_.empty(); }
  std::string finish() && { return std::move(out_.erase(0, separator_.size()).append("\n")); }

 private:
  Fields& add(std::string_view name, std::string_view mark, std::string_view value) {
    out_.append(separator_).append(name).append(mark).append(value);
    return *this;
  }

  std::string_view separator_;
  std::string out_;
};

// What operations call each tensor: its name, unless that is empty or taken.
class Labels {
 public:
  explicit Labels(const Graph& graph) : tensors(graph.tensors()), labels_(graph.tensor_capacity()) {
    // An erased tensor still counts as an intermediate, or as the scales of another.
    std::unordered_set<const Tensor*> erased;
    const auto keep = [&](Tensor* tensor) {
      if (tensor && tensor->is_erased() && erased.insert(tensor).second) tensors.push_back(tensor);
    };
    for (const Op* op = graph.first(); op; op = op->next())
      for (Tensor* tensor : op->intermediates) keep(tensor);
    for (size_t i = 0; i < tensors.size(); ++i)
      if (const auto quantization = tensors[i]->quantization) {
        keep(quantization->scales);
        keep(quantization->zero_points);
      }

    std::unordered_set<std::string> taken = {""};
    for (const Tensor* tensor : tensors)
      if (taken.insert(tensor->name).second) labels_[tensor->id()] = tensor->name;
    size_t number = 0;
    for (const Tensor* tensor : tensors)
      while (labels_[tensor->id()].empty())
        if (const std::string id = text("%", number++); taken.insert(id).second) labels_[tensor->id()] = id;
  }

  std::string of(const Tensor* tensor) const { return tensor ? labels_[tensor->id()] : ""; }
  std::vector<std::string> of(const std::vector<Tensor*>& some) const {
    std::vector<std::string> out;
    for (const Tensor* tensor : some) out.push_back(of(tensor));
    return out;
  }

  std::vector<Tensor*> tensors;

 private:
  std::vector<std::string> labels_;
};

// The data of constants. What several share gets a number, and only a few bytes are spelled more than once.
class DataWriter {
 public:
  DataWriter(const Model& model, std::optional<int64_t> gaussian_above) : gaussian_above_(gaussian_above) {
    for (const Graph* graph : model.graphs())
      for (const Tensor* tensor : graph->tensors()) ++buffers_[{tensor->data.data(), tensor->data.size()}].consumers;
  }

  void write(const Tensor& tensor, Fields& operand) {
    constexpr size_t kFewBytes = 16;
    if (tensor.data.empty()) return;
    Buffer& buffer = buffers_[{tensor.data.data(), tensor.data.size()}];
    const bool is_first = buffer.number == 0;
    if (buffer.consumers > 1) operand.always("buffer", is_first ? buffer.number = ++shared_count_ : buffer.number);
    if (!is_first && (buffer.is_random || tensor.data.size() > kFewBytes)) return;
    const Filler filler = describe_data(tensor, is_first ? gaussian_above_ : std::nullopt);
    buffer.is_random = filler.tag == "gaussian";
    operand.message("filler", Fields().always("tag", filler.tag).word("arg", filler.arguments));
  }

 private:
  struct Buffer {
    size_t consumers = 0, number = 0;
    bool is_random = false;
  };
  std::optional<int64_t> gaussian_above_;
  std::map<std::pair<const uint8_t*, size_t>, Buffer> buffers_;
  size_t shared_count_ = 0;
};

void write_quantization(const Quantization& quantization, const Labels& labels, Fields& operand) {
  using enum Quantization::Details;
  Fields fields;
  fields.unless("min", quantization.min).unless("max", quantization.max).unless("scale", quantization.scale);
  fields.unless("zero_point", quantization.zero_point).unless("quantized_dimension", quantization.quantized_dimension);
  if (quantization.details == kCustom) fields.always("custom", quantization.custom);
  if (const bool blockwise = quantization.details == kBlockwise; blockwise || quantization.details == kMultiAxis) {
    Fields blocks;
    blocks.unless("scales", labels.of(quantization.scales)).unless("zero_points", labels.of(quantization.zero_points));
    blocks.unless("block_size", quantization.block_size);
    blocks.unless(blockwise ? "block_shape" : "quantized_dimensions", quantization.block_dims);
    fields.message(blockwise ? "blockwise" : "multi_axis", blocks);
  }
  if (quantization.details != kMx || !fields.empty()) operand.message("quant", fields);
  if (quantization.details == kMx) operand.message("mx_quant", Fields().always("axis", quantization.axis));
}

Fields write_sparsity(const Sparsity& sparsity) {
  Fields fields;
  fields.dims("traversal_order", sparsity.traversal_order);
  if (!sparsity.block_map.empty()) fields.dims("block_map", sparsity.block_map);
  for (const Sparsity::Dimension& dimension : sparsity.dimensions) {
    Fields level;
    level.named("format", dimension.format, enum_def("DimensionType")).unless("dense_size", dimension.dense_size);
    const auto write_indices = [&](std::string_view name, const Sparsity::Indices& indices) {
      if (indices.width == SparseIndexWidth::kAbsent) return;
      level.message(name, Fields().named("type", indices.width, sparse_index_names()).unless("dim", indices.values));
    };
    write_indices("array_segments", dimension.segments);
    write_indices("array_indices", dimension.indices);
    fields.message("dim_metadata", level);
  }
  return fields;
}

Fields write_operand(const Tensor& tensor, const Labels& labels, DataWriter& data) {
  Fields fields;
  if (labels.of(&tensor) != tensor.name) fields.always("id", labels.of(&tensor));
  const StoredShape stored = tensor.shape_to_store();
  if (!tensor.name_is_absent || !tensor.name.empty()) fields.always("name", tensor.name);
  fields.named("type", tensor.type, enum_def("TensorType")).dims("shape", stored.shape);
  // Beside a signature, even an empty one, a negative dimension is taken as it is.
  if (!stored.signature.empty() || !is_static({stored.shape.begin(), stored.shape.end()}))
    fields.dims("shape_signature", stored.signature);
  fields.unless("has_rank", stored.has_rank).unless("is_variable", tensor.is_variable);
  fields.unless("external_buffer", tensor.external_buffer);
  if (tensor.compression != CompressionType::NONE)
    fields.named("compression_type", tensor.compression, enum_def("CompressionType"));
  for (const VariantSubType& variant : tensor.variant_tensors)
    fields.message("variant_tensors", Fields()
                                          .named("type", variant.type, enum_def("TensorType"))
                                          .dims("shape", variant.shape)
                                          .unless("has_rank", variant.has_rank));
  if (tensor.quantization) write_quantization(*tensor.quantization, labels, fields);
  if (tensor.sparsity) fields.message("sparsity", write_sparsity(*tensor.sparsity));
  data.write(tensor, fields);
  return fields;
}

// Empty for an absent vector or string.
std::string spell_option(const FieldDef& field, const OptionValue& value) {
  const auto spell_integral = [&](int64_t number) {
    if (field.enumeration) return std::string(field.enumeration->name_of(number));
    return field.kind == FieldDef::Kind::kBool ? spell(number != 0) : spell(number);
  };
  if (const auto* number = std::get_if<int64_t>(&value)) return spell_integral(*number);
  if (const auto* real = std::get_if<float>(&value)) return spell(*real);
  if (const auto* word = std::get_if<std::string>(&value)) return spell(*word);
  if (const auto* reals = std::get_if<std::vector<float>>(&value)) return spell(*reals);
  const auto* numbers = std::get_if<std::vector<int64_t>>(&value);
  if (!numbers) return "";
  std::vector<std::string> words;
  for (int64_t number : *numbers) words.push_back(spell_integral(number));
  return spell_list(words);
}

using GraphNumbers = std::unordered_map<const Graph*, size_t>;

void write_options(const Op& op, const GraphNumbers& numbers, Fields& operation) {
  const TableDef* table = op.options.table();
  if (table ? table != table_of(op.code) : implied_table(op.code) != nullptr)
    operation.word("builtin_options_type", table ? table->name : "NONE");
  if (!table) return;
  const Options defaults = recipe_defaults(table);
  Fields fields;
  size_t callee = 0;
  for (const FieldDef& field : table->fields) {
    if (field.names_subgraphs) {
      std::vector<size_t> named;
      while (callee < op.callees.size() && (field.is_vector || named.empty()))
        named.push_back(numbers.at(op.callees[callee++]));
      fields.unless(field.name, named);
    } else if (const std::string value = spell_option(field, op.options.values()[field.slot]);
               value != spell_option(field, defaults.values()[field.slot])) {
      fields.word(option_name(field, op.graph().model().dialect), value);
    }
  }
  if (!fields.empty() || table != implied_table(op.code))
    operation.message(table == table_of(op.code) && op.code != OpCode::CUSTOM ? options_field(op.code) : "options",
                      fields);
}

Fields write_operation(const Op& op, const Labels& labels, const GraphNumbers& numbers) {
  Fields fields;
  fields.always("type", op_type_name(op.code));
  if (op.code == OpCode::CUSTOM || !op.custom_code.empty()) fields.always("custom_code", op.custom_code);
  fields.unless("input", labels.of(op.inputs())).unless("output", labels.of(op.outputs()));
  write_options(op, numbers, fields);
  fields.unless("custom_options", op.custom_options, read_custom_options({}, op));
  fields.unless("version", op.version, default_version(op.code)).unless("intermediates", labels.of(op.intermediates));
  fields.unless("mutating_variable_inputs", op.mutating_variable_inputs);
  fields.unless("debug_metadata_index", op.debug_metadata_index, -1).unless("origins", op.origins);
  return fields;
}

void write_graph(const Graph& graph, const Labels& labels, const GraphNumbers& numbers, DataWriter& data,
                 Fields& fields) {
  fields.always("name", graph.name).unless("debug_metadata_index", graph.debug_metadata_index, -1);
  if (graph.data_format != DataFormat::CHANNELS_LAST)
    fields.named("data_format", graph.data_format, enum_def("DataFormat"));
  for (const Tensor* tensor : labels.tensors) {
    poll_interrupt();
    fields.message("operand", write_operand(*tensor, labels, data));
  }
  for (const Op* op = graph.first(); op; op = op->next())
    fields.message("operation", write_operation(*op, labels, numbers));
  fields.unless("input", labels.of(graph.inputs())).unless("output", labels.of(graph.outputs()));
}

Fields write_signature(const Signature& signature, size_t subgraph, const Labels& labels) {
  Fields fields;
  fields.always("signature_key", signature.key)
      .unless("subgraph_index", subgraph)
      .unless("deprecated_tag", signature.deprecated_tag);
  for (const auto* ports : {&signature.inputs, &signature.outputs})
    for (const Signature::Port& port : *ports)
      fields.message(ports == &signature.inputs ? "inputs" : "outputs",
                     Fields().always("name", port.name).always("tensor", labels.of(port.tensor)));
  return fields;
}

void write_model_info(const Model& model, Fields& fields) {
  fields.named("dialect", model.dialect, dialect_names());
  fields.unless("schema_version", model.version, default_schema_version(model.dialect));
  fields.unless("description", model.description).unless("ext_offset", model.data_after_flatbuffer);
  const std::vector<std::string> stale = stale_metadata(model);
  for (const Metadata& entry : model.metadata)
    if (std::find(stale.begin(), stale.end(), entry.name) == stale.end())
      fields.message("metadata", Fields().always("name", entry.name).always("data", entry.data));
  fields.unless("metadata_buffer", model.metadata_buffers)
      .unless("external_buffer_groups", model.external_buffer_groups);
  for (const ExternalBuffer& buffer : model.external_buffers)
    fields.message("external_buffers", Fields()
                                           .always("id", buffer.id)
                                           .always("group", buffer.group)
                                           .always("offset", buffer.offset)
                                           .always("length", buffer.length)
                                           .unless("packing", buffer.packing));
  fields.unless("archive", model.archive);
}

}  // namespace

std::string to_recipe(const Model& model, std::optional<int64_t> gaussian_above) {
  GraphNumbers numbers;
  std::vector<Labels> labels;
  for (const Graph* graph : model.graphs()) {
    numbers.emplace(graph, labels.size());
    labels.emplace_back(*graph);
  }
  DataWriter data(model, gaussian_above);
  Fields top("\n");
  for (const Graph* graph : model.graphs()) {
    Fields nested("\n  ");
    const bool is_main = graph == &model.main();
    write_graph(*graph, labels[numbers.at(graph)], numbers, data, is_main ? top : nested);
    if (!is_main) top.message("graph", nested);
  }
  for (const Signature& signature : model.signatures()) {
    const size_t subgraph = numbers.at(signature.graph);
    top.message("signature_def", write_signature(signature, subgraph, labels[subgraph]));
  }
  write_model_info(model, top);
  return std::move(top).finish();
}

}  // namespace circleopt
