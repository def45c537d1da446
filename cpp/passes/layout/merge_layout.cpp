// Two reshapes, transposes or means in a row become one.
#include <algorithm>

#include "passes/fusion/precision.h"
#include "passes/layout/relayout.h"
#include "passes/priority.h"

namespace circleopt::layout {
namespace {

using enum BuiltinOperator;
using namespace pattern;

Outcome merge_reshapes(const Match& m, Rewriter& rewriter) {
  const Op& second = m.root();
  check_stands_for(*m["x"], *second.output());
  // Old files give the new shape elsewhere, and in an empty tensor a -1 depends on the shape that it had.
  if (!second.input(1) || second.input(1)->rank() != 1 || element_count(second.output()->shape) == 0)
    return reshape_like(rewriter, m["x"], *second.output());
  return rewriter.copy(second, {m["x"], second.input(1)})->output();
}

Outcome merge_transposes(const Match& m, Rewriter& rewriter) {
  check_stands_for(*m["x"], *m.root().output());
  return transposed(rewriter, m["x"], permuted(*order_of(m.op("first")), *order_of(&m.root())));
}

Outcome merge_means(const Match& m, Rewriter& rewriter) {
  const Op &first = *m.op("first"), &second = m.root();
  const Tensor& result = *second.output();
  if (result.type != TensorType::FLOAT32) return decline("a MEAN of ", result.type, " rounds its result");
  const std::vector<bool> by_first = reduced_axes(first), by_second = reduced_axes(second);
  const bool first_keeps = first.int_option("keep_dims"), second_keeps = second.int_option("keep_dims");
  std::vector<int64_t> axes;
  for (size_t axis = 0, next = 0; axis < by_first.size(); ++axis) {
    const bool reaches_second = first_keeps || !by_first[axis];
    if ((reaches_second && by_second[next++]) || by_first[axis]) axes.push_back(static_cast<int64_t>(axis));
  }
  Tensor* mean =
      rewriter.copy(second, {m["x"], rewriter.ints(axes)}, {{"keep_dims", first_keeps && second_keeps}})->output();
  return mean->rank() == result.rank() ? mean : reshape_like(rewriter, mean, result);
}

Outcome skip_transpose_before_mean(const Match& m, Rewriter& rewriter) {
  check_stands_for(*m["x"], *m["transposed"]);
  const auto [results, back] =
      in_order(rewriter, m.root(), inverse(*order_of(m.op("transposed"))), [&](Tensor*) { return m["x"]; });
  if (results[0]->producer()->input(0) != m["x"]) return skip();  // one element, in any order
  if (!moves_no_data(results[0]->shape, back)) return decline("the axes that the MEAN leaves are transposed too");
  if (same_shape(results[0]->shape, m.root().output()->shape)) return results[0];
  if (!m["transposed"]->has_one_use())
    return decline("the TRANSPOSE would stay for its other user, beside a new RESHAPE");
  return reshape_like(rewriter, results[0], *m.root().output());
}

RegisterPass merging(std::string name, std::string help, Pattern root, Outcome (*rewrite)(const Match&, Rewriter&),
                     std::vector<const Guard*> guards = {}) {
  return RegisterPass({.name = std::move(name),
                       .help = std::move(help),
                       .in_o1 = true,
                       .priority = priority::kMergeLayout,
                       .guards = std::move(guards),
                       .rules = [=] { return std::vector<Rule>{{root, rewrite}}; }});
}

Pattern mean_of(Pattern input) { return op(MEAN, {std::move(input), constant()}); }

const RegisterPass kPasses[] = {
    merging("remove_redundant_reshape", "Merge two reshapes in a row into one.",
            op(RESHAPE, {any_reshape(any("x")).shared()}).with_quantized(), merge_reshapes),
    merging("remove_redundant_transpose", "Merge two TRANSPOSEs in a row into one, or none if they cancel.",
            any_transpose(any_transpose(any("x")).shared().as("first")), merge_transposes),
    merging("fuse_mean_with_mean", "Merge two MEANs in a row into one over the axes of both.",
            mean_of(mean_of(any("x")).as("first")), merge_means, {&kNoStepFollows}),
    merging("fuse_transpose_with_mean",
            "Let a MEAN read past a TRANSPOSE that only reorders the axes which it reduces.",
            mean_of(any_transpose(any("x")).shared().as("transposed")).with_quantized(), skip_transpose_before_mean),
};

}  // namespace
}  // namespace circleopt::layout
