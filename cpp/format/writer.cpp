// The FlatBuffer is built without the data, which follows it in the file as views. A FlatBuffer's offsets point
// forward, so its vectors may lie after its last table: up to 2 GB, the data is made part of it by patching those
// offsets.
#include <algorithm>
#include <array>
#include <cctype>
#include <map>
#include <tuple>
#include <unordered_map>

#include "circle_generated.h"
#include "format/format.h"
#include "format/profile_tables.h"
#include "format/wire.h"
#include "ir/verify.h"
#include "support/limits.h"
#include "support/names.h"
#include "tflite_generated.h"

namespace circleopt {
namespace {

using Details = Quantization::Details;
using flatbuffers::Offset;

constexpr uint64_t kDataAlignment = 16;
constexpr size_t kLargeCustomOptions = 1 << 20;
constexpr std::string_view kIndexedMetadata[] = {"OfflineMemoryAllocation", kOpTable, "ONE_execution_plan_table"};

uint64_t aligned(uint64_t position) { return (position + kDataAlignment - 1) / kDataAlignment * kDataAlignment; }

// Tables that the dialects lay out alike but for a slot are written by slot, from TFLite's generated constants.
class Writer {
 public:
  Writer(const Model& model, Dialect dialect, bool data_outside)
      : model_(model), dialect_(dialect), circle_(dialect == Dialect::kCircle), data_outside_(data_outside) {
    for (const Graph* graph : model.graphs()) graph_numbers_.emplace(graph, graph_numbers_.size());
    buffers_.push_back(wire::CreateBuffer(builder_));
  }

  // Nothing if the data is to be inside the FlatBuffer, and does not fit.
  std::vector<Bytes> write() {
    builder_.Finish(write_root(), circle_ ? "CIR0" : "TFL3");
    auto structure = std::make_shared<flatbuffers::DetachedBuffer>(builder_.Release());
    const auto patch = [&](uint32_t from_end, auto value) {
      std::memcpy(structure->data() + structure->size() - from_end, &value, sizeof value);
    };
    std::vector<Bytes> pieces = {Bytes(structure, structure->data(), structure->size())};
    auto gaps = std::make_shared<std::vector<uint8_t>>(deferred_.size() * 2 * kDataAlignment);
    uint8_t* gap = gaps->data();
    uint64_t end = structure->size();
    for (const Deferred& entry : deferred_) {
      const uint64_t start = aligned(end + (data_outside_ ? 0 : sizeof(uint32_t)));
      if (data_outside_) {
        patch(entry.field, start);
      } else {
        const auto length = static_cast<uint32_t>(entry.data.size());
        std::memcpy(gap + (start - end) - sizeof length, &length, sizeof length);
        patch(entry.field, static_cast<uint32_t>(start - sizeof length - (structure->size() - entry.field)));
      }
      pieces.emplace_back(gaps, gap, start - end);
      pieces.push_back(entry.data);
      gap += start - end;
      end = start + entry.data.size();
    }
    if (!data_outside_ && end + model_.archive.size() + 2 * kDataAlignment >= FLATBUFFERS_MAX_BUFFER_SIZE) return {};
    // XNNPACK may read a few bytes past the end of a tensor.
    pieces.push_back(Bytes::adopt(std::vector<uint8_t>(aligned(end) + kDataAlignment - end)));
    if (!model_.archive.empty()) pieces.push_back(place_archive(model_.archive, end + pieces.back().size()));
    return pieces;
  }

 private:
  struct Deferred {
    Bytes data;
    uint32_t field;  // the offset to patch, counted from the end of the FlatBuffer
  };

  template <class... Parts>
  void refuse_if(bool unheld, const Parts&... what) const {
    check(!unheld, name_of(dialect_), " cannot hold ", what...);
  }

  template <class T>
  Offset<flatbuffers::Vector<T>> vector_or_none(const std::vector<T>& values) {
    return values.empty() ? 0 : builder_.CreateVector(values);
  }

