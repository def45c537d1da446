// The rules that preparation.h describes.
#include "quantization/preparation.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "analysis/shapes.h"
#include "ir/constants.h"
#include "recurrent/lower/forms.h"
#include "recurrent/lower/kept_state.h"
#include "rewrite/driver.h"
#include "rewrite/views.h"
#include "targets/legalize/hybrid.h"

namespace circleopt::quantization {
namespace {

using enum BuiltinOperator;
using namespace pattern;

void run_rules(Model& model, const std::vector<Rule>& rules, const Target* target) {
  const Pass pass = {.name = "quantize", .rules = [&] { return rules; }};
  Context context = {.requested_target = target};
  infer_shapes(model);
  run_passes(model, {&pass}, context);
}

bool is_narrow_constant(const Tensor* tensor) {
  if (!tensor || !tensor->is_constant()) return false;
  const bool is_small_integer = tensor->type == TensorType::INT8 || tensor->type == TensorType::INT4;
  return tensor->type == TensorType::FLOAT16 || (is_small_integer && tensor->is_quantized());
}

Rule widening_rule() {
  using Widened = std::unordered_map<const Tensor*, Tensor*>;
  const auto rewrite = [widened = std::make_shared<Widened>()](const Match& match, Rewriter& rewriter) -> Outcome {
    const Op& root = match.root();
    std::vector<Tensor*> operands = root.inputs();
    if ((root.code == CUSTOM && !is_recurrent_layer(root)) || root.output()->type != TensorType::FLOAT32) return skip();
    if (std::none_of(operands.begin(), operands.end(), is_narrow_constant)) return skip();
    for (Tensor*& operand : operands) {
      if (!is_narrow_constant(operand)) continue;
      Tensor*& wide = (*widened)[operand];
      if (!wide || wide->is_erased()) wide = stored_as_float(rewriter, operand);
      wide->name = operand->name;
      operand = wide;
    }
    Op* made = rewriter.copy(root, operands);
    if (root.code == FULLY_CONNECTED || root.code == BATCH_MATMUL)
      made->set_option({"asymmetric_quantize_inputs", false});
    return made->outputs();
  };
  const Pattern layer = op_among({BATCH_MATMUL, CONV_2D, CUSTOM, DEPTHWISE_CONV_2D, FULLY_CONNECTED, TRANSPOSE_CONV});
  return {layer.with_activation().with_quantized(), rewrite};
}

Outcome state_in_variables(const Match& match, Rewriter& rewriter) {
  if (!is_recurrent_layer(match.root())) return skip();
  const RecurrentLayer layer = RecurrentLayer::of(match.root());
  // Where there are none, the target's lowering drops the state, and warns of that.
  if (!layer.keeps_state() || !rewriter.context.target().has_kernel(VAR_HANDLE)) return skip();
  return move_state_out(rewriter, layer);
}

Outcome quotient_as_product(const Match& match, Rewriter& rewriter) {
  constexpr float kLeastDivisor = 1e-30f;
  const std::span<const float> divisors = *constant_floats(match["y"]);
  std::vector<float> factors;
  for (const float divisor : divisors) {
    if (!(std::abs(divisor) > kLeastDivisor)) return skip();
    factors.push_back(1 / divisor);
  }
  return rewriter.op(MUL, {match["x"], rewriter.floats(std::move(factors), match["y"]->shape)},
                     {{"fused_activation_function", match.root().activation()}});
}

// FULLY_CONNECTED has a scale for each channel, and BATCH_MATMUL only one.
Outcome matmul_as_dense(const Match& match, Rewriter& rewriter) {
  const Op& root = match.root();
  Tensor* weights = match["y"];
  if (weights->rank() != 2 || element_count(weights->shape) == 0 || root.int_option("adjoint_lhs")) return skip();
  if (!root.int_option("adjoint_rhs")) {
    const Tensor* transposed = rewriter.op(TRANSPOSE, {weights, rewriter.ints({1, 0})});
    weights =
        constant_like(rewriter, *weights, transposed->shape, evaluate_or_decline(*transposed->producer())[0].data);
    weights->name = match["y"]->name;
  }
  return rewriter.op(FULLY_CONNECTED, {match["x"], weights, nullptr}, {{"keep_num_dims", true}});
}

// TFLite Micro's kernel pads with the integer 0, and not with the zero point.
Outcome pad_before_space_to_batch(const Match& match, Rewriter& rewriter) {
  Tensor* x = match["x"];
  const std::vector<int64_t> padding = *constant_ints(match["padding"]);
  const std::vector<int64_t> none(padding.size());
  if (padding == none || !x->ranked) return skip();
  std::vector<int64_t> widths(2 * x->rank());
  std::copy(padding.begin(), padding.end(), widths.begin() + 2);
  Tensor* padded = rewriter.op(PAD, {x, rewriter.ints(widths, {static_cast<int64_t>(x->rank()), 2})});
  return rewriter.op(SPACE_TO_BATCH_ND, {padded, match["block"], rewriter.ints(none, match["padding"]->shape)});
}

}  // namespace

void expose_layers(Model& model, const Target& target) {
  const Rule state = {op(CUSTOM).with_quantized(), state_in_variables};
  run_rules(model, {composite_to_layer_rule(), widening_rule(), state}, &target);
}

void rewrite_for_integers(Model& model) {
  const Pattern x = any("x").where([](const Tensor& tensor) { return tensor.type == TensorType::FLOAT32; });
  const auto negation = [](const Match& match, Rewriter& rewriter) {
    return rewriter.op(MUL, {match["x"], rewriter.scalar(-1)});
  };
  const auto square = [](const Match& match, Rewriter& rewriter) { return rewriter.op(MUL, {match["x"], match["x"]}); };
  run_rules(model,
            {{op(DIV, {x, float_constant("y")}).with_activation(), quotient_as_product},
             {op(BATCH_MATMUL, {x, float_constant("y")}), matmul_as_dense},
             {op(SPACE_TO_BATCH_ND, {x, any("block"), constant("padding")}), pad_before_space_to_batch},
             {op(NEG, {x}), negation},
             {op(SQUARE, {x}), square}},
            nullptr);
}

}  // namespace circleopt::quantization
