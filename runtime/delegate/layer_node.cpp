#include "delegate/layer_node.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "delegate/attributes.h"

namespace circleopt::delegate {
namespace {

using litert::kAbsent;
using litert::Tensor;

// Hands the tensors to the places whose bits are set, in order.
bool distribute(std::span<const int> tensors, unsigned present, std::initializer_list<int*> places) {
  if (std::ssize(tensors) != std::popcount(present) || std::ranges::count(tensors, kAbsent) > 0) return false;
  auto next = tensors.begin();
  for (int* place : places) {
    if (present & 1) *place = *next++;
    present >>= 1;
  }
  return true;
}

std::optional<LayerNode> read_composite(const litert::Node& node) {
  const auto& params = *static_cast<const litert::CompositeParams*>(node.builtin_data);
  if (!params.name || std::strcmp(params.name, "circleopt.recurrent") != 0) return std::nullopt;
  if (params.version != 1 || !params.attributes) return std::nullopt;
  const std::optional<Attributes> attributes = read_attributes({params.attributes, params.attributes_size});
  if (!attributes) return std::nullopt;

  LayerNode layer = {.cell = attributes->cell, .asymmetric_quantize_inputs = attributes->asymmetric_quantize_inputs};
  const auto operands = {&layer.input,
                         &layer.input_matrix.weights[0],
                         &layer.recurrent_matrix.weights[0],
                         &layer.input_matrix.biases[0],
                         &layer.recurrent_matrix.biases[0],
                         &layer.initial_hidden,
                         &layer.initial_cell,
                         &layer.mask};
  const auto outputs = {&layer.sequence, &layer.final_hidden, &layer.final_cell};
  if (!distribute(node.inputs->elements(), attributes->operands, operands)) return std::nullopt;
  if (!distribute(node.outputs->elements(), attributes->outputs, outputs)) return std::nullopt;
  return layer;
}

// With no activation, LiteRT's LSTM multiplies the output gate by stale memory, and not by the cell state.
std::optional<co_activation> activation_of(litert::FusedActivation activation) {
  if (activation == litert::kRelu) return CO_ACT_RELU;
  if (activation == litert::kTanh) return CO_ACT_TANH;
  if (activation == litert::kSigmoid) return CO_ACT_SIGMOID;
  return std::nullopt;
}

// A plain LSTM: with an input gate of its own, and without peepholes, a projection or layer normalization.
std::optional<LayerNode> read_tflite_lstm(const litert::Node& node) {
  enum {
    kInputWeights = 1,
    kRecurrentWeights = 5,
    kPeepholes = 9,
    kBiases = 12,
    kProjection = 16,
    kHidden = 18,
    kCell
  };
  const auto& params = *static_cast<const litert::SequenceLstmParams*>(node.builtin_data);
  const std::span<const int> operands = node.inputs->elements();
  if ((operands.size() != 20 && operands.size() != 24) || node.outputs->size != 1) return std::nullopt;
  for (int i = 0; i < std::ssize(operands); ++i) {
    const bool is_extra = (i >= kPeepholes && i < kBiases) || (i >= kProjection && i < kHidden) || i > kCell;
    if (is_extra != (operands[i] == kAbsent)) return std::nullopt;
  }
  const std::optional<co_activation> activation = activation_of(params.activation);
  if (!activation || !(params.cell_clip >= 0)) return std::nullopt;

  LayerNode layer = {
      .cell = {.kind = CO_CELL_LSTM,
               .gate_activation = CO_ACT_SIGMOID,
               .candidate_activation = *activation,
               .output_activation = *activation,
               .cell_clip = params.cell_clip,
               .time_major = params.time_major},
      .asymmetric_quantize_inputs = params.asymmetric_quantize_inputs,
      .is_tflite_lstm = true,
      .input = operands[0],
      .initial_hidden = operands[kHidden],
      .initial_cell = operands[kCell],
      .sequence = node.outputs->elements()[0],
  };
  std::copy_n(&operands[kInputWeights], 4, layer.input_matrix.weights.begin());
  std::copy_n(&operands[kRecurrentWeights], 4, layer.recurrent_matrix.weights.begin());
  std::copy_n(&operands[kBiases], 4, layer.input_matrix.biases.begin());
  return layer;
}

int rank_of(const Tensor& tensor) { return tensor.dims ? tensor.dims->size : 0; }

// 0 unless the tensor is a matrix.
int columns_of(const litert::Context& context, int index) {
  return index != kAbsent && rank_of(context.tensors[index]) == 2 ? context.tensors[index].dims->elements()[1] : 0;
}

// The scales of symmetric int8 weights: one, or one for each row. Empty for any other quantization.
std::span<const float> scales_of(const Tensor& weights) {
  if (weights.quantization.type != litert::kAffineQuantization || !weights.quantization.parameters) return {};
  const auto& affine = *static_cast<const litert::AffineQuantization*>(weights.quantization.parameters);
  if (!affine.scales || !affine.zero_points) return {};
  if (std::ranges::count(affine.zero_points->elements(), 0) != affine.zero_points->size) return {};
  const bool is_by_row = affine.dimension == 0 && affine.scales->size == weights.dims->elements()[0];
  return is_by_row || affine.scales->size == 1 ? affine.scales->elements() : std::span<const float>();
}

// The gates that one tensor of weights holds, beginning with the result's first.
std::optional<co_simd_weights> gates_of(const litert::Context& context, const LayerNode& layer, int64_t depth,
                                        int weights_index, int bias_index) {
  const Tensor& weights = context.tensors[weights_index];
  const Tensor* bias = bias_index == kAbsent ? nullptr : &context.tensors[bias_index];
  co_recurrent_cell cell = layer.cell;
  if (layer.is_tflite_lstm) cell.kind = CO_CELL_SIMPLE;
  const int64_t rows = int64_t{co_cell_gates(cell.kind)} * cell.units;
  if (!has_form(weights, weights.type, {rows, depth})) return std::nullopt;
  if (bias && !has_form(*bias, litert::kFloat32, {rows})) return std::nullopt;

  co_weight_type type = CO_WEIGHTS_FLOAT32;
  std::span<const float> scales;
  if (weights.type == litert::kInt8) {
    type = CO_WEIGHTS_INT8;
    scales = scales_of(weights);
    // LiteRT's own LSTM reads one scale only.
    if (scales.empty() || (layer.is_tflite_lstm && scales.size() > 1)) return std::nullopt;
  } else if (weights.type == litert::kFloat16 && !layer.is_tflite_lstm) {
    type = CO_WEIGHTS_FLOAT16;
  } else if (weights.type != litert::kFloat32) {
    return std::nullopt;
  }
  if (!weights.data) return co_simd_weights{type, {}};  // It is yet to be dequantized.
  return co_simd_split_gates(&cell, depth, type, weights.data, bias ? bias->data : nullptr, scales.data(),
                             std::ssize(scales));
}

std::optional<co_simd_weights> weights_of(const litert::Context& context, const LayerNode& layer, int64_t depth,
                                          const MatrixTensors& tensors) {
  std::optional<co_simd_weights> all = gates_of(context, layer, depth, tensors.weights[0], tensors.biases[0]);
  for (int gate = 1; all && layer.is_tflite_lstm && gate < 4; ++gate) {
    const auto one = gates_of(context, layer, depth, tensors.weights[gate], tensors.biases[gate]);
    if (!one || one->type != all->type) return std::nullopt;
    all->gates[gate] = one->gates[0];
  }
  return all;
}

}  // namespace

bool has_form(const Tensor& tensor, litert::Type type, std::initializer_list<int64_t> shape) {
  if (tensor.type != type || tensor.sparsity || !tensor.dims) return false;
  if (!std::ranges::equal(tensor.dims->elements(), shape)) return false;
  size_t bytes = type == litert::kFloat32 ? 4 : type == litert::kFloat16 ? 2 : 1;
  for (int64_t size : shape) {
    if (size < 0 || __builtin_mul_overflow(bytes, size, &bytes)) return false;
  }
  return bytes == tensor.bytes;
}

std::optional<co_simd_layer_source> source_of(const litert::Context& context, const LayerNode& layer) {
  const auto input = weights_of(context, layer, layer.cell.inputs, layer.input_matrix);
  const auto recurrent = weights_of(context, layer, layer.cell.units, layer.recurrent_matrix);
  if (!input || !recurrent || (layer.is_tflite_lstm && input->type != recurrent->type)) return std::nullopt;
  return co_simd_layer_source{layer.cell, *input, *recurrent, layer.asymmetric_quantize_inputs};
}

std::vector<int> LayerNode::parameters() const {
  std::vector<int> present;
  for (const auto& tensors :
       {input_matrix.weights, input_matrix.biases, recurrent_matrix.weights, recurrent_matrix.biases}) {
    std::ranges::remove_copy(tensors, std::back_inserter(present), kAbsent);
  }
  return present;
}

LayerFinder::LayerFinder(litert::Context& context)
    : context_(context), consumers_(context.tensor_count), is_constant_(context.tensor_count) {
  for (size_t i = 0; i < context.tensor_count; ++i) {
    is_constant_[i] = context.tensors[i].allocation_type == litert::kStoredInFile && context.tensors[i].data;
  }
  litert::IntArray* plan = nullptr;
  if (context.get_execution_plan(&context, &plan) != litert::kOk) return;
  const auto is_tensor = [&](int index) { return index >= 0 && index < std::ssize(consumers_); };
  const auto is_valid = [&](int index) { return index == kAbsent || is_tensor(index); };
  for (int index : plan->elements()) {
    litert::Node* node = nullptr;
    litert::Registration* registration = nullptr;
    if (context.get_node_and_registration(&context, index, &node, &registration) != litert::kOk) continue;
    const std::span<const int> inputs = node->inputs->elements(), outputs = node->outputs->elements();
    if (!std::ranges::all_of(inputs, is_valid) || !std::ranges::all_of(outputs, is_tensor)) continue;
    nodes_.push_back(index);
    for (int input : inputs) {
      if (input != kAbsent) ++consumers_[input];
    }
    const bool dequantizes = registration->builtin_code == litert::kDequantize && inputs.size() == 1;
    for (int output : outputs) is_constant_[output] = dequantizes && is_tensor(inputs[0]) && is_constant_[inputs[0]];
  }
}

std::optional<LayerNode> LayerFinder::layer_at(int node_index) const {
  litert::Node* node = nullptr;
  litert::Registration* registration = nullptr;
  context_.get_node_and_registration(&context_, node_index, &node, &registration);
  if (!node->builtin_data) return std::nullopt;
  std::optional<LayerNode> layer;
  if (registration->builtin_code == litert::kStablehloComposite) layer = read_composite(*node);
  if (registration->builtin_code == litert::kUnidirectionalSequenceLstm) layer = read_tflite_lstm(*node);
  if (!layer) return std::nullopt;
  layer->cell.inputs = columns_of(context_, layer->input_matrix.weights[0]);
  layer->cell.units = columns_of(context_, layer->recurrent_matrix.weights[0]);
  if (!has_fitting_operands(*layer)) return std::nullopt;
  return layer;
}

// The batch and the length may yet change, so the kernel checks the other shapes whenever it is prepared or run.
bool LayerFinder::has_fitting_operands(const LayerNode& layer) const {
  const co_recurrent_cell& cell = layer.cell;
  if (layer.input == kAbsent || cell.inputs <= 0 || cell.units <= 0) return false;
  if ((layer.mask != kAbsent) != (cell.mask != CO_MASK_NONE)) return false;
  if (cell.kind != CO_CELL_LSTM && (layer.initial_cell != kAbsent || layer.final_cell != kAbsent)) return false;

  const auto is_absent_or = [&](int index, litert::Type type, int rank) {
    return index == kAbsent || (context_.tensors[index].type == type && rank_of(context_.tensors[index]) == rank);
  };
  if (!is_absent_or(layer.input, litert::kFloat32, 3) || !is_absent_or(layer.mask, litert::kBool, 2)) return false;
  for (int state : {layer.initial_hidden, layer.initial_cell}) {
    if (!is_absent_or(state, litert::kFloat32, 2)) return false;
    // Delegation may reorder the nodes, which another consumer of a variable would notice.
    if (layer.is_tflite_lstm && (!context_.tensors[state].is_variable || consumers_[state] > 1)) return false;
  }
  for (int output : {layer.sequence, layer.final_hidden, layer.final_cell}) {
    if (output != kAbsent && context_.tensors[output].type != litert::kFloat32) return false;
  }

  if (!std::ranges::all_of(layer.parameters(), [&](int index) { return is_constant_[index]; })) return false;
  const std::optional<co_simd_layer_source> source = source_of(context_, layer);
  return source && co_simd_layer_bytes(co_simd_variant_at(0), &*source) > 0;
}

}  // namespace circleopt::delegate
