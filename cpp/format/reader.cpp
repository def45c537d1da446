#include <algorithm>

#include "circle_generated.h"
#include "format/format.h"
#include "format/wire.h"
#include "ir/verify.h"
#include "support/files.h"
#include "support/limits.h"
#include "tflite_generated.h"

namespace circleopt {
namespace {

using Details = Quantization::Details;

// The items of a vector that may be absent.
template <class T>
const flatbuffers::Vector<T>& items(const flatbuffers::Vector<T>* vector) {
  alignas(8) static constexpr uint32_t kEmpty[2] = {};
  return vector ? *vector : *reinterpret_cast<const flatbuffers::Vector<T>*>(kEmpty);
}

// `last` is the generated VT_ constant of the last field that we know.
void refuse_fields_after(const void* table, int last, std::string_view name) {
  refuse_unknown_fields(table, last / 2 - 1, name);
}

template <class WireModel>
class Reader {
  static constexpr bool kCircle = std::is_same_v<WireModel, wire::circle::Model>;
  static constexpr Dialect kDialect = kCircle ? Dialect::kCircle : Dialect::kTflite;

 public:
  explicit Reader(const Bytes& file) : file_(file), budget_(kBudgetPerByte * file.size()) {}

  std::unique_ptr<Model> read() {
    const size_t size = std::min<size_t>(file_.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1);
    flatbuffers::Verifier verifier(file_.data(), size, /*max_depth=*/16, static_cast<uint32_t>(size / 4));
    check(verifier.VerifyBuffer<WireModel>(nullptr), "the file is truncated or damaged");
    const WireModel& source = *flatbuffers::GetRoot<WireModel>(file_.data());

    read_header(source);
    for (const wire::Buffer* buffer : items(source.buffers())) read_buffer(*buffer);
    for (const wire::OperatorCode* code : items(source.operator_codes())) read_code(*code);
    for (const auto* graph : items(source.subgraphs())) model_->add_graph(string(graph->name()));
    for (size_t i = 0; i < model_->graphs().size(); ++i) {
      try {
        read_graph(*source.subgraphs()->Get(i), *model_->graphs()[i]);
      } catch (const Error& error) {
        fail("subgraph ", i, ": ", error.what());
      }
    }
    read_signatures(source);
    for (int32_t index : items(source.metadata_buffer()))
      model_->metadata_buffers.push_back(at(buffers_, index, "buffer"));
    for (const wire::Metadata* entry : items(source.metadata())) {
      refuse_fields_after(entry, entry->VT_BUFFER, "Metadata");
      model_->metadata.push_back({string(entry->name()), at(buffers_, entry->buffer(), "buffer")});
    }
    model_->archive = find_archive(file_.slice(data_end_, file_.size() - data_end_));
    verify(*model_);
    return std::move(model_);
  }

 private:
  // Tables may share a vector, so a small file could otherwise unfold to any size.
  static constexpr size_t kBudgetPerByte = 64;

  void spend(size_t bytes) {
    check(bytes <= budget_, "the file refers to its own contents far more often than any model does");
    budget_ -= bytes;
  }

  template <class T>
  static const T& at(const std::vector<T>& table, int64_t index, const char* what) {
    check(index >= 0 && index < static_cast<int64_t>(table.size()), what, " index ", index,
          " is out of range: there are ", table.size());
    return table[index];
  }

  template <class T>
  std::vector<T> copy(const flatbuffers::Vector<T>* vector) {
    spend(items(vector).size() * sizeof(T));
    std::vector<T> out(items(vector).size());
    if (!out.empty()) std::memcpy(out.data(), vector->Data(), out.size() * sizeof(T));
    return out;
  }

  std::string string(const flatbuffers::String* source) {
    if (source) spend(source->size());
    return source ? source->str() : "";
  }

  Bytes view(const flatbuffers::Vector<uint8_t>* vector) {
    return vector ? view(vector->data() - file_.data(), vector->size()) : Bytes();
  }

  Bytes view(uint64_t offset, uint64_t size) {
    check(offset <= file_.size() && size <= file_.size() - offset, "the file is truncated: it has ", file_.size(),
          " bytes, and refers to ", size, " at offset ", offset);
    data_end_ = std::max<size_t>(data_end_, offset + size);
    return size ? file_.slice(offset, size) : Bytes();
  }

  static TensorType type_of(wire::TensorType stored) {
    const auto type = static_cast<TensorType>(stored);
    if (!kCircle && type == TensorType::TFLITE_UINT4) return TensorType::UINT4;
    check(holds(kDialect, type) && (kCircle || type != TensorType::UINT4), name_of(kDialect), " has no tensor type ",
          static_cast<int>(stored));
    return type;
  }

