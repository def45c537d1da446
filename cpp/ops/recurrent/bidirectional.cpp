// BIDIRECTIONAL_SEQUENCE_LSTM and BIDIRECTIONAL_SEQUENCE_RNN, as two calls of their unidirectional twins.
#include <array>

#include "ops/recurrent/stateful_cell.h"

namespace circleopt {
namespace {

// After the input come each direction's weights, then each direction's states, then the auxiliary input.
struct Operands {
  explicit Operands(const Call& call) : is_lstm(call.op.code == OpCode::BIDIRECTIONAL_SEQUENCE_LSTM) {}

  const OpDef& twin() const {
    return *find_op_def({.code = is_lstm ? OpCode::UNIDIRECTIONAL_SEQUENCE_LSTM : OpCode::UNIDIRECTIONAL_SEQUENCE_RNN});
  }

  bool is_lstm;
  size_t weights = is_lstm ? 17 : 4, states = is_lstm ? 2 : 0;  // an RNN's state stands with its weights
  size_t auxiliary = 1 + 2 * (weights + states);
};

struct Direction {
  Direction(const Call& whole, size_t side) : call(whole.op) {
    const Operands operands(whole);
    for (size_t i = operands.auxiliary + 1; i < whole.inputs.size(); ++i)
      check(!whole.has(i), "weights for an auxiliary input are not supported");
    input = whole.in(side == 1 && whole.has(operands.auxiliary) ? operands.auxiliary : 0);
    call.inputs = {&input};
    const auto take = [&](size_t first, size_t count) {
      for (size_t i = first; i < first + count; ++i) call.inputs.push_back(whole.has(i) ? &whole.in(i) : nullptr);
    };
    take(1 + side * operands.weights, operands.weights);
    take(1 + 2 * operands.weights + side * operands.states, operands.states);
    call.outputs = {&output};
    call.runtime = whole.runtime;
    check(input.type == TensorType::FLOAT32, "the input must be FLOAT32, not ", input.type);
    apply_shape_rule(operands.twin(), call);
  }

  Value input, output;
  Call call;
};

void bidirectional_shape(Call& call) {
  const Direction forward(call, 0), backward(call, 1);
  Shape shape = forward.output.shape;
  check_shape(backward.input, {shape[0], shape[1], kUnknown}, "auxiliary input");
  if (call.op.int_option("merge_outputs")) {
    const int64_t more = backward.output.shape[2];
    shape[2] = shape[2] < 0 || more < 0 ? kUnknown : shape[2] + more;
  } else {
    call.set(1, backward.output.shape);
  }
  call.set(0, std::move(shape));
}

// Copies each row to the same step, or to the one as far from the other end.
void copy_steps(const Sequence& sequence, bool reverse, const float* from, int64_t width, float* to,
                int64_t to_stride) {
  for (int64_t step = 0; step < sequence.steps; ++step) {
    const int64_t source = sequence.first_row(step),
                  target = sequence.first_row(reverse ? sequence.steps - 1 - step : step);
    for (int64_t sample = 0, row = 0; sample < sequence.batch; ++sample, row += sequence.row_step())
      std::copy_n(from + (source + row) * width, width, to + (target + row) * to_stride);
  }
}

void bidirectional(Call& call) {
  if (call.in(0).count() == 0) return;
  const Sequence sequence(call, false);
  const bool merges = call.op.int_option("merge_outputs");
  using Caches = std::array<std::shared_ptr<void>, 2>;
  Caches& caches = call.cached<Caches>([] { return std::make_shared<Caches>(); });
  for (size_t side : {0, 1}) {
    Direction direction(call, side);
    const int64_t features = direction.input.shape[2], width = direction.output.shape[2];
    float* ordered = call.scratch<float>(direction.input.count());
    copy_steps(sequence, side == 1, direction.input.as<float>(), features, ordered, features);
    direction.input.data = ordered;
    direction.output.data = call.scratch<float>(direction.output.count());
    direction.call.cache = caches[side];
    Operands(call).twin().run(direction.call);
    caches[side] = direction.call.cache;
    const Value& out = call.out(merges ? 0 : side);
    float* first = out.as<float>() + (side == 1 ? out.shape[2] - width : 0);
    copy_steps(sequence, side == 1, direction.output.as<float>(), width, first, out.shape[2]);
  }
}

const RegisterOps kOps = {
    {OpCode::BIDIRECTIONAL_SEQUENCE_LSTM, {bidirectional_shape, bidirectional, kWritesState}},
    {OpCode::BIDIRECTIONAL_SEQUENCE_RNN, {bidirectional_shape, bidirectional, kWritesState}},
};

}  // namespace
}  // namespace circleopt