  // Equal vectors are stored once. In a quantized model, they are a good part of the file. Shapes are not shared,
  // since some kernels of TFLite Micro write into theirs.
  template <class T>
  Offset<flatbuffers::Vector<T>> shared_vector(const std::vector<T>& values) {
    if (values.empty()) return 0;
    const std::string bytes(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T));
    const auto [entry, is_new] = shared_vectors_[sizeof(T) == 8].try_emplace(bytes);
    if (is_new) entry->second = builder_.CreateVector(values).o;
    return entry->second;
  }

  Offset<flatbuffers::String> string_or_none(const std::string& value) {
    return value.empty() ? 0 : builder_.CreateString(value);
  }

  // Inside an open table: a reference to data that will follow the FlatBuffer.
  void add_deferred(const Bytes& data, int vector_slot, int offset_slot, int size_slot) {
    if (data_outside_) {
      builder_.AddElement<uint64_t>(size_slot, data.size());
      builder_.AddElement<uint64_t>(offset_slot, 0);
    } else {
      builder_.AddElement<uint32_t>(vector_slot, 0);
    }
    deferred_.push_back({data, static_cast<uint32_t>(builder_.GetSize())});
  }

  uint32_t buffer_number(const Bytes& data) {
    if (data.empty()) return 0;
    auto& [number, size] = buffer_numbers_[data.data()];
    if (size == data.size()) return number;
    const auto start = builder_.StartTable();
    add_deferred(data, wire::Buffer::VT_DATA, wire::Buffer::VT_OFFSET, wire::Buffer::VT_SIZE);
    buffers_.emplace_back(builder_.EndTable(start));
    size = data.size();
    return number = static_cast<uint32_t>(buffers_.size() - 1);
  }

  wire::TensorType type_of(TensorType type) const {
    refuse_if(!holds(dialect_, type), "the tensor type ", type);
    return static_cast<wire::TensorType>(!circle_ && type == TensorType::UINT4 ? TensorType::TFLITE_UINT4 : type);
  }

  int32_t number_of(const Tensor* tensor) const { return tensor ? tensor_numbers_[tensor->id()] : -1; }

  Offset<flatbuffers::Vector<int32_t>> write_numbers(const std::vector<Tensor*>& tensors) {
    numbers_.clear();
    for (const Tensor* tensor : tensors) numbers_.push_back(number_of(tensor));
    return builder_.CreateVector(numbers_);
  }

  std::pair<int, Offset<void>> write_details(const Quantization& q) {
    const int32_t scales = number_of(q.scales), zeros = number_of(q.zero_points);
    switch (q.details) {
      case Details::kNone:
        break;
      case Details::kCustom: {
        const std::vector<uint8_t> custom(q.custom.data(), q.custom.data() + q.custom.size());
        return {1, wire::CreateCustomQuantizationDirect(builder_, &custom).Union()};
      }
      case Details::kMx:
        refuse_if(!circle_, "MXQuantization");
        return {2, wire::circle::CreateMXQuantization(builder_, q.axis).Union()};
      case Details::kBlockwise:
        refuse_if(circle_ && !q.block_dims.empty(), "BlockwiseQuantization's block_shape");
        return {circle_ ? 3 : 2, wire::tflite::CreateBlockwiseQuantization(builder_, scales, zeros, q.block_size,
                                                                           vector_or_none(q.block_dims))
                                     .Union()};
      case Details::kMultiAxis:
        refuse_if(circle_, "MultiAxisQuantization");
        return {3, wire::tflite::CreateMultiAxisQuantization(builder_, scales, zeros, q.block_size,
                                                             vector_or_none(q.block_dims))
                       .Union()};
    }
    return {};
  }

  Offset<wire::tflite::QuantizationParameters> write_quantization(const Quantization& q) {
    const auto [tag, details] = write_details(q);
    const auto min = shared_vector(q.min);
    const auto max = shared_vector(q.max);
    const auto scale = shared_vector(q.scale);
    const auto zero_point = shared_vector(q.zero_point);
    auto& table = shared_quantizations_[{min.o, max.o, scale.o, zero_point.o, details.o, q.quantized_dimension}];
    if (table.IsNull())
      table = wire::tflite::CreateQuantizationParameters(builder_, min, max, scale, zero_point,
                                                         static_cast<wire::tflite::QuantizationDetails>(tag), details,
                                                         q.quantized_dimension);
    return table;
  }