  void read_header(const WireModel& source) {
    model_->dialect = kDialect;
    model_->version = source.version();
    model_->description = string(source.description());
    if constexpr (kCircle) {
      refuse_fields_after(&source, source.VT_SIGNATURE_DEFS, "Model");
    } else {
      refuse_fields_after(&source, source.VT_EXTERNAL_BUFFERS, "Model");
      for (const auto* group : items(source.external_buffer_groups())) {
        refuse_fields_after(group, group->VT_NAME, "ExternalBufferGroup");
        model_->external_buffer_groups.push_back(string(group->name()));
      }
      for (const auto* entry : items(source.external_buffers())) {
        refuse_fields_after(entry, entry->VT_PACKING, "ExternalBuffer");
        model_->external_buffers.push_back(
            {entry->id(), entry->group(), entry->offset(), entry->length(), string(entry->packing())});
      }
    }
  }

  void read_buffer(const wire::Buffer& buffer) {
    refuse_fields_after(&buffer, buffer.VT_SIZE, "Buffer");
    const bool outside = buffer.offset() > 1 && items(buffer.data()).size() == 0;
    model_->data_after_flatbuffer |= outside;
    buffers_.push_back(outside ? view(buffer.offset(), buffer.size()) : view(buffer.data()));
  }

  void read_code(const wire::OperatorCode& source) {
    refuse_fields_after(&source, source.VT_BUILTIN_CODE, "OperatorCode");
    const int narrow = source.deprecated_builtin_code(), wide = static_cast<int>(source.builtin_code());
    const int number = kCircle ? (narrow == 127 || narrow == 0 ? wide : narrow) : std::max(narrow, wide);
    OpInfo& info = codes_.emplace_back();
    info.code = static_cast<OpCode>(number);
    check(holds(kDialect, info.code), "operator code ", number, " is not one of ", name_of(kDialect),
          " that this release knows");
    info.custom_code = string(source.custom_code());
    info.version = source.version();
  }

  template <class Source>
  void read_block_details(const Source& source, Quantization& out) {
    const auto tensor = [&](int32_t index) { return index < 0 ? nullptr : at(tensors_.back(), index, "tensor"); };
    out.scales = tensor(source.scales());
    out.zero_points = tensor(source.zero_points());
    out.block_size = source.block_size();
  }

  template <class Source>
  std::shared_ptr<const Quantization> read_quantization(const Source& source) {
    refuse_fields_after(&source, source.VT_QUANTIZED_DIMENSION, "QuantizationParameters");
    Quantization out{copy(source.min()), copy(source.max()), copy(source.scale()), copy(source.zero_point()),
                     source.quantized_dimension()};
    check(static_cast<int>(source.details_type()) <= 3, "QuantizationDetails has no member ",
          static_cast<int>(source.details_type()), " that this release knows");
    if (const auto* custom = source.details_as_CustomQuantization()) {
      refuse_fields_after(custom, custom->VT_CUSTOM, "CustomQuantization");
      out.details = Details::kCustom;
      out.custom = view(custom->custom());
    }
    if (const auto* blocks = source.details_as_BlockwiseQuantization()) {
      refuse_unknown_fields(blocks, kCircle ? 3 : 4, "BlockwiseQuantization");
      out.details = Details::kBlockwise;
      read_block_details(*blocks, out);
      if constexpr (!kCircle) out.block_dims = copy(blocks->block_shape());
    }
    if constexpr (kCircle) {
      if (const auto* mx = source.details_as_MXQuantization()) {
        refuse_fields_after(mx, mx->VT_AXIS, "MXQuantization");
        out.details = Details::kMx;
        out.axis = mx->axis();
      }
    } else if (const auto* axes = source.details_as_MultiAxisQuantization()) {
      refuse_fields_after(axes, axes->VT_QUANTIZED_DIMENSIONS, "MultiAxisQuantization");
      out.details = Details::kMultiAxis;
      read_block_details(*axes, out);
      out.block_dims = copy(axes->quantized_dimensions());
    }
    return out == Quantization() ? nullptr : std::make_shared<Quantization>(std::move(out));
  }

