// ONE's kernels compute a GRU rightly only for a batch of 1 and the last state. Any other GRU becomes one of those for
// each row of the batch and, if it gives a sequence, for each step:
//
//   x -> GRU(h) -> y   =>   SLICE(x, 0) -> GRU(h) -> y0;   SLICE(x, 1) -> GRU(RESHAPE(y0)) -> y1;   ...
//                           CONCATENATION(y0, y1, ...) -> y
//
// ONE's compiler takes a GRU's width from the second dimension of its state, so each state is [1, units].
#include "recurrent/lower/circle_gru.h"
#include "recurrent/lower/lowering.h"
#include "recurrent/lower/steps.h"
#include "rewrite/unroll_limit.h"
#include "rewrite/views.h"

namespace circleopt {
namespace {

constexpr size_t kMaxConcatenated = 6;  // ONE's kernels take no more inputs
constexpr int64_t kOperatorsPerLink = 3;
constexpr size_t kStateOperand = 5;

Outcome with_state_as_matrix(const Op& gru, Rewriter& rewriter) {
  const Shape shape = {gru.output()->shape[1], gru.output()->shape[2]};
  if (gru.input(kStateOperand)->rank() == 2 && shapes_fit(gru.input(kStateOperand)->shape, shape)) return skip();
  std::vector<Tensor*> operands = gru.inputs();
  require(shape[1] >= 0, "its number of units is unknown");
  operands[kStateOperand] = reshaped(rewriter, operands[kStateOperand], shape);
  return Outcome(rewriter.copy(gru, operands)->output()).saying("a state of [batch, units]");
}

Outcome make_right_in_one(const Match& match, Rewriter& rewriter) {
  const Op& gru = match.root();
  if (gru_fault_in_one(gru).empty()) return with_state_as_matrix(gru, rewriter);
  const RecurrentLayer layer = layer_of_circle_gru(rewriter, gru);
  if (layer.steps() == 0 || layer.batch() == 0)
    return replacement_of_gru(rewriter, gru, emit_steps(rewriter, layer, {}));
  const std::string why_not = why_not_chained(layer.steps(), layer.batch(), layer.sequence, rewriter.context);
  require(why_not.empty(), why_not);
  Tensor* result = chained(rewriter, gru);
  shorten_names(rewriter, "gru");
  const int64_t links = element_count(result->shape, 0, 2);
  return Outcome(result).saying(text(links, links == 1 ? " GRU" : " GRUs", " of batch 1, last state"));
}

}  // namespace

std::string why_not_chained(int64_t steps, int64_t batch, bool is_sequence, const Context& context) {
  const int64_t links = element_count({is_sequence ? steps : 1, batch});
  if (links == 1) return "";
  constexpr char kNeed[] = "ONE's kernels need a chain of GRUs for a batch or a sequence, and ";
  if (links < 0) return text(kNeed, "its sizes are not known; --input_shape fixes them");
  const int64_t operators = element_count({links, kOperatorsPerLink});
  const int64_t limit = context.options[kUnrollLimit];
  if (operators <= limit) return "";
  return text(kNeed, "that would make ", operators, " operators, and --unroll_limit is ", limit,
              "; use --unroll_limit ", operators);
}

Tensor* chained(Builder& builder, const Op& gru) {
  Tensor* input = gru.input(0);
  const Shape& shape = gru.output()->shape;
  const int64_t links = shape[0];
  const int64_t batch = shape[1];
  const int64_t units = shape[2];
  Tensor* initial = reshaped(builder, gru.input(kStateOperand), {batch, units});
  Tensor* steps =
      gru.int_option("return_sequences") ? builder.reshape(input, {links * batch, 1, input->shape[2]}) : nullptr;
  std::vector<Tensor*> results;
  std::vector<Tensor*> operands = gru.inputs();
  for (int64_t link = 0; link < links * batch; ++link) {
    operands[0] = steps ? builder.slice(steps, 0, link, 1) : builder.slice(input, 1, link, 1);
    operands[kStateOperand] =
        link < batch ? rows(builder, initial, link, 1) : builder.reshape(results[link - batch], {1, units});
    results.push_back(builder.copy(gru, operands, {{"return_sequences", false}})->output());
  }
  return builder.reshape(concat_in_groups(builder, results, 0, kMaxConcatenated), shape);
}

std::vector<Rule> gru_chain_rules() { return {{pattern::op(OpCode::GRU), make_right_in_one}}; }

}  // namespace circleopt
