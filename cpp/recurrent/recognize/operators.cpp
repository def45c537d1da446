// Reads TFLite's recurrent operators, as operators.h shows. A bidirectional one is two layers:
//
//   x -> BIDIRECTIONAL_SEQUENCE_RNN -> y    =>    x -> forward layer, backward layer -> CONCATENATION -> y
#include "recurrent/recognize/operators.h"

#include <algorithm>

#include "ir/constants.h"
#include "ops/recurrent/lstm.h"

namespace circleopt {
namespace {

using enum BuiltinOperator;

constexpr size_t kRnnInputWeights = 1, kRnnRecurrentWeights = 2, kRnnBias = 3, kRnnState = 4;

bool is_bidirectional(const Op& op) {
  return op.code == BIDIRECTIONAL_SEQUENCE_LSTM || op.code == BIDIRECTIONAL_SEQUENCE_RNN;
}

bool is_single_step(const Op& op) { return op.code == LSTM || op.code == RNN; }

// The operands of one direction, where the unidirectional operator has them. In a bidirectional one, the input is
// followed by each direction's weights, then by each direction's states, and then by the auxiliary input.
std::vector<Tensor*> operands_of_direction(const Op& op, size_t direction) {
  std::vector<Tensor*> operands = op.inputs();
  if (is_bidirectional(op)) {
    const bool is_lstm = kind_of_tflite_layer(op) == CO_CELL_LSTM;
    const size_t weights = is_lstm ? lstm::kProjectionBias : kRnnState;  // an RNN's state stands with its weights
    const size_t states = is_lstm ? 2 : 0;
    for (size_t i = 1 + 2 * (weights + states); i < op.inputs().size(); ++i)
      require(!op.input(i), "it has an auxiliary input");
    operands.resize(1);
    for (size_t i = 0; i < weights; ++i) operands.push_back(op.input(1 + direction * weights + i));
    for (size_t i = 0; i < states; ++i) operands.push_back(op.input(1 + 2 * weights + direction * states + i));
  }
  operands.resize(lstm::kNormWeights + lstm::kGateCount);
  return operands;
}

Matrix weights_of(const Op& op, const Tensor* operand) {
  require(operand->rank() == 2, "its recurrent weights are diagonal");
  std::optional<Matrix> weights = Constants().weights(operand);
  require(weights.has_value(), "its weights are not constants of FLOAT32, FLOAT16 or symmetric INT8");
  weights->asymmetric_inputs = weights->is_hybrid && op.int_option("asymmetric_quantize_inputs");
  return std::move(*weights);
}

Gate gate_of(const Op& op, const Tensor* input_weights, const Tensor* state_weights, const Tensor* bias) {
  Gate gate = {weights_of(op, input_weights), weights_of(op, state_weights)};
  gate.input_bias.resize(gate.input_weights.rows);
  gate.state_bias.resize(gate.input_weights.rows);
  if (!bias) return gate;
  const std::optional<Matrix> values = Constants().matrix(bias);
  require(values && values->columns == gate.input_weights.rows, "its bias is not a constant vector of floats");
  for (int64_t i = 0; i < values->columns; ++i) gate.input_bias[i] = values->at(0, i);
  return gate;
}

co_activation activation_of(const Op& op) {
  if (op.activation() == Activation::TANH) return CO_ACT_TANH;
  if (op.activation() == Activation::RELU) return CO_ACT_RELU;
  // With NONE, LiteRT's LSTM leaves the activation's result unwritten.
  require(op.activation() == Activation::NONE && kind_of_tflite_layer(op) == CO_CELL_SIMPLE, "its activation is ",
          op.activation());
  return CO_ACT_LINEAR;
}

Region state_of(Tensor* state, int64_t batch, int64_t units) {
  require(state && state->is_variable && state->has_one_use(), "its state is not a variable of its own");
  require(state->type == TensorType::FLOAT32 && state->shape == Shape{batch, units},
          "its state is not FLOAT32 [batch, units]");
  return Region::whole(state);
}

void read_lstm_gates(const Op& op, const std::vector<Tensor*>& operands, Cell& cell) {
  require(operands[lstm::kInputWeights + lstm::kInputGate], "its input gate is coupled to its forget gate");
  require(!operands[lstm::kProjection], "it projects its output");
  for (size_t gate = 0; gate < lstm::kGateCount; ++gate) {
    require(gate == lstm::kCellGate || !operands[lstm::peephole_of(gate)], "it has peepholes");
    require(!operands[lstm::kNormWeights + gate], "it normalizes its gates");
    cell.gates.push_back(gate_of(op, operands[lstm::kInputWeights + gate], operands[lstm::kRecurrentWeights + gate],
                                 operands[lstm::kBiases + gate]));
  }
  cell.descriptor.cell_clip = std::max(0.0f, op.float_option("cell_clip"));
}

Cell cell_of(const Op& op, size_t direction) {
  const std::vector<Tensor*> operands = operands_of_direction(op, direction);
  Cell cell = {standard_cell(kind_of_tflite_layer(op))};
  co_recurrent_cell& descriptor = cell.descriptor;
  const bool is_lstm = descriptor.kind == CO_CELL_LSTM;
  descriptor.candidate_activation = activation_of(op);
  descriptor.backward = direction == 1;
  descriptor.time_major = is_single_step(op) || op.int_option("time_major");
  if (is_lstm) {
    descriptor.output_activation = descriptor.candidate_activation;
    read_lstm_gates(op, operands, cell);
  } else {
    cell.gates = {gate_of(op, operands[kRnnInputWeights], operands[kRnnRecurrentWeights], operands[kRnnBias])};
  }
  descriptor.inputs = static_cast<int32_t>(cell.gates[0]->input_weights.columns);
  descriptor.units = static_cast<int32_t>(cell.gates[0]->input_weights.rows);
  const int64_t batch = op.input(0)->shape[!is_single_step(op) && descriptor.time_major ? 1 : 0];
  cell.skeleton.hidden = state_of(operands[is_lstm ? lstm::kOutputState : kRnnState], batch, descriptor.units);
  if (is_lstm) cell.skeleton.memory = state_of(operands[lstm::kCellState], batch, descriptor.units);
  return cell;
}

}  // namespace

const std::vector<OpCode>& tflite_layer_codes() {
  static const std::vector<OpCode> codes = {LSTM, UNIDIRECTIONAL_SEQUENCE_LSTM, BIDIRECTIONAL_SEQUENCE_LSTM,
                                            RNN,  UNIDIRECTIONAL_SEQUENCE_RNN,  BIDIRECTIONAL_SEQUENCE_RNN};
  return codes;
}

co_cell_kind kind_of_tflite_layer(const Op& op) {
  const bool is_lstm =
      op.code == LSTM || op.code == UNIDIRECTIONAL_SEQUENCE_LSTM || op.code == BIDIRECTIONAL_SEQUENCE_LSTM;
  return is_lstm ? CO_CELL_LSTM : CO_CELL_SIMPLE;
}

std::vector<Cell> cells_of_tflite_layer(const Op& op) {
  require(op.input(0)->type == TensorType::FLOAT32, "it computes in integers");
  require(op.code != LSTM || op.inputs().size() > lstm::kCellState, "it is the basic LSTM kernel");
  require(op.input(0)->rank() == (is_single_step(op) ? 2u : 3u), "its input has the shape ", op.input(0)->shape);
  require(op.code != BIDIRECTIONAL_SEQUENCE_LSTM || !op.int_option("merge_outputs") || op.int_option("time_major"),
          "it is batch-major and merges its outputs, for which LiteRT computes other values than two LSTMs do");
  std::vector<Cell> cells = {cell_of(op, 0)};
  if (is_bidirectional(op)) cells.push_back(cell_of(op, 1));
  return cells;
}

std::vector<Tensor*> replace_tflite_layer(Builder& builder, const Op& op, const EmitLayer& emit) {
  const std::vector<Cell> cells = cells_of_tflite_layer(op);
  Tensor* input = op.input(0);
  if (is_single_step(op)) input = builder.reshape(input, {1, input->shape[0], input->shape[1]});
  std::vector<Tensor*> values;
  for (const Cell& cell : cells) {
    FoundLayer found = {.cell = cell,
                        .spelling = Spelling::kOperator,
                        .input = input,
                        .initial_state = cell.skeleton.hidden.tensor,
                        .initial_cell = cell.skeleton.memory.tensor};
    if (!is_single_step(op)) found.needs.add_row({});
    const LayerResults results = emit(found);
    values.push_back(is_single_step(op) ? results.final_state : results.sequence);
  }
  if (is_bidirectional(op) && op.int_option("merge_outputs")) values = {builder.concat(values, 2)};
  require(values.size() == op.outputs().size(), "it has ", op.outputs().size(), " results");
  return values;
}

}  // namespace circleopt