  Offset<void> write_indices(const Sparsity::Indices& indices) {
    const std::vector<int32_t>& values = indices.values;
    if (indices.width == SparseIndexWidth::kAbsent) return {};
    if (indices.width == SparseIndexWidth::kInt32) return wire::CreateInt32VectorDirect(builder_, &values).Union();
    if (indices.width == SparseIndexWidth::kUint16) {
      const std::vector<uint16_t> narrow(values.begin(), values.end());
      return wire::CreateUint16VectorDirect(builder_, &narrow).Union();
    }
    const std::vector<uint8_t> narrow(values.begin(), values.end());
    return wire::CreateUint8VectorDirect(builder_, &narrow).Union();
  }

  Offset<wire::SparsityParameters> write_sparsity(const Sparsity& sparsity) {
    std::vector<Offset<wire::DimensionMetadata>> dimensions;
    for (const Sparsity::Dimension& dim : sparsity.dimensions) {
      const Offset<void> segments = write_indices(dim.segments), indices = write_indices(dim.indices);
      dimensions.push_back(
          wire::CreateDimensionMetadata(builder_, static_cast<wire::DimensionType>(dim.format), dim.dense_size,
                                        static_cast<wire::SparseIndexVector>(dim.segments.width), segments,
                                        static_cast<wire::SparseIndexVector>(dim.indices.width), indices));
    }
    return wire::CreateSparsityParametersDirect(builder_, &sparsity.traversal_order, &sparsity.block_map, &dimensions);
  }

  Offset<void> write_tensor(const Tensor& tensor) {
    refuse_if(!circle_ && tensor.compression != CompressionType::NONE, "a tensor's compression_type");
    refuse_if(circle_ && tensor.external_buffer, "a tensor's external_buffer");
    const StoredShape stored = tensor.shape_to_store();
    const uint32_t buffer = buffer_number(tensor.data);
    const auto shape = builder_.CreateVector(stored.shape), signature = vector_or_none(stored.signature);
    const auto name = tensor.name_is_absent ? string_or_none(tensor.name) : builder_.CreateString(tensor.name);
    const auto quantization =
        tensor.quantization && *tensor.quantization != Quantization() ? write_quantization(*tensor.quantization) : 0;
    const auto sparsity = tensor.sparsity ? write_sparsity(*tensor.sparsity) : 0;
    std::vector<Offset<wire::VariantSubType>> variants;
    for (const VariantSubType& variant : tensor.variant_tensors)
      variants.push_back(
          wire::CreateVariantSubTypeDirect(builder_, &variant.shape, type_of(variant.type), variant.has_rank));
    const auto variant_list = vector_or_none(variants);

    wire::tflite::TensorBuilder table(builder_);
    table.add_shape(shape);
    table.add_buffer(buffer);
    table.add_name(name);
    table.add_quantization(quantization);
    table.add_sparsity(sparsity);
    table.add_shape_signature(signature);
    table.add_variant_tensors(variant_list);
    table.add_external_buffer(tensor.external_buffer);
    builder_.AddElement<int8_t>(wire::circle::Tensor::VT_COMPRESSION_TYPE, static_cast<int8_t>(tensor.compression), 0);
    table.add_type(type_of(tensor.type));
    table.add_is_variable(tensor.is_variable);
    table.add_has_rank(stored.has_rank);
    return table.Finish().Union();
  }

  uint32_t code_number(const Op& op) {
    const auto [entry, fresh] =
        code_numbers_.try_emplace({op.code, op.custom_code, op.version ? op.version : 1}, codes_.size());
    if (fresh) {
      refuse_if(!holds(dialect_, op.code), "the operator ", op.code);
      const int code = static_cast<int>(op.code);
      codes_.push_back(wire::CreateOperatorCode(builder_, static_cast<int8_t>(std::min(code, 127)),
                                                string_or_none(op.custom_code), std::get<2>(entry->first),
                                                static_cast<wire::BuiltinOperator>(code)));
    }
    return entry->second;
  }

