// Operators whose results are known before the model runs become constants, by the interpreter's own kernels.
#include "passes/simplify/folding.h"

#include <algorithm>

#include "analysis/effects.h"
#include "analysis/shapes.h"
#include "ir/constants.h"
#include "ops/core/op.h"
#include "passes/priority.h"
#include "rewrite/driver.h"

namespace circleopt {
namespace {

using enum BuiltinOperator;

constexpr char kGeneralPass[] = "fold_constants";

const Option<int64_t> kGrowthLimit({"fold_growth_limit", "BYTES", "16384",
                                    "The most that folding one operator may add to the file."},
                                   parse_count);

bool is_known(const Tensor* tensor) {
  return !tensor || tensor->is_stored() || (tensor->known_elements && constant_ints(tensor));
}
bool has_known_inputs(const Op& op) { return std::all_of(op.inputs().begin(), op.inputs().end(), is_known); }

bool is_foldable(const Tensor& result) {
  const Op& op = *result.producer();
  if (op.code == RANK || (op.code == ZEROS_LIKE && result.has_static_shape())) return true;
  return has_known_inputs(op) || std::all_of(op.outputs().begin(), op.outputs().end(), is_known);
}

int64_t bytes_of(const Tensor& tensor) {
  return tensor.has_static_shape() ? (element_count(tensor.shape) * bit_width(tensor.type) + 7) / 8 : 0;
}

// The bytes that leave the file with `op`. A constant that is cut up by several operators is shared out among them.
int64_t freed_bytes(const Op& op) {
  constexpr size_t kMaxSharers = 1024;
  int64_t freed = 0;
  for (const Tensor* input : op.inputs()) {
    if (!input || input->is_output() || input->uses().size() > kMaxSharers) continue;
    const auto goes = [](const Use& use) { return use.op->callees.empty() && has_known_inputs(*use.op); };
    if (std::all_of(input->uses().begin(), input->uses().end(), goes))
      freed += static_cast<int64_t>(input->data.size() / input->uses().size());
  }
  return freed;
}

void check_growth(const Op& op, int64_t made, int64_t limit) {
  if (made <= limit) return;
  const int64_t growth = made - freed_bytes(op);
  require(growth <= limit, "its result would add ", growth, " bytes to the file, and --", kGrowthLimit.name, " is ",
          limit);
}

void check_stays_compressed(const Op& op, int64_t made) {
  for (const Tensor* input : op.inputs()) {
    if (!input || !input->is_stored() || made <= static_cast<int64_t>(input->data.size())) continue;
    if (input->sparsity)
      decline("it would expand the sparse constant ", quote(input->name), "; --fold_densify does that");
    if (op.code == DEQUANTIZE)
      decline("it would expand the ", input->type, " constant ", quote(input->name), "; --fold_dequantize does that");
    if (op.code == CAST && (input->type == TensorType::FLOAT16 || input->type == TensorType::BFLOAT16))
      decline("it would expand the ", input->type, " constant ", quote(input->name), "; --fold_cast does that");
  }
}

std::vector<Array> results_of(const Op& op, Rewriter& rewriter) {
  const Tensor &first = *op.output(), *x = op.input(0);
  if (op.code == RANK) return {{first.type, {}, Bytes::adopt(std::vector{static_cast<int32_t>(x->rank())})}};
  if (op.code == ZEROS_LIKE && !is_known(x)) {
    require(!first.is_quantized() && bit_width(first.type) > 0, "its zeros are quantized, or are not numbers");
    return {{first.type, first.shape, Bytes::adopt(std::vector<uint8_t>(bytes_of(first)))}};
  }
  if (!std::all_of(op.outputs().begin(), op.outputs().end(), is_known)) return evaluate_or_decline(op);
  std::vector<Array> results;
  for (const Tensor* output : op.outputs())
    results.push_back(
        {output->type, output->shape, rewriter.ints(*constant_ints(output), output->shape, output->type)->data});
  return results;
}

// A pass for one operator is asked for by name, so it expands what it must, unless the user has also set a limit.
Outcome fold(Op& op, Rewriter& rewriter, bool is_asked_for) {
  if (!op.callees.empty() || !is_pure(op) || !find_op_def(op)->run) return skip();
  int64_t made = 0;
  for (const Tensor* output : op.outputs()) {
    if (output->type == TensorType::VARIANT || output->type == TensorType::RESOURCE || output->is_variable)
      return skip();
    made += bytes_of(*output);
  }
  const Tensor* x = op.input(0);
  const bool reshapes = op.code == RESHAPE || op.code == SQUEEZE || op.code == EXPAND_DIMS;
  if (reshapes && x->is_constant() && op.output()->has_static_shape())
    return constant_like(rewriter, *op.output(), op.output()->shape, x->data);

  const bool is_limited = !is_asked_for || rewriter.context.options.is_given(kGrowthLimit);
  const int64_t limit = is_limited ? rewriter.context.options[kGrowthLimit] : INT64_MAX;
  if (!is_asked_for) check_stays_compressed(op, made);
  check_growth(op, made, limit);
  const std::vector<Array> results = results_of(op, rewriter);
  std::vector<Tensor*> values;
  made = 0;  // again, since the data may have decided the sizes
  for (const Array& result : results) {
    made += static_cast<int64_t>(result.data.size());
    values.push_back(constant_like(rewriter, *op.output(values.size()), result.shape, result.data));
  }
  check_growth(op, made, limit);
  return values;
}

Pattern foldable(Pattern root) { return root.with_activation().with_quantized().where(is_foldable); }

// A computed shape with one unknown dimension can be a constant with a -1.
Outcome fold_new_shape(const Match& match, Rewriter& rewriter) {
  const Tensor& old = *match.root().output();
  Shape request = old.shape;
  for (int64_t& dim : request) dim = std::max(dim, kUnknown);
  if (std::count(request.begin(), request.end(), kUnknown) > 1 || element_count(request) == 0) return skip();
  Tensor* value = rewriter.op_like(old, RESHAPE, {match["x"], rewriter.ints(request)}, {{"new_shape", request}});
  return same_shape(value->shape, old.shape) ? Outcome(value) : skip();  // or later proofs would lose a fact
}

const RegisterPass kPass({
    .name = kGeneralPass,
    .help = "Evaluate every operator whose inputs are constant, and shape arithmetic whose result is known; float16, "
            "quantized and sparse weights stay compressed.",
    .in_o1 = true,
    .priority = priority::kFoldConstants,
    .options = {&kGrowthLimit},
    .rules = folding_rules,
});

RegisterPass fold_only(std::string name, std::string what, Pattern root) {
  const auto rewrite = [](const Match& match, Rewriter& rewriter) { return fold(match.root(), rewriter, true); };
  return RegisterPass({
      .name = std::move(name),
      .help = "Evaluate " + what + ", however large the result.",
      .priority = priority::kFoldOneOperator,
      .rules = [=] { return std::vector<Rule>{{foldable(root), rewrite}}; },
  });
}

// -O1 has `fold_constants` in their place.
const RegisterPass kFamily[] = {
    fold_only("fold_add_v2", "the custom operator AddV2 on constants", pattern::custom("AddV2")),
    fold_only("fold_cast", "CAST of a constant", pattern::op(CAST)),
    fold_only("fold_densify", "DENSIFY, storing sparse weights dense", pattern::op(DENSIFY)),
    fold_only("fold_dequantize", "DEQUANTIZE of a constant, storing it as float32", pattern::op(DEQUANTIZE)),
    fold_only("fold_dwconv", "DEPTHWISE_CONV_2D on constants", pattern::op(DEPTHWISE_CONV_2D)),
    fold_only("fold_fully_connected", "FULLY_CONNECTED on constants", pattern::op(FULLY_CONNECTED)),
    fold_only("fold_gather", "GATHER on constants", pattern::op(GATHER)),
    fold_only("fold_mul", "MUL of constants", pattern::op(MUL)),
    fold_only("fold_reshape", "RESHAPE of a constant", pattern::op(RESHAPE)),
    fold_only("fold_shape", "SHAPE of a tensor whose shape is static", pattern::op(SHAPE)),
    fold_only("fold_sparse_to_dense", "SPARSE_TO_DENSE on constants", pattern::op(SPARSE_TO_DENSE)),
    fold_only("fold_squeeze", "SQUEEZE of a constant", pattern::op(SQUEEZE)),
};

}  // namespace

std::vector<Rule> folding_rules() {
  using namespace pattern;
  const Pattern computed_shape = any().where([](const Tensor& shape) { return !is_known(&shape); });
  return {{foldable(op_among({})), [](const Match& m, Rewriter& r) { return fold(m.root(), r, false); }},
          {op(RESHAPE, {any("x"), computed_shape.where([](const Tensor& t) { return t.known_elements.has_value(); })})
               .with_quantized(),
           fold_new_shape}};
}

bool fold_constants(Model& model, Context& context) {
  std::vector<Event>& events = context.report.events;
  const auto is_outdated = [](const Event& e) { return e.kind == Event::Kind::kDeclined && e.pass == kGeneralPass; };
  for (bool changed = false;; changed = true) {
    const size_t first = events.size();
    if (!apply_rules(model, {&*kPass}, context)) return changed;
    events.erase(std::remove_if(events.begin() + first, events.end(), is_outdated), events.end());
    infer_shapes(model);
  }
}

}  // namespace circleopt
