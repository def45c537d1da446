// Circle's GRU. The input is time-major whatever the option `time_major` says, as in ONE's kernels.
#include "ops/recurrent/layer.h"
#include "ops/recurrent/layer_kernel.h"

namespace circleopt {
namespace {

enum Operand : size_t { kInput, kInputWeights, kInputBias, kRecurrentWeights, kRecurrentBias, kState, kOperandCount };

int64_t times(int64_t a, int64_t b) { return element_count({a, b}); }

void gru_shape(Call& call) {
  check(call.inputs.size() == kOperandCount, "it takes 6 operands, not ", call.inputs.size());
  const Shape& input = call.in(kInput).shape;
  const Shape& weights = call.in(kInputWeights).shape;
  const Shape& recurrent = call.in(kRecurrentWeights).shape;
  check(input.size() == 3 && input[2] != 0, "its input must be [steps, batch, features], not ", input);
  const int64_t steps = input[0], batch = input[1], units = recurrent.size() == 2 ? recurrent[1] : kUnknown;
  const int64_t gates = times(3, units);
  check(shapes_fit(weights, {gates, input[2]}) && shapes_fit(recurrent, {gates, units}), "for the input ", input,
        ", operand 1 must be the input weights [3 * units, features] and operand 3 the recurrent weights "
        "[3 * units, units], but they are ",
        weights, " and ", recurrent);
  for (size_t bias : {kInputBias, kRecurrentBias}) {
    if (!call.has(bias)) continue;
    const Value& value = call.in(bias);
    check(dims_fit(value.count(), gates), "operand ", bias, " must be a bias of ", Shape{gates}, ", not ", value.shape);
  }
  const Value& state = call.in(kState);
  check(dims_fit(state.count(), times(batch, units)), "its state must have the size of ", Shape{batch, units},
        " for the input ", input, ", but is ", state.shape);
  for (size_t index = 0; index < kOperandCount; ++index) {
    if (!call.has(index)) continue;
    check(call.in(index).type == TensorType::FLOAT32, "operand ", index, " must be FLOAT32, not ", call.in(index).type);
  }
  check(call.op.activation() == Activation::NONE, "a fused activation has no defined meaning on a GRU");
  call.set(0, {call.op.int_option("return_sequences") ? steps : 1, batch, units});
}

void gru(Call& call) {
  if (call.out().count() == 0) return;
  constexpr LayerOperands kOperands = {kInputWeights, kInputBias, kRecurrentWeights, kRecurrentBias};
  PackedRecurrentLayer::forget_if_changing(call, kOperands);
  const auto& layer = call.cached<PackedRecurrentLayer>(
      [&] { return std::make_shared<PackedRecurrentLayer>(call, kOperands, standard_cell(CO_CELL_GRU), false); });
  const Value& input = call.in(kInput);
  // Without return_sequences the output is one step, and a sequence of one step is its own final state.
  const bool is_sequence = call.out().shape[0] > 1;
  float* y = call.out().as<float>();
  layer.run(call, {.steps = input.shape[0],
                   .batch = input.shape[1],
                   .input = input.as<float>(),
                   .sequence = is_sequence ? y : nullptr,
                   .hidden = {call.in(kState).as<float>(), false, is_sequence ? nullptr : y}});
}

const RegisterOps kOps = {{OpCode::GRU, {gru_shape, gru}}};

}  // namespace
}  // namespace circleopt