  Offset<void> write_op_options(const Op& op) {
    const TableDef* table = op.options.table();
    if (!table) return {};
    refuse_if(!circle_ && table->tag >= static_cast<int>(wire::BuiltinOptions::AttentionOptions), table->name);
    if (op.code == OpCode::FULLY_CONNECTED) {
      refuse_if(circle_ && !op.ints_option("quant_spec").empty(), "FULLY_CONNECTED's quant_spec");
      constexpr auto kShuffled = static_cast<int>(FullyConnectedOptionsWeightsFormat::SHUFFLED16x1FLOAT32);
      refuse_if(!circle_ && op.int_option("weights_format") == kShuffled, "the weights format SHUFFLED16x1FLOAT32");
    }
    std::optional<Options> retyped;
    for (const FieldDef& field : table->fields) {
      if (!field.enumeration || field.enumeration->name != "TensorType") continue;
      const int64_t type = std::get<int64_t>(op.options.values()[field.slot]);
      const auto stored = static_cast<int64_t>(type_of(static_cast<TensorType>(type)));
      if (stored != type) (retyped ? *retyped : retyped.emplace(op.options)).set(field, stored);
    }
    std::vector<int64_t> subgraphs;
    for (const Graph* callee : op.callees) subgraphs.push_back(graph_numbers_.at(callee));
    auto& [latest, written] = latest_options_[table];
    if (written.IsNull() || !subgraphs.empty() || latest != op.options) {
      latest = op.options;
      written = write_options(builder_, retyped ? *retyped : op.options, subgraphs);
    }
    return written;
  }

  Offset<wire::Operator> write_op(const Op& op) {
    const uint32_t code = code_number(op);
    const auto inputs = write_numbers(op.inputs()), outputs = write_numbers(op.outputs());
    const auto intermediates = op.intermediates.empty() ? 0 : write_numbers(op.intermediates);
    const Offset<void> options = write_op_options(op);
    const auto mutating =
        vector_or_none(std::vector<uint8_t>(op.mutating_variable_inputs.begin(), op.mutating_variable_inputs.end()));
    const Bytes& custom = op.custom_options;
    const bool deferred = custom.size() > kLargeCustomOptions;
    Offset<flatbuffers::Vector<uint8_t>> inline_custom;
    if (!custom.empty() && !deferred) {
      builder_.ForceVectorAlignment(custom.size(), 1, kDataAlignment);
      inline_custom = builder_.CreateVector(custom.data(), custom.size());
    }

    wire::OperatorBuilder table(builder_);
    if (deferred)
      add_deferred(custom, wire::Operator::VT_CUSTOM_OPTIONS, wire::Operator::VT_LARGE_CUSTOM_OPTIONS_OFFSET,
                   wire::Operator::VT_LARGE_CUSTOM_OPTIONS_SIZE);
    table.add_opcode_index(code);
    table.add_inputs(inputs);
    table.add_outputs(outputs);
    table.add_intermediates(intermediates);
    table.add_custom_options(inline_custom);
    table.add_mutating_variable_inputs(mutating);
    table.add_debug_metadata_index(op.debug_metadata_index);
    if (const TableDef* def = op.options.table(); def && def->union_number == 1) {
      table.add_builtin_options(options);
      table.add_builtin_options_type(static_cast<wire::BuiltinOptions>(def->tag));
    } else if (def) {
      table.add_builtin_options_2(options);
      table.add_builtin_options_2_type(static_cast<wire::BuiltinOptions2>(def->tag));
    }
    return table.Finish();
  }