  Sparsity::Indices read_indices(wire::SparseIndexVector tag, const void* table) {
    if (!table || tag == wire::SparseIndexVector::NONE) return {};
    check(tag <= wire::SparseIndexVector::MAX, "SparseIndexVector has no member ", static_cast<int>(tag));
    refuse_unknown_fields(table, 1, "SparseIndexVector");
    const auto widened = [&](const auto* source) {
      const auto values = copy(source->values());
      return Sparsity::Indices{static_cast<SparseIndexWidth>(tag), {values.begin(), values.end()}};
    };
    if (tag == wire::SparseIndexVector::Int32Vector) return widened(static_cast<const wire::Int32Vector*>(table));
    if (tag == wire::SparseIndexVector::Uint16Vector) return widened(static_cast<const wire::Uint16Vector*>(table));
    return widened(static_cast<const wire::Uint8Vector*>(table));
  }

  std::shared_ptr<const Sparsity> read_sparsity(const wire::SparsityParameters& source) {
    refuse_fields_after(&source, source.VT_DIM_METADATA, "SparsityParameters");
    Sparsity out{copy(source.traversal_order()), copy(source.block_map())};
    for (const wire::DimensionMetadata* dim : items(source.dim_metadata())) {
      refuse_fields_after(dim, dim->VT_ARRAY_INDICES, "DimensionMetadata");
      out.dimensions.push_back({static_cast<DimensionType>(dim->format()), dim->dense_size(),
                                read_indices(dim->array_segments_type(), dim->array_segments()),
                                read_indices(dim->array_indices_type(), dim->array_indices())});
    }
    return out == Sparsity() ? nullptr : std::make_shared<Sparsity>(std::move(out));
  }

  template <class Source>
  void read_tensor(const Source& source, Tensor& tensor) {
    refuse_unknown_fields(&source, 11, "Tensor");
    tensor.name = string(source.name());
    tensor.name_is_absent = !source.name();
    tensor.type = type_of(source.type());
    tensor.stored = {copy(source.shape()), copy(source.shape_signature()), source.has_rank()};
    tensor.shape = tensor.stored.declared();
    if (source.buffer() != 0 || !buffers_.empty()) {
      at(buffers_, source.buffer(), "buffer");
      Bytes& data = buffers_[source.buffer()];
      const int alignment = std::clamp(bit_width(tensor.type) / 8, 1, 8);
      if (reinterpret_cast<uintptr_t>(data.data()) % alignment) {
        spend(data.size());
        data = Bytes::copy(data.view());
      }
      tensor.data = data;
    }
    if (source.quantization()) tensor.quantization = read_quantization(*source.quantization());
    if (source.sparsity()) tensor.sparsity = read_sparsity(*source.sparsity());
    tensor.is_variable = source.is_variable();
    for (const wire::VariantSubType* variant : items(source.variant_tensors())) {
      refuse_fields_after(variant, variant->VT_HAS_RANK, "VariantSubType");
      tensor.variant_tensors.push_back({copy(variant->shape()), type_of(variant->type()), variant->has_rank()});
    }
    if constexpr (kCircle) {
      tensor.compression = static_cast<CompressionType>(source.compression_type());
    } else {
      tensor.external_buffer = source.external_buffer();
    }
  }

  std::vector<Tensor*> tensors(const flatbuffers::Vector<int32_t>* indices, bool may_be_absent = false) {
    spend(4 * items(indices).size());
    std::vector<Tensor*> out;
    out.reserve(items(indices).size());
    for (int32_t index : items(indices))
      out.push_back(may_be_absent && index == -1 ? nullptr : at(tensors_.back(), index, "tensor"));
    return out;
  }

  void read_op_options(int union_number, int tag, const void* table, OpInfo& info) {
    if (!table || tag == 0) return;
    const TableDef* def = find_table(union_number, tag);
    if (!def) fail(info.name(), " has the options table ", tag, ", which this release does not know");
    if (info.options.table()) fail(info.name(), " has two tables of options");
    std::vector<int64_t> subgraphs;
    info.options = read_options(*def, table, subgraphs);
    for (const FieldDef& field : def->fields) {
      const OptionValue& value = info.options.values()[field.slot];
      if (const auto* numbers = std::get_if<std::vector<int64_t>>(&value)) spend(numbers->size());
      if (const auto* reals = std::get_if<std::vector<float>>(&value)) spend(reals->size());
      if (const auto* word = std::get_if<std::string>(&value)) spend(word->size());
      if (field.enumeration && field.enumeration->name == "TensorType")
        if (value == OptionValue(static_cast<int64_t>(TensorType::TFLITE_UINT4)))
          info.options.set(field, static_cast<int64_t>(TensorType::UINT4));
    }
    spend(subgraphs.size());
    for (int64_t index : subgraphs) info.callees.push_back(at(model_->graphs(), index, "subgraph"));
  }

