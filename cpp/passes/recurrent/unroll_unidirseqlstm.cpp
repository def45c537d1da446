// UNIDIRECTIONAL_SEQUENCE_LSTM as the arithmetic of each step. All steps share the operator's own weights.
#include "ops/recurrent/lstm.h"
#include "passes/fusion/algebra.h"

namespace circleopt::algebra {
namespace {

using namespace lstm;

constexpr int64_t kMaxSteps = 4096;

// A null tensor stands for zeros, so the first step leaves out what the initial state does not add.
class Cell {
 public:
  Cell(const Op& lstm, Builder& builder, int64_t batch)
      : lstm_(lstm), builder_(builder), state_(initial(kOutputState, batch)), cell_(initial(kCellState, batch)) {}

  Tensor* step(Tensor* x) {
    Tensor* forget = builder_.op(LOGISTIC, {gate(kForgetGate, x)});
    Tensor* admit = lstm_.input(kInputWeights + kInputGate) ? builder_.op(LOGISTIC, {gate(kInputGate, x)})
                                                            : builder_.op(SUB, {builder_.scalar(1), forget});
    Tensor* admitted = multiply(admit, activated(builder_, gate(kCellGate, x), lstm_.activation()));
    cell_ = clip(add(multiply(forget, cell_), admitted), "cell_clip");
    Tensor* reveal = builder_.op(LOGISTIC, {gate(kOutputGate, x)});
    state_ = multiply(reveal, activated(builder_, cell_, lstm_.activation()));
    if (Tensor* projection = lstm_.input(kProjection))
      state_ = clip(builder_.op(FULLY_CONNECTED, {state_, projection, vector(kProjectionBias)}), "proj_clip");
    return state_;
  }

 private:
  Tensor* initial(size_t operand, int64_t batch) {
    Tensor* state = lstm_.input(operand);
    check_float(*state);
    if (!state->is_variable) return builder_.reshape(state, {batch, kUnknown});
    require(state->has_one_use(), "the state ", quote(state->name), " has another user");
    require(state->data.empty() && !state->is_input() && !state->producer(), "the state ", quote(state->name),
            " does not start from zero");
    return nullptr;
  }

  // The gate before its activation.
  Tensor* gate(Gate which, Tensor* x) {
    Tensor *bias = vector(kBiases + which), *norm_weights = vector(kNormWeights + which);
    Tensor* total =
        builder_.op(FULLY_CONNECTED, {x, lstm_.input(kInputWeights + which), norm_weights ? nullptr : bias});
    if (Tensor* recurrent = lstm_.input(kRecurrentWeights + which); state_) {
      total = add(total, recurrent->rank() == 1 ? multiply(state_, recurrent)
                                                : builder_.op(FULLY_CONNECTED, {state_, recurrent, nullptr}));
    }
    total = add(total, multiply(cell_, vector(peephole_of(which))));
    return norm_weights ? add(multiply(normalize(total), norm_weights), bias) : total;
  }

  Tensor* normalize(Tensor* x) {
    constexpr float kEpsilon = 1e-8f;
    const auto mean = [&](Tensor* rows) {
      return builder_.op(MEAN, {rows, builder_.ints({1})}, {{"keep_dims", true}});
    };
    Tensor* centered = builder_.op(SUB, {x, mean(x)});
    Tensor* variance = mean(multiply(centered, centered));
    return multiply(centered, builder_.op(RSQRT, {add(variance, builder_.scalar(kEpsilon))}));
  }

  Tensor* clip(Tensor* x, std::string_view option) {
    const float bound = lstm_.float_option(option);
    if (!(bound > 0)) return x;
    Tensor* capped = builder_.op(MINIMUM, {x, builder_.scalar(bound)});
    return builder_.op(MAXIMUM, {capped, builder_.scalar(-bound)});
  }

  Tensor* vector(size_t operand) {
    return lstm_.input(operand) ? builder_.reshape(lstm_.input(operand), {kUnknown}) : nullptr;
  }
  Tensor* add(Tensor* a, Tensor* b) { return a && b ? builder_.op(ADD, {a, b}) : a ? a : b; }
  Tensor* multiply(Tensor* a, Tensor* b) { return a && b ? builder_.op(MUL, {a, b}) : nullptr; }

  const Op& lstm_;
  Builder& builder_;
  Tensor *state_, *cell_;
};

Outcome unroll(const Match& match, Rewriter& rewriter) {
  const Op& lstm = match.root();
  for (const Tensor* operand : lstm.inputs())
    if (operand) check_float(*operand);
  Tensor* x = lstm.input(0);
  const int64_t time_axis = lstm.int_option("time_major") ? 0 : 1;
  const int64_t steps = x->shape[time_axis], batch = x->shape[1 - time_axis];
  if (steps < 0) return decline("the number of steps is not known before the model runs");
  if (steps == 0 || steps > kMaxSteps) return decline("it has ", steps, " steps, and not 1 to ", kMaxSteps);
  Cell cell(lstm, rewriter, batch);
  std::vector<Tensor*> rows = rewriter.op_n(UNPACK, {x}, steps, {{"num", steps}, {"axis", time_axis}});
  for (Tensor*& row : rows) row = cell.step(row);
  return rewriter.op(PACK, rows, {{"values_count", steps}, {"axis", time_axis}});
}

const RegisterPass kPass({
    .name = "unroll_unidirseqlstm",
    .help = "Spell out each step of a UNIDIRECTIONAL_SEQUENCE_LSTM, which then starts from zero at every call.",
    .effect = Pass::Effect::kChangesState,
    .stage = Pass::Stage::kUnroll,
    .new_intermediates = true,
    .rules = one_rule([] { return op(UNIDIRECTIONAL_SEQUENCE_LSTM).with_activation(); }, unroll),
});

}  // namespace
}  // namespace circleopt::algebra
