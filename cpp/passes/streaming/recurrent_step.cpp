#include "passes/streaming/recurrent_step.h"

#include "ir/constants.h"
#include "recurrent/layer_builder.h"
#include "support/decline.h"

namespace circleopt::streaming {
namespace {

// A variable tensor, as in TFLite's own LSTM, is zeros at the start of the first clip.
bool starts_as_zeros(const Tensor* initial) {
  return !initial || initial->is_variable || uniform_float(initial) == 0.0f;
}

// A state starts as zeros, so a layer that starts from anything else takes that in the first call.
Tensor* resumed(Builder& builder, Buffers& buffers, Tensor* state, Tensor* initial) {
  if (starts_as_zeros(initial)) return state;
  return builder.op_like(*state, OpCode::SELECT_V2, {buffers.is_warm(builder, {1, 1}, 0, 1), state, initial});
}

// The layer one step at a time, with each step's state as its output.
RecurrentLayer add_steps(Builder& builder, RecurrentLayer layer) {
  const size_t axis = layer.time_axis();
  const int64_t count = layer.steps();
  Tensor* const input = layer.input;
  Tensor* const mask = layer.mask;
  std::vector<Tensor*> outputs;
  for (int64_t step = 0; step < count; ++step) {
    layer.input = builder.slice(input, axis, step, 1);
    if (mask) layer.mask = builder.slice(mask, axis, step, 1);
    layer = add_recurrent_layer(builder, layer);
    outputs.push_back(builder.reshape(layer.final_state, layer.sequence->shape));
    layer.initial_state = layer.final_state;
    layer.initial_cell = layer.final_cell;
  }
  layer.sequence = builder.concat(outputs, static_cast<int64_t>(axis));
  return layer;
}

}  // namespace

RecurrentLayer add_recurrent_step(Builder& builder, Buffers& buffers, const RecurrentLayer& layer, const Stream& input,
                                  Tensor* mask) {
  RecurrentLayer step = layer;
  step.input = input.tensor;
  step.mask = mask;
  // A masked step leaves the states as they are, which is what warm-up needs.
  if (input.delay > 0) {
    const Shape shape(step.input->shape.begin(), step.input->shape.begin() + 2);
    Tensor* warm = buffers.is_warm(builder, shape, layer.time_axis(), input.delay);
    step.mask = mask ? builder.op(OpCode::LOGICAL_AND, {mask, warm}) : warm;
    if (!mask) step.cell.mask = CO_MASK_ZERO;
  }

  const size_t state = buffers.add_state(*layer.final_state, layer.final_state->shape);
  step.initial_state = resumed(builder, buffers, buffers.states()[state].input, layer.initial_state);
  size_t cell = 0;
  if (layer.final_cell) {
    cell = buffers.add_state(*layer.final_cell, layer.final_cell->shape);
    step.initial_cell = resumed(builder, buffers, buffers.states()[cell].input, layer.initial_cell);
  }

  // The output that a masked step repeats may be of an earlier call. It is still there, as the state.
  const bool repeats = layer.cell.mask == CO_MASK_REPEAT && layer.sequence->is_used();
  require(!repeats || starts_as_zeros(layer.initial_state), "the ", name_of(layer.cell.kind), " layer ",
          quote(layer.sequence->name), " has both a given state and a mask that repeats its outputs");
  step = repeats ? add_steps(builder, step) : add_recurrent_layer(builder, step);
  buffers.set_state_output(state, step.final_state);
  if (layer.final_cell) buffers.set_state_output(cell, step.final_cell);
  return step;
}

}  // namespace circleopt::streaming
