// A GRU as GRUs that ONE's kernels compute rightly: one for each row of the batch, and for a sequence each step.
#include "recurrent/lower/gru.h"

namespace circleopt {
namespace {

constexpr size_t kMaxConcatenated = 6;  // ONE's kernels take no more inputs

Outcome chain(const Op& op, Rewriter& rewriter) {
  const GruView gru(op);
  if (Tensor* result = gru.trivial_result(rewriter)) return Outcome(result).saying("no step to compute");
  const int64_t links = gru.is_sequence ? gru.steps : 1;
  if (links < 0 || gru.batch < 0) return decline("the shape of its input, ", gru.input->shape, ", is not static");
  const std::string why_not = GruView::past_limit(element_count({links, gru.batch, 2}), rewriter.context);
  if (!why_not.empty()) return decline("it must become a chain of GRUs, but ", why_not);

  std::vector<Tensor*> states = {gru.state};
  if (gru.batch > 1) {
    Tensor* all = reshaped(rewriter, gru.state, {gru.batch, gru.units});
    states.clear();
    for (int64_t row = 0; row < gru.batch; ++row) states.push_back(rows(rewriter, all, row, 1));
  }
  Tensor* flat = gru.is_sequence ? rewriter.reshape(gru.input, {links * gru.batch, 1, gru.input->shape[2]}) : nullptr;
  std::vector<Tensor*> results, operands = op.inputs();
  for (int64_t link = 0; link < links * gru.batch; ++link) {
    Tensor*& state = states[link % gru.batch];
    operands.front() = flat ? rewriter.slice(flat, 0, link, 1) : rewriter.slice(gru.input, 1, link, 1);
    operands.back() = state;
    results.push_back(state = rewriter.copy(op, operands, {{"return_sequences", false}})->output());
  }
  Tensor* all = concat_in_groups(rewriter, results, 0, kMaxConcatenated);
  Tensor* result = rewriter.reshape(all, {links, gru.batch, gru.units});
  GruView::shorten_names(rewriter);
  return Outcome(result).saying(
      text(results.size(), results.size() == 1 ? " GRU" : " GRUs", " of batch 1, last state"));
}

}  // namespace

std::vector<Rule> gru_chain_rules() {
  return {{pattern::op(OpCode::GRU), [](const Match& match, Rewriter& rewriter) {
             return gru_fault_in_one(match.root()).empty() ? skip() : chain(match.root(), rewriter);
           }}};
}

}  // namespace circleopt
