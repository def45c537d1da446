// The last resort for an operator that has no kernel for its type: it computes in float.
//
//   int8 -> LOGISTIC -> int8     =>   int8 -> DEQUANTIZE -> LOGISTIC -> QUANTIZE -> int8
//   bool -> GATHER -> bool       =>   bool -> CAST -> GATHER -> CAST -> bool
#include <algorithm>
#include <cmath>

#include "analysis/effects.h"
#include "ops/core/fixed_point.h"
#include "ops/core/op.h"
#include "targets/kernel_list.h"
#include "targets/legalize/rules.h"

namespace circleopt {
namespace {

using enum BuiltinOperator;

bool has_scale(const Tensor* x) { return x && x->type != TensorType::FLOAT32 && x->is_quantized(); }

// `op` on other operands, with float results in place of those for which `converted` holds.
template <class Test>
std::vector<Tensor*> in_float(Builder& b, const Op& op, const std::vector<Tensor*>& operands, Test converted) {
  OpInfo info = op;
  info.version = 0;
  if (op.code == CONV_2D || op.code == FULLY_CONNECTED || op.code == TRANSPOSE_CONV)
    info.set_option({"quantized_bias_type", TensorType::FLOAT32});
  std::vector<TensorInfo> results;
  for (const Tensor* old : op.outputs()) results.push_back({.type = converted(old) ? TensorType::FLOAT32 : old->type});
  return b.add(info, operands, results)->outputs();
}

// Whether the quantized operator stands for the float one. The others work on the integers, whatever their scale.
bool computes_real_values(const Op& op) {
  constexpr OpCode kOnIntegers[] = {CAST, FLOOR_DIV, FLOOR_MOD, SIGN, NEG, ZEROS_LIKE, DEQUANTIZE};
  constexpr OpCode kCopying[] = {AVERAGE_POOL_2D,
                                 MAX_POOL_2D,
                                 MAXIMUM,
                                 MINIMUM,
                                 ONE_HOT,
                                 PAD,
                                 PADV2,
                                 SELECT,
                                 SELECT_V2,
                                 SPLIT,
                                 RESIZE_BILINEAR,
                                 RESIZE_NEAREST_NEIGHBOR,
                                 DYNAMIC_UPDATE_SLICE,
                                 FILL};
  const OpDef* def = find_op_def(op);
  if (!def || !is_pure(op) || !op.callees.empty() ||
      std::count(std::begin(kOnIntegers), std::end(kOnIntegers), op.code))
    return false;
  const bool copies = (def->is(kMovesData) && op.code != CONCATENATION) ||
                      std::count(std::begin(kCopying), std::end(kCopying), op.code);
  return !copies || one_quantization(op).empty();
}

Outcome relu_as_sum(const Op& op, Rewriter& b) {
  if (!has_scale(op.input(0))) return skip();
  const Activation activation = op.code == RELU    ? Activation::RELU
                                : op.code == RELU6 ? Activation::RELU6
                                                   : Activation::RELU_N1_TO_1;
  Tensor* sum = clamped_by_sum(b, op.input(0), *op.output(), activation);
  return runs(b, sum) ? Outcome(sum) : skip();
}

bool compares_int8(const Op& op) {
  constexpr OpCode kComparisons[] = {EQUAL, NOT_EQUAL, LESS, LESS_EQUAL, GREATER, GREATER_EQUAL};
  return std::ranges::count(kComparisons, op.code) && op.input(0)->type == TensorType::INT8 && has_scale(op.input(1));
}

// TFLite rounds both sides of an INT8 comparison to multiples of 1/256, so values that are closer may count as equal.
// A table gives the same answers at such near ties. `real` is `stored`, dequantized.
Tensor* as_compared(Builder& b, Tensor* real, const Tensor& stored) {
  const float scale = stored.quantization->scale[0];
  const std::vector<int64_t>& zero_points = stored.quantization->zero_point;
  const int32_t zero_point = zero_points.empty() ? 0 : saturate<int8_t>(zero_points[0]);
  require(stored.quantization->scale.size() == 1 && std::isnormal(scale), "its operands need one scale each");
  const Multiplier multiplier(scale);
  std::vector<float> table;
  for (int32_t x = INT8_MIN; x <= INT8_MAX; ++x)
    table.push_back(static_cast<float>(multiplier.apply((x - zero_point) * 256)));
  // The CAST truncates, hence the half.
  Tensor* place = b.op(ADD, {b.op(DIV, {real, b.scalar(scale)}), b.scalar(zero_point - INT8_MIN + 0.5f)});
  return b.op(GATHER, {b.floats(table, {std::ssize(table)}), cast(b, place, TensorType::INT32)});
}

Outcome dequantize_around(const Op& op, Rewriter& b) {
  if (!has_scale(data_operand(op)) || !computes_real_values(op)) return skip();
  std::vector<Tensor*> operands = op.inputs();
  for (Tensor*& operand : operands) {
    if (!has_scale(operand)) continue;
    operand = b.op_like({}, DEQUANTIZE, {operand});
    const Op& dequantize = *operand->producer();
    if (reads_only_constants(dequantize)) {
      operand = b.constant(TensorType::FLOAT32, operand->shape, evaluate_or_decline(dequantize)[0].data);
    } else if (!runs(b, operand)) {
      return skip();
    }
  }
  for (size_t i = 0; compares_int8(op) && i < operands.size(); ++i)
    operands[i] = as_compared(b, operands[i], *op.input(i));
  std::vector<Tensor*> results = op.code == QUANTIZE ? operands : in_float(b, op, operands, has_scale);
  for (size_t i = 0; i < results.size(); ++i) {
    if (!has_scale(op.output(i))) continue;
    results[i] = b.op_like(*op.output(i), QUANTIZE, {results[i]});
    if (!runs(b, results[i])) return skip();
  }
  b.warn(b.context.target().obstacle(op) + ", so it now computes in float");
  return Outcome(results).saying("float, between DEQUANTIZE and QUANTIZE");
}

// Floats hold these exactly, so moving or comparing them changes nothing.
Outcome cast_around(const Op& op, Rewriter& b) {
  const Tensor* data = data_operand(op);
  const bool is_exact = op.code == SELECT_V2 || op.code == EQUAL || op.code == NOT_EQUAL || op.code == SPLIT ||
                        op.code == ARG_MAX || op.code == ARG_MIN ||
                        (find_op_def(op) && find_op_def(op)->is(kMovesData));
  if (!data || !is_exact || !(types::of(*data) & (types::kBool | types::kPlainSmall))) return skip();
  std::vector<Tensor*> operands = op.inputs();
  for (size_t i = op.code == SELECT_V2; i < operands.size(); ++i)
    if (operands[i] && operands[i]->type == data->type) operands[i] = cast(b, operands[i], TensorType::FLOAT32);
  const bool compares = op.code == EQUAL || op.code == NOT_EQUAL;
  std::vector<Tensor*> results =
      in_float(b, op, operands, [&](const Tensor* old) { return !compares && old->type == data->type; });
  for (size_t i = 0; i < results.size(); ++i) results[i] = cast(b, results[i], op.output(i)->type);
  return results;
}

// A CAST to or from BOOL is a comparison or a choice.
Outcome cast_of_bools(const Op& op, Rewriter& b) {
  Tensor* x = op.input(0);
  const TensorType type = op.output()->type;
  if (x->type == type) return x;
  if (type == TensorType::BOOL) return b.op(NOT_EQUAL, {x, scalar_like(b, x, 0)});
  if (x->type != TensorType::BOOL) return skip();
  return cast(b, b.op(SELECT_V2, {x, b.scalar(1), b.scalar(0)}), type);
}

}  // namespace

std::vector<Rule> type_rules() {
  return {lowering_rule({RELU, RELU6, RELU_N1_TO_1}, relu_as_sum), lowering_rule({}, dequantize_around),
          lowering_rule({}, cast_around), lowering_rule({CAST}, cast_of_bools)};
}

}  // namespace circleopt
