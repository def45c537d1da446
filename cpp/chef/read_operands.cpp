// The `operand` messages of a recipe.
#include <algorithm>

#include "chef/reading.h"
#include "chef/vocabulary.h"
#include "ops/tensor/sparse.h"
#include "support/limits.h"

namespace circleopt::recipe {
namespace {

// Of a message such as `shape { dim: [1, 2] }`.
std::vector<int32_t> dims_of(const Node& parent, std::string_view field) {
  const Node* node = parent.message(field);
  if (!node) return {};
  node->allow({"dim"});
  return node->list<int32_t>("dim");
}

void read_shape(const Node& node, TensorInfo& tensor) {
  StoredShape& stored = tensor.stored;
  stored = {dims_of(node, "shape"), dims_of(node, "shape_signature"), node.get<bool>("has_rank")};
  if (const Node* signature = node.message("shape_signature"); signature && !node.find("shape"))
    mistake(signature->name, "'shape_signature' needs a 'shape' beside it");
  if (!node.find("shape_signature") && std::count(stored.shape.begin(), stored.shape.end(), -1)) {
    stored.signature = stored.shape;
    std::replace(stored.shape.begin(), stored.shape.end(), -1, 1);
  }
  if (!node.find("shape")) return;
  const Node& shape = *node.message("shape");
  for (const Token& dim : shape.values("dim"))
    if (dim.integer() < -1 && !node.find("shape_signature"))
      mistake(dim.raw, "a dimension is 0 or more, or -1 if unknown");
  tensor.shape = stored.declared();
  if (const auto rank = std::max(std::ssize(stored.shape), std::ssize(stored.signature)); rank > limits().rank)
    mistake(shape.name, "the rank is ", rank, ", and the limit `rank` is ", limits().rank);
  blame(shape.name, [&] { return element_count(tensor.shape); });
}

Sparsity::Indices read_indices(const Node* node) {
  if (!node) return {};
  node->allow({"dim", "type"});
  Sparsity::Indices indices{node->get("type", sparse_index_names(), SparseIndexWidth::kInt32), {}};
  const bool wide = indices.width == SparseIndexWidth::kInt32;
  for (const Token& dim : node->values("dim")) {
    if (indices.width == SparseIndexWidth::kAbsent) mistake(dim.raw, "these indices need a type that can hold them");
    indices.values.push_back(wide                                         ? dim.as<int32_t>()
                             : indices.width == SparseIndexWidth::kUint16 ? dim.as<uint16_t>()
                                                                          : dim.as<uint8_t>());
  }
  return indices;
}

std::shared_ptr<const Sparsity> read_sparsity(const Node& node) {
  node.allow({"traversal_order", "block_map", "dim_metadata"});
  Sparsity sparsity{dims_of(node, "traversal_order"), dims_of(node, "block_map"), {}};
  for (const Node* level : node.messages("dim_metadata")) {
    level->allow({"format", "dense_size", "array_segments", "array_indices"});
    sparsity.dimensions.push_back({level->get<DimensionType>("format", enum_def("DimensionType")),
                                   level->get<int32_t>("dense_size"), read_indices(level->message("array_segments")),
                                   read_indices(level->message("array_indices"))});
  }
  return std::make_shared<const Sparsity>(std::move(sparsity));
}

TensorInfo made_sparse(const Tensor& dense) {
  check_data_size(dense);
  check(!dense.data.empty() && !dense.sparsity && dense.rank() > 0,
        "'make_sparse' needs a filler, at least one dimension, and no 'sparsity'");
  std::vector<int32_t> order;
  for (size_t i = 0; i < dense.rank(); ++i) order.push_back(static_cast<int32_t>(i));
  std::vector<DimensionType> formats(dense.rank(), DimensionType::DENSE);
  formats.back() = DimensionType::SPARSE_CSR;
  return sparsify(dense, order, formats);
}

Bytes shared_buffer(const Token& number, const Bytes& own, FillerState& state) {
  const Bytes& first = state.buffers.try_emplace(number.as<uint32_t>(), own).first->second;
  if (first.empty()) mistake(number.raw, "the first operand with buffer ", number.word(), " needs a filler");
  if (!own.empty() && !(own == first))
    mistake(number.raw, "an earlier operand with buffer ", number.word(),
            " has other data; leave out 'buffer' or the filler");
  return first;
}

void read_operand(const Node& node, Scope& scope, FillerState& state) {
  node.allow({"name", "id", "type", "shape", "shape_signature", "has_rank", "filler", "quant", "mx_quant", "sparsity",
              "make_sparse", "is_variable", "variant_tensors", "compression_type", "external_buffer", "buffer"});
  const Token label = node.required(node.find("id") ? "id" : "name");
  TensorInfo tensor;
  tensor.name = node.get<std::string>("name");
  tensor.name_is_absent = !node.find("name");
  tensor.type = node.get<TensorType>("type", enum_def("TensorType"));
  read_shape(node, tensor);
  tensor.is_variable = node.get<bool>("is_variable");
  tensor.compression = node.get<CompressionType>("compression_type", enum_def("CompressionType"));
  tensor.external_buffer = node.get<uint32_t>("external_buffer");
  for (const Node* variant : node.messages("variant_tensors")) {
    variant->allow({"shape", "type", "has_rank"});
    tensor.variant_tensors.push_back({dims_of(*variant, "shape"),
                                      variant->get<TensorType>("type", enum_def("TensorType")),
                                      variant->get<bool>("has_rank")});
  }
  if (const Node* sparsity = node.message("sparsity")) tensor.sparsity = read_sparsity(*sparsity);
  if (const Node* quant = node.message("quant"))  // what the filler needs; the rest follows when all are declared
    tensor.quantization = std::make_shared<const Quantization>(
        Quantization{.scale = quant->list<float>("scale"), .zero_point = quant->list<int64_t>("zero_point")});
  const Node* filler = node.message("filler");
  if (filler) tensor.data = read_filler(*filler, tensor, text(scope.index, "/", label.string()), state);
  const Operand operand{label.raw, &node, node.find("type") != nullptr,
                        node.find("shape") || filler || node.find("buffer")};
  Tensor* declared = scope.declare(label, std::move(tensor), operand);
  if (node.get<bool>("make_sparse"))
    static_cast<TensorInfo&>(*declared) = blame(node.find("make_sparse")->name, [&] { return made_sparse(*declared); });
  if (const auto number = node.value("buffer")) declared->data = shared_buffer(*number, declared->data, state);
}

void read_blocks(const Node& node, std::string_view dims, const Scope& scope, Quantization& quantization) {
  node.allow({"scales", "zero_points", "block_size", dims});
  if (const auto label = node.value("scales")) quantization.scales = scope.tensor(*label);
  if (const auto label = node.value("zero_points")) quantization.zero_points = scope.tensor(*label);
  quantization.block_size = node.get<int32_t>("block_size");
  quantization.block_dims = node.list<int32_t>(dims);
}

std::shared_ptr<const Quantization> read_quantization(const Node& operand, const Scope& scope) {
  using enum Quantization::Details;
  const Node *node = operand.message("quant"), *mx = operand.message("mx_quant");
  if (!node && !mx) return nullptr;
  Quantization quantization;
  const auto has_details = [&](const Node* field, Quantization::Details details) {
    if (!field) return false;
    if (quantization.details != kNone) mistake(field->name, "an operand has one kind of quantization details at most");
    quantization.details = details;
    return true;
  };
  if (node) {
    node->allow({"min", "max", "scale", "zero_point", "quantized_dimension", "custom", "blockwise", "multi_axis"});
    quantization = {node->list<float>("min"), node->list<float>("max"), node->list<float>("scale"),
                    node->list<int64_t>("zero_point"), node->get<int32_t>("quantized_dimension")};
    if (has_details(node->find("custom"), kCustom)) quantization.custom = Bytes::copy(node->get<std::string>("custom"));
    if (const Node* blocks = node->message("blockwise"); has_details(blocks, kBlockwise))
      read_blocks(*blocks, "block_shape", scope, quantization);
    if (const Node* blocks = node->message("multi_axis"); has_details(blocks, kMultiAxis))
      read_blocks(*blocks, "quantized_dimensions", scope, quantization);
  }
  if (has_details(mx, kMx)) {
    mx->allow({"axis"});
    quantization.axis = mx->get<int32_t>("axis");
  }
  return std::make_shared<const Quantization>(std::move(quantization));
}

}  // namespace

Tensor* Scope::declare(const Token& label, TensorInfo info, Operand operand) {
  const std::string key = label.string();
  if (key.empty()) mistake(label.raw, "an operand with an empty name needs an 'id'");
  Tensor*& tensor = by_label[key];
  if (tensor)
    mistake(label.raw, "there is already an operand ", quote(key), "; operands that share a name need an 'id'");
  operands.push_back(operand);
  return tensor = graph.add_tensor(std::move(info));
}

Tensor* Scope::tensor(const Token& label) const {
  const std::string key = label.string();
  if (const auto found = by_label.find(key); found != by_label.end()) return found->second;
  std::vector<std::string> labels;
  for (const auto& entry : by_label) labels.push_back(entry.first);
  std::sort(labels.begin(), labels.end());
  mistake(label.raw, "this subgraph has no operand ", quote(key), suggestion(key, labels));
}

std::vector<Tensor*> Scope::tensors(const Node& node, std::string_view field) const {
  std::vector<Tensor*> out;
  for (const Token& label : node.values(field)) out.push_back(tensor(label));
  return out;
}

void check_data_size(const Tensor& tensor) {
  if (!tensor.is_constant() || tensor.data.empty() || !bit_width(tensor.type)) return;
  const int64_t count = element_count(tensor.shape), needed = (count * bit_width(tensor.type) + 7) / 8;
  check(count >= 0, "a constant cannot have the shape ", tensor.shape);
  check(needed == static_cast<int64_t>(tensor.data.size()), "the filler gives ", tensor.data.size(), " bytes, and ",
        tensor.type, " ", tensor.shape, " takes ", needed);
}

void read_operands(const Node& graph, Scope& scope, FillerState& state) {
  for (const Node* node : graph.messages("operand")) read_operand(*node, scope, state);
  // Quantization may name operands that come later.
  for (Tensor* tensor : scope.graph.tensors())
    tensor->quantization = read_quantization(*scope.operands[tensor->id()].node, scope);
}

}  // namespace circleopt::recipe
