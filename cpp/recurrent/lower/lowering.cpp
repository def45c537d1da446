// The rules that choose a form for each layer, and the judgement of whether a layer is worth recognizing at all.
//
//   x -> circleopt.recurrent -> y,  or  x -> GRU -> y    =>    the first form of the target that applies
#include "recurrent/lower/lowering.h"

#include <algorithm>

#include "passes/shared_passes.h"
#include "recurrent/lower/circle_gru.h"
#include "recurrent/lower/kept_state.h"
#include "recurrent/lower/steps.h"

namespace circleopt {
namespace {

const LayerForm* first_form(const LayerForms& forms, const RecurrentLayer& layer, const Context& context) {
  const auto applies = [&](const LayerForm* form) { return form->why_not(layer, context).empty(); };
  const auto found = std::find_if(forms.begin(), forms.end(), applies);
  return found == forms.end() ? nullptr : *found;
}

// Who names --unroll_while is told of each loop that is written all the same.
void report_new_loops(Rewriter& rewriter, const RecurrentLayer& layer) {
  if (!rewriter.context.is_named(*kUnrollWhile)) return;
  for (const Op* made : rewriter.made_ops())
    if (made->code == OpCode::WHILE)
      rewriter.context.declined(kUnrollWhile->name, made, kUnrolledSteps.why_not(layer, rewriter.context));
}

LayerResults lower(Rewriter& rewriter, const RecurrentLayer& layer, const LayerForms& forms) {
  const LayerForm* form = first_form(forms, layer, rewriter.context);
  if (!form) decline(forms.back()->why_not(layer, rewriter.context));
  const LayerResults results = form->emit(rewriter, layer, rewriter.context);
  if (results.is_sequence_reversed) rewriter.replace(reversal_of(layer)->output(), results.sequence);
  constexpr std::string_view kStems[] = {"rnn", "gru", "lstm"};
  shorten_names(rewriter, kStems[layer.cell.kind]);
  report_new_loops(rewriter, layer);
  return results;
}

Outcome lower_layer(const Op& op, Rewriter& rewriter, const LayerForms& forms) {
  const RecurrentLayer layer = RecurrentLayer::of(op);
  if (layer.keeps_state() && first_form(forms, layer, rewriter.context) != &kTfliteLayerForm)
    return move_state_out(rewriter, layer);
  std::vector<Tensor*> values(op.outputs().size());
  if (!layer.keeps_state() && std::none_of(op.outputs().begin(), op.outputs().end(), is_needed))
    return Outcome(values).saying("nothing, since no result is used");

  const LayerResults results = lower(rewriter, layer, forms);
  Tensor* const all[] = {results.sequence, results.final_state, results.final_cell};
  for (size_t i = 0; i < values.size(); ++i)
    if (is_needed(op.output(i))) values[i] = all[i];
  return Outcome(values).saying(results.description);
}

Outcome lower_gru(const Op& gru, Rewriter& rewriter, const LayerForms& forms) {
  if (!gru.output()->is_used()) return std::vector<Tensor*>{nullptr};
  return replacement_of_gru(rewriter, gru, lower(rewriter, layer_of_circle_gru(rewriter, gru), forms));
}

}  // namespace

std::vector<Rule> layer_lowering_rules(const LayerForms& forms) {
  const auto on_layer = [forms](const Match& match, Rewriter& rewriter) {
    return is_recurrent_layer(match.root()) ? lower_layer(match.root(), rewriter, forms) : skip();
  };
  const auto on_gru = [forms](const Match& match, Rewriter& rewriter) {
    return lower_gru(match.root(), rewriter, forms);
  };
  std::vector<Rule> rules = {{pattern::op(OpCode::CUSTOM).with_quantized(), on_layer, /*may_retype=*/true}};
  if (!std::count(forms.begin(), forms.end(), &kCircleGruForm)) rules.push_back({pattern::op(OpCode::GRU), on_gru});
  return rules;
}

Outcome replacement_of_gru(Builder& builder, const Op& gru, const LayerResults& results) {
  const bool is_sequence = gru.int_option("return_sequences");
  Tensor* result = is_sequence ? results.sequence : builder.reshape(results.final_state, gru.output()->shape);
  return Outcome(result).saying(results.description);
}

void shorten_names(Builder& builder, std::string_view stem) {
  for (Tensor* tensor : builder.made_tensors()) tensor->name = builder.graph().model().new_name(stem);
}

std::string why_no_gain(const RecurrentLayer& layer, Spelling spelling, const Context& context) {
  const LayerForms& forms = context.target().layer_forms;
  if (forms.empty()) return "";  // the target takes the layer as it is
  const LayerForm* form = first_form(forms, layer, context);
  if (!form) return forms.back()->why_not(layer, context);
  if (form == &kTfliteLayerForm) return "the target runs TFLite's operator as it is";
  if (spelling == Spelling::kSingleStep && !form->is_fused) return "a single step would be written out as it is now";
  const bool is_unrolled = spelling == Spelling::kUnrolled || spelling == Spelling::kShortSteps;
  return is_unrolled && form->why_no_better ? form->why_no_better(layer, spelling, context) : "";
}

}  // namespace circleopt