  // In the order in which they were made. A tensor that only a table refers to is written though nothing uses it.
  std::vector<const Tensor*> number_tensors(const Graph& graph) {
    std::vector<const Tensor*> by_id(graph.tensor_capacity());
    const auto keep = [&](const Tensor* tensor) {
      if (tensor) by_id[tensor->id()] = tensor;
    };
    for (const Tensor* tensor : graph.tensors()) {
      keep(tensor);
      if (tensor->quantization) {
        keep(tensor->quantization->scales);
        keep(tensor->quantization->zero_points);
      }
    }
    for (const Op* op = graph.first(); op; op = op->next())
      for (const Tensor* tensor : op->intermediates) keep(tensor);
    for (const Signature& signature : model_.signatures())
      if (signature.graph == &graph)
        for (const Signature::Port& port : signature.inputs) keep(port.tensor);
    tensor_numbers_.assign(by_id.size(), -1);
    std::erase(by_id, nullptr);
    for (size_t i = 0; i < by_id.size(); ++i) tensor_numbers_[by_id[i]->id()] = static_cast<int32_t>(i);
    return by_id;
  }

  Offset<void> write_graph(const Graph& graph) {
    refuse_if(!circle_ && graph.data_format != DataFormat::CHANNELS_LAST, "a subgraph's data_format");
    std::vector<Offset<void>> tensors;
    for (const Tensor* tensor : number_tensors(graph)) {
      if (tensors.size() % 1024 == 0) poll_interrupt();
      try {
        tensors.push_back(write_tensor(*tensor));
      } catch (const Error& error) {
        fail(error.what(), " (tensor ", quote(tensor->name), ")");
      }
    }
    std::vector<Offset<wire::Operator>> ops;
    for (const Op* op = graph.first(); op; op = op->next()) ops.push_back(write_op(*op));
    for (size_t i = 0; i < signatures_.size(); ++i)
      if (model_.signatures()[i].graph == &graph) signatures_[i] = write_signature(model_.signatures()[i]);
    const auto tensor_list = builder_.CreateVector(tensors);
    const auto op_list = builder_.CreateVector(ops);
    const auto inputs = write_numbers(graph.inputs()), outputs = write_numbers(graph.outputs());
    const auto name = string_or_none(graph.name);

    wire::circle::SubGraphBuilder table(builder_);
    table.add_tensors(tensor_list.o);
    table.add_inputs(inputs);
    table.add_outputs(outputs);
    table.add_operators(op_list);
    table.add_name(name);
    if (circle_) {
      table.add_debug_metadata_index(graph.debug_metadata_index);
      table.add_deprecated_data_format(static_cast<wire::DataFormat>(graph.data_format));
    } else {
      builder_.AddElement<int32_t>(wire::tflite::SubGraph::VT_DEBUG_METADATA_INDEX, graph.debug_metadata_index, -1);
    }
    return table.Finish().Union();
  }

  Offset<wire::SignatureDef> write_signature(const Signature& signature) {
    const auto write_ports = [&](const std::vector<Signature::Port>& ports) {
      std::vector<Offset<wire::TensorMap>> maps;
      for (const Signature::Port& port : ports)
        maps.push_back(wire::CreateTensorMap(builder_, builder_.CreateString(port.name), number_of(port.tensor)));
      return builder_.CreateVector(maps);
    };
    const auto inputs = write_ports(signature.inputs), outputs = write_ports(signature.outputs);
    const auto key = builder_.CreateString(signature.key);
    return wire::CreateSignatureDef(builder_, inputs, outputs, key, string_or_none(signature.deprecated_tag),
                                    static_cast<uint32_t>(graph_numbers_.at(signature.graph)));
  }

