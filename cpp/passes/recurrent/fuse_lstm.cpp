// fuse_lstm: the loop of an LSTM becomes UNIDIRECTIONAL_SEQUENCE_LSTM.
#include <algorithm>

#include "passes/priority.h"
#include "recurrent/recognize/scan.h"

namespace circleopt {
namespace {

constexpr size_t kOperandCount = 24, kInputWeights = 1, kRecurrentWeights = 5, kBiases = 12, kStates = 18;

bool is_zero(const Tensor* state) {
  const Op* op = state->producer();
  if (op && op->is_checked && op->code == OpCode::ZEROS_LIKE) return true;
  if (op && op->is_checked && op->code == OpCode::FILL) state = op->input(1);
  const std::optional<Matrix> matrix = Constants().matrix(state);
  if (!matrix) return false;
  const auto values = matrix->data.as<float>();
  return std::all_of(values.begin(), values.end(), [](float value) { return value == 0; });
}

Outcome fuse(const Op& op, Rewriter& rewriter, WeightWriter& weights) {
  const LstmScan scan(op);
  const std::vector<Graph*> entries = op.graph().model().entry_graphs();
  if (!std::count(entries.begin(), entries.end(), &op.graph()))
    return decline("it may run several times in one call, and the fused LSTM would carry its state over");
  if (scan.batch() < 0)
    return decline(
        "its batch is not known, and the fused LSTM needs a static one: see --dynamic_batch_to_single_batch");
  if (!is_zero(scan.initial_state()) || !is_zero(scan.initial_cell_state))
    return decline("its initial state is not zero, and the fused LSTM cannot be given one");

  const LstmCell& cell = scan.cell;
  const int64_t units = cell.in.input_weights.rows;
  const bool keep_half = rewriter.context.target().can.float16_weights;
  std::vector<Tensor*> operands(kOperandCount);
  operands[0] = scan.input(rewriter);
  size_t place = 0;
  for (const Gate* gate : {&cell.in, &cell.forget, &cell.candidate, &cell.out}) {
    operands[kInputWeights + place] = weights.stacked(rewriter, {gate->input_weights}, keep_half);
    operands[kRecurrentWeights + place] = weights.stacked(rewriter, {*gate->state_weights}, keep_half);
    operands[kBiases + place++] = rewriter.floats(gate->bias(), {units});
  }
  for (size_t state : {kStates, kStates + 1})
    operands[state] = rewriter.tensor({.shape = {scan.batch(), units}, .is_variable = true});
  scan.replace_results(rewriter, rewriter.op(OpCode::UNIDIRECTIONAL_SEQUENCE_LSTM, operands,
                                             {{"fused_activation_function", Activation::TANH}, {"time_major", true}}));
  if (rewriter.replacements.empty()) return decline("none of its results is used");
  rewriter.warn(
      "the fused LSTM keeps its state from call to call, where the loop began at zero: reset the runtime's "
      "variables before each sequence");
  return edited().saying(text("an LSTM with ", units, " units"));
}

std::vector<Rule> rules() {
  const auto rewrite = [weights = std::make_shared<WeightWriter>()](const Match& match, Rewriter& rewriter) {
    return fuse(match.root(), rewriter, *weights);
  };
  return {{pattern::op(OpCode::WHILE).with_quantized(), rewrite, /*may_retype=*/true}};
}

const RegisterPass kPass({
    .name = "fuse_lstm",
    .help = "Turn the WHILE loop of an LSTM into UNIDIRECTIONAL_SEQUENCE_LSTM, which keeps its state between calls.",
    .effect = Pass::Effect::kChangesState,
    .stage = Pass::Stage::kRecognize,
    .priority = priority::kFuseLstm,
    .rules = rules,
});

}  // namespace
}  // namespace circleopt
