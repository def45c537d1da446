// Packs a recurrent layer for portable/recurrent_f32.h.
#include "ops/packing/gates.h"
#include "portable/recurrent_hybrid.h"

namespace circleopt {
namespace {

std::string identifier_of(co_activation activation) {
  constexpr std::string_view kNames[] = {
      "LINEAR", "RELU", "TANH", "SIGMOID", "HARD_SIGMOID_KERAS2", "HARD_SIGMOID_KERAS3"};
  return text("CO_ACT_", kNames[activation]);
}

// Returns the bytes of scratch memory that the projection needs.
int64_t set_projection(const FieldSetter& set, co_projection& projection, const Tensor& weights,
                       const std::vector<int64_t>& gates, const RecurrentLayer& layer) {
  const int64_t units = layer.units();
  const int64_t rows = std::ssize(gates) * co_padded(units), depth = weights.shape[1];
  CO_SET(set, projection.rows, rows);
  CO_SET(set, projection.depth, depth);
  if (weights.type != TensorType::INT8) {
    CO_SET(set, projection.apply, &co_project_f32, "co_project_f32");
    const Matrix<float> matrix{rows, depth, padded_groups(constant_reals(weights, "weights"), gates, units, depth)};
    CO_SET(set, projection.weights, pack_panels(matrix));
    return 0;
  }
  const SymmetricWeights symmetric(weights, 0);
  const Matrix<int8_t> matrix{rows, depth, padded_groups(symmetric.elements, gates, units, depth)};
  check(largest_row_norm(matrix) * 255 <= INT32_MAX, "a sum of its ", depth, " products could overflow 32 bits");
  CO_SET(set, projection.apply, &co_project_hybrid, "co_project_hybrid");
  CO_SET(set, projection.quantized, pack_int8(matrix, 2));
  CO_SET(set, projection.scales, padded_groups(symmetric.scales, gates, units));
  CO_SET(set, projection.is_asymmetric, layer.asymmetric_quantize_inputs);
  return 4 * (rows + co_padded(depth));
}

}  // namespace

PackedGates::PackedGates(const RecurrentLayer& layer) : padded_units(co_padded(layer.cell.units)) {
  if (layer.cell.kind == CO_CELL_GRU) {
    input = {0, 1, 2};
    recurrent = {0, 1};
    candidate = {2};
    step_name = "co_gru_step_";
  } else if (layer.cell.kind == CO_CELL_LSTM) {
    input = recurrent = {0, 1, 3, 2};
    step_name = "co_lstm_step_";
  } else {
    input = recurrent = {0};
    step_name = "co_simple_step_";
  }
  const int64_t units = layer.units(), rows = layer.gates() * units;
  const bool keeps_apart = layer.cell.kind == CO_CELL_GRU && layer.cell.reset_after;
  std::vector<float> sums = real_bias(layer.input_bias, rows);
  const std::vector<float> second = real_bias(layer.recurrent_bias, rows);
  for (int64_t row = 0; row < (keeps_apart ? 2 * units : rows); ++row) sums[row] += second[row];
  bias = padded_groups(sums, input, units);
  if (keeps_apart) candidate_bias = padded_groups(second, candidate, units);
}

PackedLayer pack_recurrent(const RecurrentLayer& layer) {
  if (layer.is_integer()) return pack_integer_recurrent(layer);
  const PackedGates gates(layer);
  const co_recurrent_cell& cell = layer.cell;
  const bool is_hybrid =
      layer.input_weights->type == TensorType::INT8 || layer.recurrent_weights->type == TensorType::INT8;
  PackedLayer packed;
  packed.headers = {is_hybrid ? "portable/recurrent_hybrid.h" : "portable/recurrent_f32.h"};
  packed.type = "co_recurrent_f32_layer";
  packed.function = gates.step_name + "f32";

  const FieldSetter set(packed);
  auto& step = packed.descriptor.emplace<co_recurrent_f32_layer>();
  CO_SET(set, step.units, cell.units);
  CO_SET(set, step.gate_activation, cell.gate_activation, identifier_of(cell.gate_activation));
  CO_SET(set, step.candidate_activation, cell.candidate_activation, identifier_of(cell.candidate_activation));
  CO_SET(set, step.output_activation, cell.output_activation, identifier_of(cell.output_activation));
  CO_SET(set, step.reset_after, !gates.candidate_bias.empty());
  CO_SET(set, step.cell_clip, cell.cell_clip);
  const int64_t for_input = set_projection(set.inside("input"), step.input, *layer.input_weights, gates.input, layer);
  const int64_t for_state =
      set_projection(set.inside("recurrent"), step.recurrent, *layer.recurrent_weights, gates.recurrent, layer);
  if (!gates.candidate.empty())
    set_projection(set.inside("candidate"), step.candidate, *layer.recurrent_weights, gates.candidate, layer);
  CO_SET(set, step.bias, gates.bias);
  if (!gates.candidate_bias.empty()) CO_SET(set, step.candidate_bias, gates.candidate_bias);
  packed.scratch_bytes = gates.sum_bytes() + std::max(for_input, for_state);
  return packed;
}

}  // namespace circleopt
