// Writes a cell's gates as the operands of the internal operator.
//
//   gates z, r, n, each with W, U and biases    =>    [Wz; Wr; Wn], [Uz; Ur; Un], [bz; br; bn]
#include "recurrent/recognize/found_layer.h"

#include <algorithm>

#include "recurrent/recognize/sequence.h"

namespace circleopt {
namespace {

// Null if it is all zeros.
template <class OfGate>
Tensor* stacked_bias(Builder& builder, const Cell& cell, const OfGate& of_gate) {
  Floats values;
  for (const std::optional<Gate>& gate : cell.gates) {
    const Floats part = std::invoke(of_gate, *gate);
    values.insert(values.end(), part.begin(), part.end());
  }
  return all_are(values, 0) ? nullptr : builder.floats(values, {std::ssize(values)});
}

}  // namespace

Tensor* mask_matrix(Builder& builder, Tensor* mask) {
  const Shape shape = {mask->shape[0], mask->shape[1]};
  const Op* op = Region::whole(mask).op();
  if (op && (op->code == OpCode::EXPAND_DIMS || op->code == OpCode::RESHAPE) && same_shape(op->input(0)->shape, shape))
    return op->input(0);
  if (shape[0] >= 0 || shape[1] >= 0) return builder.reshape(mask, shape);
  return builder.op(OpCode::SQUEEZE, {mask}, {{"squeeze_dims", Shape{2}}});
}

RecurrentLayer operands_of(Builder& builder, WeightWriter& writer, const FoundLayer& found) {
  const Cell& cell = found.cell;
  RecurrentLayer layer = {.cell = cell.descriptor};
  layer.input = found.input;
  layer.input_weights = writer.stacked(builder, cell.input_weights());
  layer.recurrent_weights = writer.stacked(builder, cell.state_weights());
  for (const std::optional<Gate>& gate : cell.gates)
    layer.asymmetric_quantize_inputs |= gate->input_weights.asymmetric_inputs || gate->state_weights->asymmetric_inputs;
  if (cell.descriptor.kind == CO_CELL_GRU && cell.descriptor.reset_after) {
    layer.input_bias = stacked_bias(builder, cell, &Gate::input_bias);
    layer.recurrent_bias = stacked_bias(builder, cell, &Gate::state_bias);
  } else {
    layer.input_bias = stacked_bias(builder, cell, &Gate::bias);
  }
  layer.initial_state = found.initial_state;
  layer.initial_cell = found.initial_cell;
  if (found.mask) {
    layer.mask = mask_matrix(builder, found.mask);
    layer.cell.mask = found.needs.mask_mode();
  }
  return layer;
}

int64_t added_weight_bytes(const Cell& cell) {
  double added = 0;
  for (const std::vector<Matrix>& blocks : {cell.input_weights(), cell.state_weights()}) {
    const double bytes_per_weight = bit_width(common_type(blocks)) / 8.0;
    for (const Matrix& block : blocks)
      added += (bytes_per_weight - block.bytes_per_weight) * static_cast<double>(block.rows * block.columns);
  }
  return static_cast<int64_t>(added);
}

Tensor* as_initial_state(Builder& builder, Tensor* state, int64_t batch) {
  const int64_t rows = row_count(Region::whole(state));
  // Rows of a fixed number are kept beside an unknown batch, so that the layer fails if the two differ.
  if (is_zero(state) && (rows <= 1 || batch >= 0)) return nullptr;
  // A layer would take a variable for a state that it must keep.
  return regroup(builder, state->is_variable ? builder.identity(state) : state, {rows, state->shape.back()});
}

}  // namespace circleopt
