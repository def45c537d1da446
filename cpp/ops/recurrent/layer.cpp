// The view, the attributes and the shape rule of the internal recurrent operator.
#include "ops/recurrent/layer.h"

#include <algorithm>
#include <cmath>

#include "ops/core/real.h"
#include "ops/recurrent/layer_kernel.h"
#include "schema/flex_map.h"

namespace circleopt {
namespace {

using namespace recurrent_operand;

template <class Enum>
Enum enum_attribute(const FlexMap& map, std::string_view key, Enum last) {
  const int64_t value = map.integer(key, -1);
  check(value >= 0 && value <= last, "its attribute `", key, "` is missing, or has a value that is not known");
  return static_cast<Enum>(value);
}

void check_type(const Value& value, std::initializer_list<TensorType> allowed, std::string_view role) {
  check(std::find(allowed.begin(), allowed.end(), value.type) != allowed.end(), "its ", role, " cannot be ",
        value.type);
  if (value.type == TensorType::FLOAT32 || value.type == TensorType::FLOAT16 || value.type == TensorType::BOOL) return;
  check(value.quantization() != nullptr, "its ", role, " is ", value.type, " with no scale");
}

void check_weights(const Value& weights, const Shape& shape, bool is_integer, std::string_view role) {
  check(weights.shape == shape, "its ", role, " must be ", shape, ", not ", weights.shape);
  if (is_integer) check_type(weights, {TensorType::INT8}, role);
  check_type(weights, {TensorType::FLOAT32, TensorType::FLOAT16, TensorType::INT8}, role);
  if (weights.type != TensorType::INT8) return;
  const Quantization& quantization = *weights.quantization();
  const bool by_row = std::ssize(quantization.scale) == shape[0] && quantization.quantized_dimension == 0;
  check(by_row || quantization.scale.size() == 1, "its ", role, " must have one scale, or one for each row");
  const auto is_zero = [](int64_t zero_point) { return zero_point == 0; };
  check(std::all_of(quantization.zero_point.begin(), quantization.zero_point.end(), is_zero), "its ", role,
        " must be symmetric");
}

void check_state(const Value& state, const Shape& shape, TensorType type, std::string_view role) {
  check_type(state, {type}, role);
  const bool is_kept = state.tensor && state.tensor->is_variable;
  check(shapes_fit(state.shape, shape) || (!is_kept && shapes_fit(state.shape, {1, shape[1]})), "its ", role,
        " must be ", shape, ", not ", state.shape);
}

void layer_shape(Call& call) {
  check(call.inputs.size() == kInputCount, "it takes ", size_t{kInputCount}, " operands, not ", call.inputs.size());
  const co_recurrent_cell cell = decode_recurrent_attributes(call.op.custom_options).cell;
  const bool is_lstm = cell.kind == CO_CELL_LSTM;
  check(call.outputs.size() == (is_lstm ? 3u : 2u), "it has ", call.outputs.size(), " outputs");

  const Value& input = call.in(kInput);
  check_rank(input, 3, "input");
  check_type(input, {TensorType::FLOAT32, TensorType::INT8, TensorType::INT16}, "input");
  const bool is_integer = input.type != TensorType::FLOAT32;

  check_rank(call.in(kInputWeights), 2, "input weights");
  check_rank(call.in(kRecurrentWeights), 2, "recurrent weights");
  const int64_t features = call.in(kInputWeights).shape[1];
  const int64_t units = call.in(kRecurrentWeights).shape[1];
  check(features > 0 && units > 0, "its weights are empty, or of an unknown shape");
  check(dims_fit(input.shape[2], features), "its input ", input.shape, " does not have ", features, " features");
  const int64_t rows = co_cell_gates(cell.kind) * units;
  check_weights(call.in(kInputWeights), {rows, features}, is_integer, "input weights");
  check_weights(call.in(kRecurrentWeights), {rows, units}, is_integer, "recurrent weights");
  for (size_t bias : {kInputBias, kRecurrentBias}) {
    if (!call.has(bias)) continue;
    check_shape(call.in(bias), {rows}, "bias");
    check_type(call.in(bias), {TensorType::FLOAT32, is_integer ? TensorType::INT32 : TensorType::FLOAT32}, "bias");
  }

  const Shape state_shape = {input.shape[cell.time_major ? 1 : 0], units};
  const TensorType state_type = is_integer ? TensorType::INT16 : TensorType::FLOAT32;
  check(is_lstm || !call.has(kInitialCell), "only an LSTM has a cell state");
  if (call.has(kInitialState)) check_state(call.in(kInitialState), state_shape, state_type, "initial state");
  if (call.has(kInitialCell)) check_state(call.in(kInitialCell), state_shape, state_type, "initial cell state");

  check(call.has(kMask) == (cell.mask != CO_MASK_NONE), "its mask and its attribute `mask` disagree");
  if (call.has(kMask)) {
    check_type(call.in(kMask), {TensorType::BOOL}, "mask");
    check_shape(call.in(kMask), {input.shape[0], input.shape[1]}, "mask");
  }

  if (is_integer) check_type(call.out(kSequence), {TensorType::INT8, TensorType::INT16}, "sequence");
  call.set(kSequence, {input.shape[0], input.shape[1], units}, is_integer ? call.out(kSequence).type : input.type);
  for (size_t state = kFinalState; state < call.outputs.size(); ++state) {
    if (is_integer) check_type(call.out(state), {state_type}, "final state");
    call.set(state, state_shape, state_type);
  }
}

const RegisterOps kOps = {{kRecurrentLayerCode, {layer_shape, run_recurrent_layer}}};

}  // namespace

RecurrentLayer RecurrentLayer::of(const Op& op) {
  RecurrentLayer layer = decode_recurrent_attributes(op.custom_options);
  layer.input = op.input(kInput);
  layer.input_weights = op.input(kInputWeights);
  layer.recurrent_weights = op.input(kRecurrentWeights);
  layer.input_bias = op.input(kInputBias);
  layer.recurrent_bias = op.input(kRecurrentBias);
  layer.initial_state = op.input(kInitialState);
  layer.initial_cell = op.input(kInitialCell);
  layer.mask = op.input(kMask);
  layer.sequence = op.output(kSequence);
  layer.final_state = op.output(kFinalState);
  layer.final_cell = op.output(kFinalCell);
  layer.cell.inputs = static_cast<int32_t>(layer.input_weights->shape[1]);
  layer.cell.units = static_cast<int32_t>(layer.recurrent_weights->shape[1]);
  return layer;
}

std::vector<Tensor*> RecurrentLayer::inputs() const {
  return {input, input_weights, recurrent_weights, input_bias, recurrent_bias, initial_state, initial_cell, mask};
}

std::vector<Tensor*> RecurrentLayer::outputs() const {
  if (cell.kind == CO_CELL_LSTM) return {sequence, final_state, final_cell};
  return {sequence, final_state};
}

OpInfo RecurrentLayer::info() const {
  const FlexMap attributes = {{
      {"kind", int64_t{cell.kind}},
      {"gate_activation", int64_t{cell.gate_activation}},
      {"candidate_activation", int64_t{cell.candidate_activation}},
      {"output_activation", int64_t{cell.output_activation}},
      {"reset_after", cell.reset_after},
      {"cell_clip", cell.cell_clip},
      {"backward", cell.backward},
      {"time_major", cell.time_major},
      {"mask", int64_t{cell.mask}},
      {"asymmetric_quantize_inputs", asymmetric_quantize_inputs},
  }};
  OpInfo info;
  info.code = OpCode::CUSTOM;
  info.custom_code = kRecurrentLayerCode;
  info.custom_options = attributes.encode();
  return info;
}

RecurrentLayer decode_recurrent_attributes(const Bytes& attributes) {
  const std::optional<FlexMap> map = FlexMap::decode(attributes);
  check(map.has_value(), "its attributes are not a FlexBuffer map");
  RecurrentLayer layer;
  co_recurrent_cell& cell = layer.cell;
  cell.kind = enum_attribute(*map, "kind", CO_CELL_LSTM);
  cell.gate_activation = enum_attribute(*map, "gate_activation", CO_ACT_HARD_SIGMOID_KERAS3);
  cell.candidate_activation = enum_attribute(*map, "candidate_activation", CO_ACT_HARD_SIGMOID_KERAS3);
  cell.output_activation = enum_attribute(*map, "output_activation", CO_ACT_HARD_SIGMOID_KERAS3);
  cell.reset_after = map->integer("reset_after") != 0;
  if (const float* clip = std::get_if<float>(map->find("cell_clip"))) cell.cell_clip = *clip;
  check(cell.cell_clip >= 0, "its attribute `cell_clip` is negative, or not a number");
  cell.backward = map->integer("backward") != 0;
  cell.time_major = map->integer("time_major") != 0;
  cell.mask = enum_attribute(*map, "mask", CO_MASK_ZERO);
  layer.asymmetric_quantize_inputs = map->integer("asymmetric_quantize_inputs") != 0;
  return layer;
}

co_recurrent_cell standard_cell(co_cell_kind kind) {
  co_recurrent_cell cell = {};
  cell.kind = kind;
  cell.gate_activation = CO_ACT_SIGMOID;
  cell.candidate_activation = CO_ACT_TANH;
  cell.output_activation = CO_ACT_TANH;
  cell.reset_after = kind == CO_CELL_GRU;
  cell.time_major = true;
  return cell;
}

bool same_step(const co_recurrent_cell& a, const co_recurrent_cell& b) {
  if (a.kind != b.kind || a.candidate_activation != b.candidate_activation) return false;
  if (a.kind == CO_CELL_SIMPLE) return true;
  if (a.gate_activation != b.gate_activation) return false;
  if (a.kind == CO_CELL_GRU) return a.reset_after == b.reset_after;
  return a.output_activation == b.output_activation && a.cell_clip == b.cell_clip;
}

std::string_view name_of(co_cell_kind kind) {
  constexpr std::string_view kNames[] = {"RNN", "GRU", "LSTM"};
  return kNames[kind];
}

std::string_view name_of(co_activation activation) {
  constexpr std::string_view kNames[] = {
      "linear", "relu", "tanh", "sigmoid", "hard_sigmoid (Keras 2)", "hard_sigmoid (Keras 3)"};
  return kNames[activation];
}

}  // namespace circleopt