  void read_op(const wire::Operator& source, Graph& graph) {
    refuse_fields_after(&source, source.VT_DEBUG_METADATA_INDEX, "Operator");
    OpInfo info = at(codes_, source.opcode_index(), "operator code");
    spend(info.custom_code.size());
    read_op_options(1, static_cast<int>(source.builtin_options_type()), source.builtin_options(), info);
    read_op_options(2, static_cast<int>(source.builtin_options_2_type()), source.builtin_options_2(), info);
    check(source.custom_options_format() == wire::CustomOptionsFormat::FLEXBUFFERS,
          "its custom_options_format is not one that this release knows");
    info.custom_options = source.large_custom_options_offset() > 1
                              ? view(source.large_custom_options_offset(), source.large_custom_options_size())
                              : view(source.custom_options());
    for (uint8_t flag : copy(source.mutating_variable_inputs())) info.mutating_variable_inputs.push_back(flag);
    info.debug_metadata_index = source.debug_metadata_index();
    Op* op = graph.add_op(std::move(info), tensors(source.inputs(), /*may_be_absent=*/true), tensors(source.outputs()));
    op->intermediates = tensors(source.intermediates());
  }

  template <class Source>
  void read_graph(const Source& source, Graph& graph) {
    refuse_fields_after(&source, source.VT_DEBUG_METADATA_INDEX, "SubGraph");
    graph.debug_metadata_index = source.debug_metadata_index();
    if constexpr (kCircle) graph.data_format = static_cast<DataFormat>(source.deprecated_data_format());
    std::vector<Tensor*>& own = tensors_.emplace_back(items(source.tensors()).size());
    for (Tensor*& tensor : own) tensor = graph.add_tensor({});
    const auto each = [](const auto& sources, const char* what, auto read_one) {
      for (uint32_t i = 0; i < sources.size(); ++i) {
        if (i % 1024 == 0) poll_interrupt();
        try {
          read_one(*sources.Get(i), i);
        } catch (const Error& error) {
          fail(what, " ", i, ": ", error.what());
        }
      }
    };
    each(items(source.tensors()), "tensor", [&](const auto& tensor, size_t i) { read_tensor(tensor, *own[i]); });
    graph.set_inputs(tensors(source.inputs()));
    graph.set_outputs(tensors(source.outputs()));
    each(items(source.operators()), "operator", [&](const wire::Operator& op, size_t) { read_op(op, graph); });
    graph.is_edited = false;
  }

  void read_signatures(const WireModel& source) {
    std::vector<Signature> signatures;
    for (const wire::SignatureDef* def : items(source.signature_defs())) {
      refuse_fields_after(def, def->VT_SUBGRAPH_INDEX, "SignatureDef");
      Graph* graph = at(model_->graphs(), def->subgraph_index(), "a signature's subgraph");
      const auto ports = [&](const auto* maps) {
        std::vector<Signature::Port> out;
        for (const wire::TensorMap* map : items(maps)) {
          refuse_fields_after(map, map->VT_TENSOR_INDEX, "TensorMap");
          out.push_back(
              {string(map->name()), at(tensors_[def->subgraph_index()], map->tensor_index(), "a signature's tensor")});
        }
        return out;
      };
      signatures.push_back({string(def->signature_key()), graph, ports(def->inputs()), ports(def->outputs()),
                            string(def->deprecated_tag())});
    }
    model_->set_signatures(std::move(signatures));
  }

  Bytes file_;
  size_t budget_;
  size_t data_end_ = 0;  // an archive inside a buffer is not an appended one
  std::unique_ptr<Model> model_ = std::make_unique<Model>();
  std::vector<Bytes> buffers_;
  std::vector<OpInfo> codes_;
  std::vector<std::vector<Tensor*>> tensors_;  // of each subgraph read so far
};

}  // namespace

std::unique_ptr<Model> read_model(const Bytes& file) {
  check(!file.empty(), "the file is empty");
  if (reinterpret_cast<uintptr_t>(file.data()) % 8) return read_model(Bytes::copy(file.view()));
  const std::string_view identifier = file.size() < 8 ? "" : file.view().substr(4, 4);
  if (identifier == "CIR0") return Reader<wire::circle::Model>(file).read();
  check(identifier == "TFL3", "this is not a Circle or TFLite model: it has neither the identifier CIR0 nor TFL3");
  return Reader<wire::tflite::Model>(file).read();
}

std::unique_ptr<Model> load_model(const std::string& path) {
  const Bytes file = read_file(path);
  try {
    return read_model(file);
  } catch (const Error& error) {
    fail(printable(path), ": ", error.what());
  }
}

}  // namespace circleopt
