// UNIDIRECTIONAL_SEQUENCE_LSTM as the arithmetic of each step. All steps share the operator's own weights, which
// may be INT8. It takes every variant: peepholes, coupled gates, a projection and layer normalization.
//
//   x -> UNIDIRECTIONAL_SEQUENCE_LSTM -> y   =>   x -> UNPACK -> step -> step -> ... -> PACK -> y
#include "passes/recurrent/unroll_unidirseqlstm.h"

#include "ops/recurrent/lstm.h"
#include "passes/fusion/algebra.h"
#include "recurrent/lower/kept_state.h"
#include "rewrite/views.h"

namespace circleopt::algebra {
namespace {

using namespace lstm;

constexpr int64_t kMaxSteps = 4096;

// A null tensor stands for zeros, so the first step leaves out what the initial state does not add.
class Cell {
 public:
  Cell(const Op& lstm, Builder& builder, Tensor* state, Tensor* cell)
      : lstm_(lstm), builder_(builder), state_(state), cell_(cell) {}

  Tensor* state() const { return state_; }
  Tensor* cell() const { return cell_; }

  Tensor* step(Tensor* x) {
    Tensor* forget = builder_.op(LOGISTIC, {gate(kForgetGate, x)});
    Tensor* admit = lstm_.input(kInputWeights + kInputGate) ? builder_.op(LOGISTIC, {gate(kInputGate, x)})
                                                            : builder_.op(SUB, {builder_.scalar(1), forget});
    Tensor* admitted = multiply(admit, activated(builder_, gate(kCellGate, x), lstm_.activation()));
    cell_ = clip(add(multiply(forget, cell_), admitted), "cell_clip");
    Tensor* reveal = builder_.op(LOGISTIC, {gate(kOutputGate, x)});
    state_ = multiply(reveal, activated(builder_, cell_, lstm_.activation()));
    if (Tensor* projection = lstm_.input(kProjection))
      state_ = clip(matmul(state_, projection, vector(kProjectionBias)), "proj_clip");
    return state_;
  }

 private:
  Tensor* matmul(Tensor* x, Tensor* weights, Tensor* bias) {
    const bool is_asymmetric = weights->type == TensorType::INT8 && lstm_.int_option("asymmetric_quantize_inputs");
    return builder_.op(FULLY_CONNECTED, {x, weights, bias}, {{"asymmetric_quantize_inputs", is_asymmetric}});
  }

  // The gate before its activation.
  Tensor* gate(Gate which, Tensor* x) {
    Tensor *bias = vector(kBiases + which), *norm_weights = vector(kNormWeights + which);
    Tensor* total = matmul(x, lstm_.input(kInputWeights + which), norm_weights ? nullptr : bias);
    if (Tensor* recurrent = lstm_.input(kRecurrentWeights + which); state_) {
      total = add(total, recurrent->rank() == 1 ? multiply(state_, vector(kRecurrentWeights + which))
                                                : matmul(state_, recurrent, nullptr));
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

  // Peepholes and diagonal weights are INT8 where the matrices are.
  Tensor* vector(size_t operand) {
    Tensor* given = lstm_.input(operand);
    if (!given) return nullptr;
    Tensor*& known = vectors_[operand];
    if (known) return known;
    if (given->type == TensorType::INT8) given = folded(builder_, builder_.op_like({}, DEQUANTIZE, {given}));
    return known = builder_.reshape(given, {kUnknown});
  }
  Tensor* add(Tensor* a, Tensor* b) { return a && b ? builder_.op(ADD, {a, b}) : a ? a : b; }
  Tensor* multiply(Tensor* a, Tensor* b) { return a && b ? builder_.op(MUL, {a, b}) : nullptr; }

  const Op& lstm_;
  Builder& builder_;
  Tensor* state_;
  Tensor* cell_;
  std::map<size_t, Tensor*> vectors_;
};

void require_unrollable(const Op& lstm) {
  for (const Tensor* operand : lstm.inputs()) {
    const bool is_hybrid_weights = operand && operand != lstm.input(0) && operand->is_constant() &&
                                   operand->type == TensorType::INT8 && operand->is_quantized() &&
                                   operand->quantization->scale.size() == 1;
    if (operand && !is_hybrid_weights) check_float(*operand);
  }
}

Tensor* run_steps(const Op& lstm, Builder& builder, Cell& cell) {
  Tensor* x = lstm.input(0);
  const int64_t time_axis = lstm.int_option("time_major") ? 0 : 1;
  const int64_t steps = x->shape[time_axis];
  require(steps >= 0, "the number of steps is not known before the model runs");
  require(steps > 0 && steps <= kMaxSteps, "it has ", steps, " steps, and not 1 to ", kMaxSteps);
  std::vector<Tensor*> rows = builder.op_n(UNPACK, {x}, steps, {{"num", steps}, {"axis", time_axis}});
  for (Tensor*& row : rows) row = cell.step(row);
  return builder.op(PACK, rows, {{"values_count", steps}, {"axis", time_axis}});
}

Tensor* by_row(const Op& lstm, Builder& builder, Tensor* state) {
  const int64_t batch = lstm.input(0)->shape[lstm.int_option("time_major") ? 1 : 0];
  return state ? builder.reshape(state, {batch, kUnknown}) : nullptr;
}

Outcome unroll(const Match& match, Rewriter& rewriter) {
  const Op& lstm = match.root();
  require_unrollable(lstm);
  const auto initial = [&](Tensor* state) {
    if (state->is_variable) require_private_state(*state);
    return by_row(lstm, rewriter, state->is_variable ? nullptr : state);
  };
  Tensor* state = initial(lstm.input(kOutputState));
  Cell cell(lstm, rewriter, state, initial(lstm.input(kCellState)));
  return run_steps(lstm, rewriter, cell);
}

Outcome unroll_keeping_state(const Match& match, Rewriter& rewriter) {
  const Op& lstm = match.root();
  require_unrollable(lstm);
  KeptStates states(rewriter, {lstm.input(kOutputState), lstm.input(kCellState)});
  Tensor* state = by_row(lstm, rewriter, states.initial(0));
  Cell cell(lstm, rewriter, state, by_row(lstm, rewriter, states.initial(1)));
  Tensor* sequence = run_steps(lstm, rewriter, cell);
  states.keep(0, cell.state());
  states.keep(1, cell.cell());
  return Outcome(sequence).saying("unrolled steps of builtins");
}

Pattern lstm_operator() { return op(UNIDIRECTIONAL_SEQUENCE_LSTM).with_activation().with_quantized(); }

const RegisterPass kPass({
    .name = "unroll_unidirseqlstm",
    .help = "Spell out each step of a UNIDIRECTIONAL_SEQUENCE_LSTM, which then starts from zero at every call.",
    .effect = Pass::Effect::kChangesState,
    .stage = Pass::Stage::kUnroll,
    .new_intermediates = true,
    .rules = one_rule(lstm_operator, unroll),
});

}  // namespace

Rule unroll_lstm_keeping_state_rule() { return {lstm_operator(), unroll_keeping_state}; }

}  // namespace circleopt::algebra