  // Each vector is made in a statement of its own, so that the bytes do not depend on a compiler's order of arguments.
  Offset<wire::tflite::Model> write_root() {
    refuse_if(circle_ && !(model_.external_buffers.empty() && model_.external_buffer_groups.empty()),
              "external buffers");
    signatures_.resize(model_.signatures().size());
    std::vector<Offset<wire::tflite::SubGraph>> graphs;
    for (const Graph* graph : model_.graphs()) graphs.emplace_back(write_graph(*graph).o);
    std::vector<int32_t> metadata_buffers;
    for (const Bytes& data : model_.metadata_buffers)
      metadata_buffers.push_back(static_cast<int32_t>(buffer_number(data)));
    std::vector<Offset<wire::Metadata>> metadata;
    const std::vector<std::string> stale = stale_metadata(model_);
    for (const Metadata& entry : model_.metadata) {
      if (std::find(stale.begin(), stale.end(), entry.name) != stale.end()) continue;
      const uint32_t buffer = buffer_number(entry.data);
      metadata.push_back(wire::CreateMetadata(builder_, builder_.CreateString(entry.name), buffer));
    }
    std::vector<Offset<wire::tflite::ExternalBufferGroup>> groups;
    for (const std::string& name : model_.external_buffer_groups)
      groups.push_back(wire::tflite::CreateExternalBufferGroup(builder_, builder_.CreateString(name)));
    std::vector<Offset<wire::tflite::ExternalBuffer>> externals;
    for (const ExternalBuffer& entry : model_.external_buffers)
      externals.push_back(wire::tflite::CreateExternalBuffer(builder_, entry.id, entry.group, entry.offset,
                                                             entry.length, string_or_none(entry.packing)));
    const auto code_list = builder_.CreateVector(codes_);
    const auto graph_list = builder_.CreateVector(graphs);
    const auto description = string_or_none(model_.description);
    const auto buffer_list = builder_.CreateVector(buffers_);
    const auto metadata_buffer_list = vector_or_none(metadata_buffers);
    const auto metadata_list = vector_or_none(metadata);
    const auto signature_list = vector_or_none(signatures_);
    const auto group_list = vector_or_none(groups);
    const uint32_t version = !circle_ ? 3 : model_.dialect == Dialect::kCircle ? model_.version : 0;
    return wire::tflite::CreateModel(builder_, version, code_list, graph_list, description, buffer_list,
                                     metadata_buffer_list, metadata_list, signature_list, group_list,
                                     vector_or_none(externals));
  }

  const Model& model_;
  const Dialect dialect_;
  const bool circle_, data_outside_;
  flatbuffers::FlatBufferBuilder builder_;
  std::vector<Deferred> deferred_;
  std::vector<Offset<wire::Buffer>> buffers_;
  std::vector<Offset<wire::OperatorCode>> codes_;
  std::vector<Offset<wire::SignatureDef>> signatures_;
  std::unordered_map<const void*, std::pair<uint32_t, size_t>> buffer_numbers_;
  std::map<std::tuple<OpCode, std::string, int32_t>, uint32_t> code_numbers_;
  std::unordered_map<const Graph*, int64_t> graph_numbers_;
  std::vector<int32_t> tensor_numbers_, numbers_;
  std::unordered_map<std::string, flatbuffers::uoffset_t> shared_vectors_[2];  // by the alignment of their elements
  std::map<std::array<int64_t, 6>, Offset<wire::tflite::QuantizationParameters>> shared_quantizations_;
  std::unordered_map<const TableDef*, std::pair<Options, Offset<void>>> latest_options_;
};

}  // namespace

std::vector<Bytes> write_model(const Model& model, Dialect dialect) {
  verify(model);
  std::vector<Bytes> pieces = Writer(model, dialect, model.data_after_flatbuffer).write();
  return pieces.empty() ? Writer(model, dialect, /*data_outside=*/true).write() : pieces;
}

Dialect dialect_of_path(const std::string& path) {
  std::string lower_case = path;
  for (char& c : lower_case) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  if (lower_case.ends_with(".circle")) return Dialect::kCircle;
  check(lower_case.ends_with(".tflite"), "cannot tell the format of ", quote_in_full(path),
        ": it must end in .circle or .tflite");
  return Dialect::kTflite;
}

std::vector<std::string> stale_metadata(const Model& model) {
  std::vector<std::string> names;
  if (model.is_edited())
    for (std::string_view name : kIndexedMetadata)
      if (const Bytes* data = model.find_metadata(name);
          data && (name != kOpTable || *data != encode_op_table(model.main())))
        names.emplace_back(name);
  return names;
}

}  // namespace circleopt
