#include "targets/legalize/rules.h"

#include "analysis/effects.h"
#include "ops/core/op.h"

namespace circleopt {
namespace {

// Such as float16 weights, on a runtime that has no float16.
Outcome fold(const Op& op, Rewriter& rewriter) {
  if (op.outputs().empty() || !op.callees.empty() || !reads_only_constants(op) || !is_pure(op) || !find_op_def(op)->run)
    return skip();
  std::vector<Tensor*> values;
  for (const Array& result : evaluate_or_decline(op))
    values.push_back(constant_like(rewriter, *op.output(values.size()), result.shape, result.data));
  return Outcome(values).saying("a constant");
}

}  // namespace

Rule lowering_rule(std::vector<OpCode> codes, Lowering lower) {
  return {pattern::op_among(std::move(codes)).with_activation().with_quantized(),
          [lower](const Match& match, Rewriter& rewriter) {
            return rewriter.context.target().runs(match.root()) ? skip() : lower(match.root(), rewriter);
          }};
}

Rule rule_folding_what_cannot_run() { return lowering_rule({}, fold); }

}  // namespace circleopt
