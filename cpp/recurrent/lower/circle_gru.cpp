// A layer as Circle's GRU, and the operator as a layer. The operator is forward and time-major, so any other layer gets
// its input and its sequence rearranged:
//
//   x -> circleopt.recurrent -> y   =>   x -> TRANSPOSE -> REVERSE_V2 -> GRU -> REVERSE_V2 -> TRANSPOSE -> y
#include "recurrent/lower/circle_gru.h"

#include "recurrent/lower/steps.h"
#include "rewrite/views.h"

namespace circleopt {
namespace {

using enum BuiltinOperator;

// Applied to the input and then to the sequence, in opposite orders.
Tensor* swapped(Builder& builder, const RecurrentLayer& layer, Tensor* x) {
  return layer.cell.time_major ? x : builder.transpose(x, {1, 0, 2});
}

Tensor* reversed(Builder& builder, const RecurrentLayer& layer, Tensor* x) {
  return layer.cell.backward && layer.steps() != 1 ? builder.op(REVERSE_V2, {x, builder.ints({0})}) : x;
}

Op* add_gru(Builder& builder, const RecurrentLayer& layer, bool with_sequence) {
  const auto as_float = [&](Tensor* weights) { return weight_rows(builder, weights, 0, weights->shape[0]); };
  Tensor* x = reversed(builder, layer, swapped(builder, layer, layer.input));
  return builder
      .op(GRU,
          {x, as_float(layer.input_weights), layer.input_bias, as_float(layer.recurrent_weights), layer.recurrent_bias,
           state_for_each_row(builder, layer, layer.initial_state, nullptr)},
          {{"return_sequences", with_sequence && layer.steps() != 1}, {"time_major", true}})
      ->producer();
}

LayerResults results_of(Builder& builder, const RecurrentLayer& layer, Tensor* result, bool with_sequence) {
  LayerResults results = {.description = "a GRU"};
  Tensor* last = with_sequence ? last_step(builder, result, 0) : result;
  results.final_state = builder.reshape(last, {layer.batch(), layer.units()});
  if (with_sequence) results.sequence = swapped(builder, layer, reversed(builder, layer, result));
  return results;
}

std::string why_not_right_in_one(const RecurrentLayer& layer, const Context& context) {
  if (std::string why = why_not_circle_gru(layer); !why.empty()) return why;
  if (layer.steps() == 0 || layer.batch() == 0) return "it has no step to compute";
  return why_not_chained(layer.steps(), layer.batch(), is_needed(layer.sequence), context);
}

LayerResults right_in_one(Builder& builder, const RecurrentLayer& layer, const Context&) {
  const bool with_sequence = is_needed(layer.sequence);
  const Op* gru = add_gru(builder, layer, with_sequence);
  if (gru_fault_in_one(*gru).empty()) return results_of(builder, layer, gru->output(), with_sequence);
  LayerResults results = results_of(builder, layer, chained(builder, *gru), with_sequence);
  results.description = text(layer.batch() * (with_sequence ? layer.steps() : 1), " GRUs of batch 1, last state");
  return results;
}

}  // namespace

const LayerForm kCircleGruForm = {.is_fused = true, .why_not = why_not_right_in_one, .emit = right_in_one};

std::string why_not_circle_gru(const RecurrentLayer& layer) {
  const co_recurrent_cell& cell = layer.cell;
  if (cell.kind != CO_CELL_GRU) return text("it is an ", name_of(cell.kind), ", not a GRU");
  if (!cell.reset_after)
    return "it applies the reset gate before the matmul (reset_after=False), and Circle's GRU after";
  if (cell.gate_activation != CO_ACT_SIGMOID)
    return text("its gates use ", name_of(cell.gate_activation), ", while Circle's GRU has sigmoid gates");
  if (cell.candidate_activation != CO_ACT_TANH)
    return text("its candidate uses ", name_of(cell.candidate_activation), ", while Circle's GRU uses tanh");
  if (layer.mask) return "it has a mask, and Circle's GRU takes none";
  if (layer.input_weights->type == TensorType::INT8 || layer.recurrent_weights->type == TensorType::INT8)
    return "its weights are INT8, and Circle's GRU takes only float weights";
  return layer.keeps_state() ? "it keeps its state in a variable tensor" : "";
}

LayerResults as_circle_gru(Builder& builder, const RecurrentLayer& layer, bool with_sequence) {
  return results_of(builder, layer, add_gru(builder, layer, with_sequence)->output(), with_sequence);
}

RecurrentLayer layer_of_circle_gru(Builder& builder, const Op& gru) {
  for (const Tensor* operand : gru.inputs())
    if (operand && operand->is_stored() && !operand->is_constant())
      decline("its operand ", quote(operand->name), " is sparse or compressed");
  const int64_t units = gru.output()->shape[2];
  require(units >= 0, "its number of units is unknown");
  require(gru.input(1)->shape[1] >= 0, "its number of features is unknown");
  const auto matrix = [&](Tensor* weights) { return float16_source(weights) ? float16_source(weights) : weights; };
  const auto bias = [&](Tensor* given) {
    return given ? folded(builder, reshaped(builder, given, {3 * units})) : nullptr;
  };

  RecurrentLayer layer = {.cell = standard_cell(CO_CELL_GRU)};
  layer.cell.inputs = static_cast<int32_t>(gru.input(1)->shape[1]);
  layer.cell.units = static_cast<int32_t>(units);
  layer.input = gru.input(0);
  layer.input_weights = matrix(gru.input(1));
  layer.input_bias = bias(gru.input(2));
  layer.recurrent_weights = matrix(gru.input(3));
  layer.recurrent_bias = bias(gru.input(4));
  // The operator only reads its state, even if that is a variable.
  Tensor* state = gru.input(5)->is_variable ? builder.identity(gru.input(5)) : gru.input(5);
  layer.initial_state = reshaped(builder, state, {layer.batch(), units});
  (gru.int_option("return_sequences") ? layer.sequence : layer.final_state) = gru.output();
  return layer;
}

std::string gru_fault_in_one(const Op& op) {
  if (op.code != GRU || !op.is_checked) return "";
  const Shape& input = op.input(0)->shape;
  if (op.int_option("return_sequences")) return "GRU returns a sequence";
  if (input[1] != 1) return input[1] < 0 ? "GRU has an unknown batch" : text("GRU has a batch of ", input[1]);
  return input[0] == 0 ? "GRU has no steps" : "";
}

}  // namespace circleopt
