// fuse_recurrent: every simple, GRU and LSTM layer, in any spelling, becomes the internal recurrent operator. The
// target's lowering then gives it the form that runs best there.
//
//   x -> TRANSPOSE -> REVERSE_V2 -> WHILE -> REVERSE_V2 -> TRANSPOSE -> y    =>    x -> circleopt.recurrent -> y
#include <algorithm>

#include "passes/priority.h"
#include "passes/recurrent/recognition.h"
#include "passes/shared_passes.h"
#include "recurrent/layer_builder.h"
#include "recurrent/lower/circle_gru.h"
#include "recurrent/lower/lowering.h"
#include "recurrent/lower/optimize_for.h"
#include "recurrent/recognize/sequence.h"

namespace circleopt {
namespace {

constexpr Guard kNoGain = {"the target would run the layer no better than the model has it"};
constexpr Guard kLargerWeights = {"the layer's weights would take more than 16 KiB more than they do"};
constexpr Guard kNoGru = {"it is a standard GRU and a configuration file switches fuse_gru off"};

// The converter leaves a matrix of under 1024 weights in float, so a GRU's can be part INT8 and part float. Making all
// of such a matrix float stays below this.
constexpr int64_t kMaxAddedBytes = 16 << 10;

// The layer on the sequence that its input is a transpose or a reversal of, since it can do both by itself.
RecurrentLayer with_own_arrangement(Builder& builder, RecurrentLayer layer, const FoundLayer& found) {
  const Arrangement input = arrangement_of(found.input, layer.time_axis());
  if (found.mask) {
    Arrangement mask = arrangement_of(found.mask, layer.time_axis());
    mask.is_reversed ^= input.is_reversed;
    layer.mask = mask_matrix(builder, arranged(builder, mask, input.time_axis));
  }
  layer.input = input.source;
  layer.cell.time_major = input.time_axis == 0;
  layer.cell.backward ^= input.is_reversed;
  return layer;
}

void check_gain(Rewriter& rewriter, const RecurrentLayer& layer, const FoundLayer& found) {
  const bool is_gru_unwanted = std::ranges::count(rewriter.context.excluded, kFuseGru->name) > 0;
  if (is_gru_unwanted && why_not_circle_gru(layer).empty()) rewriter.hold_back(kNoGru, "fuse_gru is switched off");
  if (const int64_t added = added_weight_bytes(found.cell); added > kMaxAddedBytes)
    rewriter.hold_back(kLargerWeights, text("its weights would become FLOAT32 matrices of ", added, " bytes more"));
  // The forms tell what is needed by what is used. These readers go again, as nothing reads them.
  if (found.needs.sequence()) rewriter.identity(layer.sequence);
  if (found.needs.final_cell) rewriter.identity(layer.final_cell);
  rewriter.identity(layer.final_state);
  const std::string why = why_no_gain(layer, found.spelling, rewriter.context);
  if (!why.empty()) rewriter.hold_back(kNoGain, why);
}

BuildLayer layer_builder(bool is_forced) {
  return [is_forced](Rewriter& rewriter, const RecurrentLayer& view, const FoundLayer& found) {
    const bool rearranges = found.spelling != Spelling::kOperator;
    const RecurrentLayer layer =
        add_recurrent_layer(rewriter, rearranges ? with_own_arrangement(rewriter, view, found) : view);
    if (!is_forced && !rewriter.context.target().can.recurrent_layer) check_gain(rewriter, layer, found);
    const Arrangement sequence = {layer.sequence, layer.time_axis(), layer.cell.backward != view.cell.backward};
    return LayerResults{arranged(rewriter, sequence, view.time_axis()), layer.final_state, layer.final_cell};
  };
}

Outcome take_circle_gru(const Op& gru, Rewriter& rewriter) {
  const RecurrentLayer view = layer_of_circle_gru(rewriter, gru);
  for (const Tensor* operand : {view.input_weights, view.recurrent_weights, view.input_bias, view.recurrent_bias})
    require(!operand || operand->is_constant(), "its weights are not constant");
  require(view.input->type == TensorType::FLOAT32, "it computes in integers");
  const RecurrentLayer layer = add_recurrent_layer(rewriter, view);
  return replacement_of_gru(rewriter, gru, {layer.sequence, layer.final_state, nullptr, "a recurrent layer"});
}

std::vector<Rule> rules(bool is_forced) {
  std::vector<Rule> rules = recognition_rules(layer_builder(is_forced));
  if (is_forced) rules.push_back(composite_to_layer_rule());

  // An operator that the user asked another pass for, or about, stays.
  Rule tflite_layer = tflite_layer_rule(layer_builder(is_forced));
  tflite_layer.rewrite = [is_forced, rewrite = tflite_layer.rewrite](const Match& match, Rewriter& rewriter) {
    const Context& context = rewriter.context;
    const bool stays = context.is_named(*kFuseLstm) || context.is_named(find_pass("unroll_unidirseqlstm"));
    return stays && !is_forced ? skip() : rewrite(match, rewriter);
  };
  rules.push_back(std::move(tflite_layer));

  // Every other target runs Circle's GRU, or lowers it as it does a layer.
  const auto circle_gru = [is_forced](const Match& match, Rewriter& rewriter) {
    return is_forced || rewriter.context.target().can.recurrent_layer ? take_circle_gru(match.root(), rewriter)
                                                                      : skip();
  };
  rules.push_back({pattern::op(OpCode::GRU), circle_gru, /*may_retype=*/true});
  return rules;
}

}  // namespace

const RegisterPass kFuseRecurrent({
    .name = "fuse_recurrent",
    .help =
        "Recognize every simple, GRU and LSTM layer, in any spelling, and give it the form that the target runs best.",
    .in_o1 = true,
    .stage = Pass::Stage::kRecognize,
    .priority = priority::kFuseRecurrent,
    .guards = {&kNoGain, &kLargerWeights, &kNoGru},
    .options = {&kOptimizeFor},
    .rules = [] { return rules(/*is_forced=*/false); },
});

Pass forced_recognition() {
  Pass pass = *kFuseRecurrent;
  pass.rules = [] { return rules(/*is_forced=*/true); };
  return pass;
}

}  // namespace circleopt
