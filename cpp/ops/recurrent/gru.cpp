// Circle's GRU. The input is time-major whatever the option `time_major` says, as in ONE's kernels.
#include <algorithm>

#include "ops/core/reservation.h"
#include "simd/kernels.h"
#include "support/limits.h"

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

struct PackedGru {
  explicit PackedGru(const Call& call)
      : kernel(call.runtime->engine(), call.in(kInput).shape[2], call.out().shape[2], floats(call, kInputWeights),
               floats(call, kInputBias), floats(call, kRecurrentWeights), floats(call, kRecurrentBias)),
        return_sequences(call.op.int_option("return_sequences") != 0) {}

  static const float* floats(const Call& call, size_t index) {
    return call.has(index) ? call.in(index).as<float>() : nullptr;
  }

  simd::Gru kernel;
  bool return_sequences;
};

constexpr int64_t kProductsBetweenPolls = int64_t{1} << 32;

// So that Ctrl-C is noticed: some steps at a time, or some rows of one step.
void run_in_pieces(Call& call, PackedGru& packed, int64_t rows_per_piece) {
  const Value& input = call.in(kInput);
  const int64_t steps = input.shape[0], batch = input.shape[1], features = input.shape[2], units = call.out().shape[2];
  const int64_t max_steps = std::max<int64_t>(rows_per_piece / batch, 1), max_rows = std::min(rows_per_piece, batch);
  float* state = call.scratch<float>(batch * units);
  std::copy_n(call.in(kState).as<float>(), batch * units, state);
  for (int64_t step = 0; step < steps; step += max_steps) {
    const int64_t count = std::min(max_steps, steps - step);
    float* y = call.out().as<float>() + (packed.return_sequences ? step * batch * units : 0);
    for (int64_t row = 0; row < batch; row += max_rows) {
      poll_interrupt();
      packed.kernel.run(input.as<float>() + (step * batch + row) * features, count, std::min(max_rows, batch - row),
                        state + row * units, packed.return_sequences, y + row * units);
    }
    std::copy_n(y + (packed.return_sequences ? (count - 1) * batch * units : 0), batch * units, state);
  }
}

void gru(Call& call) {
  for (size_t index : {kInputWeights, kInputBias, kRecurrentWeights, kRecurrentBias}) {
    if (call.has(index) && !call.in(index).is_constant) call.cache = nullptr;
  }
  const Value& input = call.in(kInput);
  const int64_t units = call.out().shape[2], depth = input.shape[2] + units;
  PackedGru& packed = call.cached<PackedGru>(
      [&] { return make_counted<PackedGru>(*call.runtime, 3 * packed_bytes(units, depth), call); });
  const int64_t rows_per_piece = std::max<int64_t>(kProductsBetweenPolls / (3 * (units + 16) * (depth + 16)), 64);
  if (input.shape[0] * input.shape[1] > rows_per_piece) return run_in_pieces(call, packed, rows_per_piece);
  packed.kernel.run(input.as<float>(), input.shape[0], input.shape[1], call.in(kState).as<float>(),
                    packed.return_sequences, call.out().as<float>());
}

const RegisterOps kOps = {{OpCode::GRU, {gru_shape, gru}}};

}  // namespace
}  // namespace circleopt
