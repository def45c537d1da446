// A layer as TFLite's own operator, which keeps its state in variable tensors from one call to the next.
//
//   x -> circleopt.recurrent(W, U, b) -> y   =>   x -> UNIDIRECTIONAL_SEQUENCE_LSTM(Wi, Wf, ..., Ui, ..., bi, ...) -> y
//
// The gates' matrices are views of the layer's. A backward layer gets a REVERSE_V2 on each side.
#include <algorithm>

#include "ir/constants.h"
#include "ops/recurrent/lstm.h"
#include "recurrent/lower/steps.h"
#include "rewrite/views.h"

namespace circleopt {
namespace {

using enum BuiltinOperator;

constexpr size_t kLstmOperandCount = 24;

OpCode code_of(const RecurrentLayer& layer) {
  return layer.cell.kind == CO_CELL_LSTM ? UNIDIRECTIONAL_SEQUENCE_LSTM : UNIDIRECTIONAL_SEQUENCE_RNN;
}

std::optional<Activation> fused_activation(co_activation function) {
  if (function == CO_ACT_TANH) return Activation::TANH;
  if (function == CO_ACT_RELU) return Activation::RELU;
  return std::nullopt;  // with NONE, LiteRT's LSTM leaves the activation's result unwritten
}

bool has_one_scale_per_gate(const Tensor& weights, int64_t units) {
  if (weights.type != TensorType::INT8) return true;
  const std::vector<float>& scales = weights.quantization->scale;
  for (size_t row = 0; row < scales.size(); ++row)
    if (scales[row] != scales[row - row % units]) return false;
  return true;
}

Tensor* gate_weights(Builder& builder, Tensor* weights, int64_t gate, int64_t units) {
  Tensor* part = weight_rows(builder, weights, gate * units, units);
  if (part->type != TensorType::INT8 || part->quantization->scale.size() == 1) return part;
  Tensor* per_tensor = constant_like(builder, *part, part->shape, part->data);
  per_tensor->quantization =
      std::make_shared<Quantization>(Quantization{.scale = {part->quantization->scale[0]}, .zero_point = {0}});
  return per_tensor;
}

// The operator has one bias, and needs it.
Tensor* gate_bias(Builder& builder, const RecurrentLayer& layer, int64_t gate) {
  std::vector<float> sum(layer.units());
  for (const Tensor* bias : {layer.input_bias, layer.recurrent_bias}) {
    if (!bias) continue;
    const std::span<const float> values = constant_floats(bias)->subspan(gate * layer.units());
    std::transform(sum.begin(), sum.end(), values.begin(), sum.begin(), std::plus());
  }
  return builder.floats(std::move(sum), {layer.units()});
}

Tensor* variable(Builder& builder, const RecurrentLayer& layer, Tensor* given) {
  return given ? given : builder.tensor({.shape = {layer.batch(), layer.units()}, .is_variable = true});
}

Tensor* add_operator(Builder& builder, const RecurrentLayer& layer, Tensor* x) {
  const int64_t units = layer.units();
  OpInfo info = Builder::info(code_of(layer),
                              {{"fused_activation_function", *fused_activation(layer.cell.candidate_activation)},
                               {"time_major", layer.cell.time_major},
                               {"asymmetric_quantize_inputs",
                                layer.asymmetric_quantize_inputs && layer.input_weights->type == TensorType::INT8}});
  Tensor* state = variable(builder, layer, layer.initial_state);
  if (layer.cell.kind == CO_CELL_SIMPLE) {
    return builder.op_n(info,
                        {x, gate_weights(builder, layer.input_weights, 0, units),
                         gate_weights(builder, layer.recurrent_weights, 0, units), gate_bias(builder, layer, 0), state},
                        1)[0];
  }
  info.set_option({"cell_clip", layer.cell.cell_clip});
  std::vector<Tensor*> operands(kLstmOperandCount);
  operands[0] = x;
  for (int64_t gate = 0; gate < layer.gates(); ++gate) {
    operands[lstm::kInputWeights + gate] = gate_weights(builder, layer.input_weights, gate, units);
    operands[lstm::kRecurrentWeights + gate] = gate_weights(builder, layer.recurrent_weights, gate, units);
    operands[lstm::kBiases + gate] = gate_bias(builder, layer, gate);
  }
  operands[lstm::kOutputState] = state;
  operands[lstm::kCellState] = variable(builder, layer, layer.initial_cell);
  return builder.op_n(info, operands, 1)[0];
}

std::string why_not_as_it_was(const RecurrentLayer& layer, const Context& context) {
  if (!layer.keeps_state()) return "the operator would keep the state from call to call";
  if (!context.target().has_kernel(code_of(layer))) return text(code_of(layer), " has no kernel");
  if (is_needed(layer.final_cell)) return "the operator gives no final cell state";
  return why_not_tflite_operator(layer);
}

}  // namespace

std::string why_not_tflite_operator(const RecurrentLayer& layer) {
  const co_recurrent_cell& cell = layer.cell;
  if (cell.kind == CO_CELL_GRU) return "TFLite has no operator for a GRU";
  if (layer.is_integer()) return "it computes in integers";
  if (layer.mask) return "it has a mask, and the fused LSTM takes none";
  if (!fused_activation(cell.candidate_activation))
    return text("its activation is ", name_of(cell.candidate_activation), ", which the fused LSTM lacks");
  if (cell.kind == CO_CELL_LSTM && cell.gate_activation != CO_ACT_SIGMOID)
    return text("its gates use ", name_of(cell.gate_activation), ", and the fused LSTM's use sigmoid");
  if (cell.kind == CO_CELL_LSTM && cell.output_activation != cell.candidate_activation)
    return "its candidate and its output have different activations, and the fused LSTM has one for both";
  if (layer.batch() < 0)
    return "its batch is not known, and the fused LSTM needs a static one: see --dynamic_batch_to_single_batch";
  for (const Tensor* state : {layer.initial_state, layer.initial_cell})
    if (state && !state->is_variable) return "its initial state is not zero, and the fused LSTM cannot be given one";
  if ((layer.input_weights->type == TensorType::INT8) != (layer.recurrent_weights->type == TensorType::INT8))
    return "only one of its matrices is INT8, and the fused LSTM takes both in one type";
  if (!has_one_scale_per_gate(*layer.input_weights, layer.units()) ||
      !has_one_scale_per_gate(*layer.recurrent_weights, layer.units()))
    return "its INT8 weights have a scale for each row, and the fused LSTM takes one for each gate";
  return "";
}

LayerResults as_tflite_operator(Builder& builder, const RecurrentLayer& layer) {
  const auto in_running_order = [&](Tensor* x) {
    if (!layer.cell.backward) return x;
    return builder.op(REVERSE_V2, {x, builder.ints({static_cast<int64_t>(layer.time_axis())})});
  };
  Tensor* outputs = add_operator(builder, layer, in_running_order(layer.input));
  Tensor* last = last_step(builder, outputs, layer.time_axis());
  return {.sequence = in_running_order(outputs),
          .final_state = builder.reshape(last, {layer.batch(), layer.units()}),
          .description = text(code_of(layer))};
}

const LayerForm kTfliteLayerForm = {
    .is_fused = true,
    .why_not = why_not_as_it_was,
    .emit = [](Builder& builder, const RecurrentLayer& layer,
               const Context&) { return as_tflite_operator(builder, layer); },
};

}  // namespace circleopt
