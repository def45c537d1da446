// TensorFlow operators that old converters left as custom ones, in terms of builtins.
#include "passes/fusion/algebra.h"
#include "schema/flex_map.h"

namespace circleopt::algebra {
namespace {

bool flag_of(const Op& op, std::string_view name) {
  return FlexMap::decode(op.custom_options).value_or(FlexMap{}).integer(name) != 0;
}

// ADD broadcasts by itself, so it can read the input of a broadcast if its result keeps the shape.
Outcome resolve_add(const Match& match, Rewriter& rewriter) {
  const Op& sum = match.root();
  const TensorType type = sum.output()->type;
  const bool wide_will_do = type == TensorType::INT64 && rewriter.context.target().can.int64_arithmetic;
  if (type != TensorType::FLOAT32 && type != TensorType::INT32 && !wide_will_do)
    return decline("not every runtime has an ADD of ", type);
  std::vector<Tensor*> terms = sum.inputs();
  for (size_t i = 0; i < 2; ++i) {
    const Op* source = terms[i]->producer();
    if (!source || !source->is_checked || !(source->code == BROADCAST_TO || source->is_custom("BroadcastTo"))) continue;
    Tensor* narrow = source->input(0);
    if (!narrow->is_variable && same_shape(broadcast(narrow->shape, terms[1 - i]->shape), sum.output()->shape))
      terms[i] = narrow;
  }
  return rewriter.op(ADD, terms);
}

Outcome resolve_batch_matmul(const Match& match, Rewriter& rewriter) {
  const Op& op = match.root();
  check_float(*op.input(0));
  if (op.output()->rank() > 5) return decline("BATCH_MATMUL takes a rank up to 5, not the shape ", op.output()->shape);
  return rewriter.op(BATCH_MATMUL, op.inputs(),
                     {{"adjoint_lhs", flag_of(op, "adj_x")}, {"adjoint_rhs", flag_of(op, "adj_y")}});
}

// A constant that nothing else reads is transposed now, and not at each run.
Tensor* transposed(Builder& builder, Tensor* matrix) {
  const auto values = constant_floats(matrix);
  if (!values || !matrix->has_one_use()) return builder.transpose(matrix, {1, 0});
  const int64_t rows = matrix->shape[0], columns = matrix->shape[1];
  Floats out(values->size());
  for (size_t i = 0; i < out.size(); ++i) out[i % columns * rows + i / columns] = (*values)[i];
  return builder.floats(std::move(out), {columns, rows});
}

Outcome resolve_matmul(const Match& match, Rewriter& rewriter) {
  const Op& op = match.root();
  Tensor *left = op.input(0), *right = op.input(1);
  check_float(*left);
  check_float(*right);
  if (left->rank() != 2 || right->rank() != 2) return decline("its operands are not matrices");
  if (flag_of(op, "transpose_a")) left = transposed(rewriter, left);
  if (!flag_of(op, "transpose_b")) right = transposed(rewriter, right);
  return rewriter.op(FULLY_CONNECTED, {left, right, nullptr});
}

// The builtin takes INT32 only, where TensorFlow's sizes are INT64.
Outcome resolve_split(const Match& match, Rewriter& rewriter) {
  const Op& op = match.root();
  std::vector<Tensor*> operands = op.inputs();
  for (size_t i : {1, 2}) {
    if (operands[i]->type == TensorType::INT32) continue;
    const auto values = constant_ints(operands[i]);
    if (!values) return decline(quote(operands[i]->name), " is neither INT32 nor a constant");
    operands[i] = rewriter.ints(*values, operands[i]->shape);
  }
  return rewriter.op_n(SPLIT_V, operands, op.outputs().size(), {{"num_splits", op.outputs().size()}});
}

Outcome resolve_broadcast(const Match& match, Rewriter& rewriter) {
  return rewriter.op(BROADCAST_TO, match.root().inputs());
}

const RegisterPass kAdd({
    .name = "resolve_customop_add",
    .help = "Replace the custom operator AddV2 by ADD, and drop a broadcast before it that ADD does by itself.",
    .in_o1 = true,
    .guards = kArithmeticGuards,
    .new_intermediates = true,
    .rules = one_rule([] { return custom("AddV2"); }, resolve_add),
});

const RegisterPass kBatchMatMul({
    .name = "resolve_customop_batchmatmul",
    .help = "Replace the custom operator BatchMatMulV2 by BATCH_MATMUL.",
    .in_o1 = true,
    .guards = kArithmeticGuards,
    .new_intermediates = true,
    .rules = one_rule([] { return custom("BatchMatMulV2"); }, resolve_batch_matmul),
});

const RegisterPass kMatMul({
    .name = "resolve_customop_matmul",
    .help = "Replace the custom operator MatMul by FULLY_CONNECTED, with the transposes that it needs.",
    .in_o1 = true,
    .guards = kArithmeticGuards,
    .new_intermediates = true,
    .rules = one_rule([] { return custom("MatMul"); }, resolve_matmul),
});

const RegisterPass kSplitV({
    .name = "resolve_customop_splitv",
    .help = "Replace the custom operator SplitV by SPLIT_V.",
    .in_o1 = true,
    .guards = kArithmeticGuards,
    .new_intermediates = true,
    .rules = one_rule([] { return custom("SplitV", {any(), any(), any()}).with_quantized(); }, resolve_split),
});

const RegisterPass kFormer({
    .name = "resolve_former_customop",
    .help = "Replace a custom operator that has since become a builtin: BroadcastTo.",
    .new_intermediates = true,
    .rules = one_rule([] { return custom("BroadcastTo").with_quantized(); }, resolve_broadcast),
});

}  // namespace
}  // namespace circleopt::algebra
