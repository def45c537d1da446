#include "targets/kernel_list.h"

#include <algorithm>

#include "ir/constants.h"

namespace circleopt {
namespace {

using enum BuiltinOperator;

bool is_index(const Op& op, size_t position) {
  const std::vector<IndexOperand> indices = index_operands(op.code);
  return std::any_of(indices.begin(), indices.end(), [&](IndexOperand index) { return index.position == position; });
}

std::string type_name(const Tensor& tensor) {
  return text(tensor.type, types::of(tensor) & types::kPlainSmall ? " without a scale" : "");
}

std::string operand_limit(const Op& op, const Kernels& row) {
  for (const auto* side : {&op.inputs(), &op.outputs()}) {
    for (const Tensor* operand : *side) {
      if (!operand) continue;
      if (operand->sparsity || operand->compression != CompressionType::NONE) return "sparse or compressed operands";
      if (operand->rank() > row.max_rank) return text("more than ", row.max_rank, " dimensions");
      const bool is_scalar_shape = op.code == RESHAPE && operand == op.input(1);
      if (std::count(operand->shape.begin(), operand->shape.end(), 0) && !is_scalar_shape) return "empty tensors";
      if (!operand->is_quantized()) continue;
      if (operand->quantization->details != Quantization::Details::kNone) return "quantization in blocks";
      if (operand->quantization->scale.size() > 1 && (!operand->is_constant() || operand == data_operand(op)))
        return "a scale for each channel";
    }
  }
  for (const auto [position, is_fixed] : index_operands(op.code)) {
    const Tensor* index = op.input(position);
    if (index && index->type != TensorType::INT32) return text("indices of ", index->type);
    if (index && is_fixed && !index->is_constant()) return text("an operand ", position, " that is not constant");
  }
  // Kernels take any other for none.
  const Activation activation = op.activation();
  const bool is_cell = op.code == UNIDIRECTIONAL_SEQUENCE_LSTM || op.code == GRU;
  if (!is_cell && (activation == Activation::TANH || activation == Activation::SIGN_BIT))
    return text("a fused ", activation);
  return "";
}

std::string unsupported_form(const Op& op, const std::vector<Kernels>& rows) {
  const Tensor* data = data_operand(op);
  const auto takes_type = [&](const Kernels& row) { return !data || row.types & types::of(*data); };
  const auto row = std::find_if(rows.begin(), rows.end(), takes_type);
  if (row == rows.end()) return type_name(*data);
  if (std::string why = operand_limit(op, *row); !why.empty()) return why;
  if (!op.is_checked) return row->limits.empty() ? "" : "operands that do not fit it";
  for (const FormLimit limit : row->limits)
    if (std::string why = limit(op); !why.empty()) return why;
  return "";
}

}  // namespace

unsigned types::of(const TensorInfo& tensor) {
  using enum TensorType;
  const bool has_scale = tensor.is_quantized();
  switch (tensor.type) {
    case FLOAT32:
      return kFloat;
    case INT8:
      return has_scale ? kInt8 : kPlainInt8;
    case INT16:
      return has_scale ? kInt16 : kPlainInt16;
    case UINT8:
      return has_scale ? kUint8 : kOther;
    case INT32:
      return kInt32;
    case INT64:
      return kInt64;
    case BOOL:
      return kBool;
    default:
      return kOther;
  }
}

KernelList::KernelList(std::initializer_list<Kernels> rows) {
  for (const Kernels& row : rows)
    for (OpCode code : row.codes) rows_[static_cast<uint8_t>(code)].push_back(row);
}

std::string KernelList::obstacle(const Op& op) const {
  const std::string form = unsupported_form(op, rows_[static_cast<uint8_t>(op.code)]);
  return form.empty() ? form : text(op.code, " has no kernel for ", form);
}

const Tensor* data_operand(const Op& op) {
  switch (op.code) {
    case TRANSPOSE_CONV:
    case ONE_HOT:
      return op.input(2);
    case ASSIGN_VARIABLE:
    case EMBEDDING_LOOKUP:
    case FILL:
    case SELECT:
    case SELECT_V2:
    case SPLIT:
      return op.input(1);
    default:
      return op.input(0);
  }
}

std::vector<IndexOperand> index_operands(OpCode code) {
  switch (code) {
    case FILL:
    case SPLIT:
    case TRANSPOSE_CONV:
      return {{0, true}};
    case EMBEDDING_LOOKUP:
      return {{0, false}};
    case ARG_MAX:
    case ARG_MIN:
    case BROADCAST_TO:
    case CUMSUM:
    case EXPAND_DIMS:
    case MEAN:
    case MIRROR_PAD:
    case PAD:
    case PADV2:
    case REDUCE_ALL:
    case REDUCE_ANY:
    case REDUCE_MAX:
    case REDUCE_MIN:
    case REDUCE_PROD:
    case RESHAPE:
    case RESIZE_BILINEAR:
    case RESIZE_NEAREST_NEIGHBOR:
    case REVERSE_V2:
    case SUM:
    case TILE:
    case TRANSPOSE:
      return {{1, true}};
    case GATHER:
    case GATHER_ND:
      return {{1, false}};
    case DYNAMIC_UPDATE_SLICE:
      return {{2, false}};
    case SLICE:
      return {{1, false}, {2, true}};
    case BATCH_TO_SPACE_ND:
    case SPACE_TO_BATCH_ND:
    case SPLIT_V:
      return {{1, true}, {2, true}};
    case STRIDED_SLICE:
      return {{1, true}, {2, true}, {3, true}};
    default:
      return {};
  }
}

std::string one_quantization(const Op& op) {
  if (op.output()->type == TensorType::FLOAT32) return "";
  for (size_t i = 0; i < op.inputs().size(); ++i) {
    const Tensor* input = op.input(i);
    if (!input || input->type != op.output()->type || is_index(op, i)) continue;
    for (const Tensor* output : op.outputs())
      if (!same_quantization(*input, *output)) return "operands that are quantized differently";
  }
  return "";
}

std::string no_activation(const Op& op) { return op.activation() == Activation::NONE ? "" : "a fused activation"; }

std::string no_groups(const Op& op) { return op.input(0)->shape[3] == op.input(1)->shape[3] ? "" : "groups"; }

std::string non_negative_axes(const Op& op) {
  const bool is_option = op.code == UNPACK || op.code == PACK || op.code == CONCATENATION || op.code == GATHER;
  const std::vector<int64_t> axes = is_option ? std::vector{op.int_option("axis")}
                                              : *constant_ints(op.input(index_operands(op.code).back().position));
  return std::any_of(axes.begin(), axes.end(), [](int64_t axis) { return axis < 0; }) ? "a negative axis" : "";
}

std::string one_range_for_each_axis(const Op& op) {
  const bool is_plain = !op.int_option("ellipsis_mask") && !op.int_option("new_axis_mask") &&
                        !op.int_option("offset") && element_count(op.input(1)->shape) == std::ssize(op.input(0)->shape);
  return is_plain ? "" : "anything but one range for each axis";
}

std::string one_scale_for_weights(const Op& op) {
  const Tensor& weights = *op.input(1);
  return weights.is_quantized() && weights.quantization->scale.size() > 1 ? "a scale for each channel" : "";
}

std::string symmetric_int8_weights(const Op& op) {
  const Tensor& weights = *op.input(1);
  if (types::of(weights) != types::kInt8) return "weights of " + type_name(weights);
  const std::vector<int64_t>& zero_points = weights.quantization->zero_point;
  return zero_points == std::vector<int64_t>(zero_points.size()) ? "" : "weights with a zero point";
}

std::string float_weights(const Op& op) {
  return op.input(1)->type == TensorType::FLOAT32 ? "" : "float inputs with quantized weights";
}

}  // namespace circleopt
