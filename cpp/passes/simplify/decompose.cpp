// Operators spelled out in simpler ones.
#include "passes/fusion/algebra.h"

namespace circleopt::algebra {
namespace {

Outcome decompose_hard_swish(const Match& match, Rewriter& rewriter) {
  Tensor* x = match["x"];
  check_float(*x);
  Tensor* gate = rewriter.op(RELU6, {rewriter.op(ADD, {x, rewriter.scalar(3)})});
  return rewriter.op(MUL, {x, rewriter.op(MUL, {gate, rewriter.scalar(1.0f / 6)})});
}

Outcome decompose_softmax(const Match& match, Rewriter& rewriter) {
  Tensor* x = match["x"];
  check_float(*x);
  Tensor* axis = rewriter.ints({static_cast<int64_t>(x->rank()) - 1});
  const auto reduce = [&](OpCode code, Tensor* rows) { return rewriter.op(code, {rows, axis}, {{"keep_dims", true}}); };
  Tensor* exponent = rewriter.op(SUB, {x, reduce(REDUCE_MAX, x)});
  if (const float beta = match.root().float_option("beta"); beta != 1)
    exponent = rewriter.op(MUL, {exponent, rewriter.scalar(beta)});
  Tensor* powers = rewriter.op(EXP, {exponent});
  return rewriter.op(DIV, {powers, reduce(SUM, powers)});
}

// Runtimes decode stored weights once, and then treat them as constants.
bool is_computed(const Tensor& weights) {
  const Tensor* source = &weights;
  // A target that dequantizes with one scale only multiplies by the scales of the channels afterwards.
  if (const Op* op = source->producer(); op && op->code == MUL && op->is_checked && op->input(1)->is_stored())
    if (const Op* decoder = op->input(0)->producer(); decoder && decoder->code == DEQUANTIZE) source = op->input(0);
  for (OpCode decoder : {DEQUANTIZE, DENSIFY})
    if (const Op* op = source->producer(); op && op->code == decoder && op->input(0)) source = op->input(0);
  return !source->is_stored();
}

Pattern layer_with_computed_weights() {
  const auto swaps_axes = [](const Tensor& result) {
    return constant_ints(result.producer()->input(1)) == std::vector<int64_t>{1, 0};
  };
  const Pattern weights = op(TRANSPOSE, {any("transposed")}).where(swaps_axes).shared() | any();
  return op(FULLY_CONNECTED, {any("x"), weights.as("weights").where(is_computed)}).with_activation();
}

Outcome as_batch_matmul(const Match& match, Rewriter& rewriter) {
  const Op& layer = match.root();
  Tensor *x = match["x"], *weights = match["weights"], *transposed = match["transposed"];
  check_float(*x);
  check_float(*weights);
  if (layer.int_option("weights_format") != 0) return decline("the weights are shuffled");
  const int64_t units = weights->shape[0], depth = weights->shape[1];
  if (layer.int_option("keep_num_dims")) {
    if (x->rank() < 2 || x->rank() > 4) return decline("BATCH_MATMUL takes rank 2 to 4, not the shape ", x->shape);
  } else if (x->rank() != 2 || !same_dim(x->shape[1], depth)) {
    if (depth < 0) return decline("the length of the rows is not known before the model runs");
    x = rewriter.reshape(x, {kUnknown, depth});
  }
  Tensor* result = rewriter.op(BATCH_MATMUL, {x, transposed ? transposed : weights}, {{"adjoint_rhs", !transposed}});
  if (!layer.input(2)) return activated(rewriter, result, clamp_of(layer));
  check_float(*layer.input(2));
  return rewriter.op(ADD, {result, rewriter.reshape(layer.input(2), {units})},
                     {{"fused_activation_function", clamp_of(layer)}});
}

const RegisterPass kHardSwish({
    .name = "decompose_hardswish",
    .help = "Spell HARD_SWISH as x * relu6(x + 3) / 6.",
    .new_intermediates = true,
    .rules = one_rule([] { return op(HARD_SWISH, {any("x")}); }, decompose_hard_swish),
});

const RegisterPass kSoftmax({
    .name = "decompose_softmax",
    .help = "Spell SOFTMAX with REDUCE_MAX, SUB, EXP, SUM and DIV.",
    .new_intermediates = true,
    .rules = one_rule([] { return op(SOFTMAX, {any("x")}); }, decompose_softmax),
});

const RegisterPass kAsBatchMatMul({
    .name = "replace_non_const_fc_with_batch_matmul",
    .help = "Replace a FULLY_CONNECTED whose weights are not constant by BATCH_MATMUL.",
    .in_o1 = true,
    .guards = kArithmeticGuards,
    .new_intermediates = true,
    .rules = one_rule(layer_with_computed_weights, as_batch_matmul),
});

}  // namespace
}  // namespace circleopt::algebra
