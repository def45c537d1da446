// Operators rewritten as plainer ones.
#include <algorithm>

#include "ir/constants.h"
#include "passes/layout/layout.h"

namespace circleopt::layout {
namespace {

using enum BuiltinOperator;
using namespace pattern;

// How far PADV2 is followed, up to what bounds its input and down to the pools that read it.
constexpr int kMaxSteps = 8;

bool is_never_negative(const Tensor* x) {
  for (int step = 0; step < kMaxSteps && x->producer() && x->producer()->is_checked; ++step) {
    const Op& op = *x->producer();
    if (op.activation() == Activation::RELU || op.activation() == Activation::RELU6) return true;
    if (op.code == RELU || op.code == RELU6 || op.code == RELU_0_TO_1 || op.code == LOGISTIC || op.code == ABS)
      return true;
    const bool selects = is_reshape(&op) || op.code == TRANSPOSE || op.code == SLICE || op.code == STRIDED_SLICE ||
                         op.code == PAD || op.code == MAX_POOL_2D;
    if (!selects) break;
    x = op.input(0);
  }
  return false;
}

// Whether each window of a pool holds an element from inside the margins. SAME adds margins of its own.
bool always_sees_inside(const Op& pool, const Shape& before, const Shape& after) {
  const bool same = pool.int_option("padding") == static_cast<int64_t>(Padding::SAME);
  const Shape window = {1, pool.int_option("filter_height"), pool.int_option("filter_width"), 1};
  for (size_t axis = 0; axis < window.size(); ++axis) {
    const int64_t size = window[axis];
    if (before[axis] + (same ? (size - 1) / 2 : 0) >= size || after[axis] + (same ? size / 2 : 0) >= size) return false;
  }
  return true;
}

// The TRANSPOSE that `op` amounts to, which a reshape does if it only moves axes of size 1.
std::optional<Order> as_transposition(const Op& op) {
  if (!is_reshape(&op)) return order_of(&op);
  const Shape &from = op.input(0)->shape, &to = op.output()->shape;
  Order order;
  for (int64_t dim : to) {
    int64_t axis = 0;
    const auto rank = static_cast<int64_t>(from.size());
    while (axis < rank && (!same_dim(from[axis], dim) || std::count(order.begin(), order.end(), axis))) ++axis;
    if (axis == rank) return std::nullopt;
    order.push_back(axis);
  }
  return order.size() == from.size() && moves_no_data(from, order) ? std::optional(order) : std::nullopt;
}

bool only_pools_see(const Tensor& padded, const Shape& before, const Shape& after, int steps = kMaxSteps) {
  return steps > 0 && !padded.is_output() &&
         std::all_of(padded.uses().begin(), padded.uses().end(), [&](const Use& use) {
           if (use.op->code == MAX_POOL_2D) return use.op->is_checked && always_sees_inside(*use.op, before, after);
           const std::optional<Order> order = as_transposition(*use.op);
           return order &&
                  only_pools_see(*use.op->output(), permuted(before, *order), permuted(after, *order), steps - 1);
         });
}

// A negative margin is as good as zeros where a maximum is taken of it and of something that is not negative.
bool is_hidden_by_pools(const Op& pad) {
  const auto margins = constant_ints(pad.input(1));
  if (!margins || element_count(pad.input(0)->shape) == 0 || !is_never_negative(pad.input(0))) return false;
  Shape before, after;
  for (size_t i = 0; i < margins->size(); ++i) (i % 2 ? after : before).push_back((*margins)[i]);
  return only_pools_see(*pad.output(), before, after);
}

Outcome padv2_to_pad(const Match& m, Rewriter& rewriter) {
  const Tensor &result = *m.root().output(), *value = m["value"];
  const std::optional<float> real = uniform_float(value);
  check_free_of_axes(result);
  const bool has_offset = result.is_quantized() && !result.quantization->zero_point.empty();
  const bool is_zero =
      !value || real == 0.0f || constant_int(value) == (has_offset ? result.quantization->zero_point[0] : 0);
  if (!is_zero && !(real && *real < 0 && is_hidden_by_pools(m.root())))
    return decline("it pads with another value than zero, and that may show in the result");
  return rewriter.op_like(result, PAD, {m["x"], m["margins"]});
}

Outcome splitv_to_split(const Match& m, Rewriter& rewriter) {
  const std::vector<Tensor*>& parts = m.root().outputs();
  const size_t axis = normalize_axis(constant_ints(m["axis"])->at(0), m["x"]->rank());
  std::vector<TensorInfo> results;
  for (const Tensor* part : parts) {
    if (part->shape[axis] <= 0 || part->shape[axis] != parts[0]->shape[axis])
      return decline("its parts are not provably of one size");
    results.push_back({.type = part->type, .quantization = part->quantization});
  }
  if (m["x"]->type == TensorType::INT64 || m["x"]->type == TensorType::BOOL)
    return decline("not every runtime can SPLIT ", m["x"]->type);
  Tensor* where = rewriter.int_scalar(static_cast<int64_t>(axis));
  return rewriter.add(Builder::info(SPLIT, {{"num_splits", parts.size()}}), {where, m["x"]}, results)->outputs();
}

RegisterPass substitute(std::string what, std::string help, Rule rule) {
  rule.pattern = rule.pattern.with_quantized();
  return RegisterPass({.name = "substitute_" + what, .help = std::move(help), .in_o1 = true, .rules = [=] {
                         return std::vector{rule};
                       }});
}

// `only_reshapes` tells the operators of that code which keep each element in its place.
RegisterPass to_reshape(std::string name, OpCode code, std::string which, bool (*only_reshapes)(const Op&)) {
  const auto is_candidate = [=](const Tensor& result) { return only_reshapes(*result.producer()); };
  const auto rewrite = [](const Match& m, Rewriter& rewriter) -> Outcome {
    check_stands_for(*m["x"], *m.root().output());
    return reshape_like(rewriter, m["x"], *m.root().output());
  };
  return substitute(name + "_to_reshape", "Spell " + which + " as a RESHAPE.",
                    {op(code, {any("x")}).where(is_candidate), rewrite});
}

bool always(const Op&) { return true; }
bool has_one_input(const Op& op) { return op.inputs().size() == 1; }
bool moves_only_ones(const Op& op) {
  const std::optional<Order> order = order_of(&op);
  return order && moves_no_data(op.input(0)->shape, *order);
}

const RegisterPass kPasses[] = {
    to_reshape("expand_dims", EXPAND_DIMS, "EXPAND_DIMS", always),
    to_reshape("pack", PACK, "a PACK of one tensor", has_one_input),
    to_reshape("squeeze", SQUEEZE, "SQUEEZE", always),
    to_reshape("strided_slice", STRIDED_SLICE, "a STRIDED_SLICE that takes every element", takes_everything),
    to_reshape("transpose", TRANSPOSE, "a TRANSPOSE that moves only axes of size 1", moves_only_ones),
    substitute(
        "padv2_to_pad",
        "Spell PADV2 as PAD if it pads with zero, or with a negative value that a MAX_POOL_2D after a RELU hides.",
        {op(PADV2, {any("x"), any("margins"), constant("value").or_absent()}), padv2_to_pad}),
    substitute("splitv_to_split", "Spell a SPLIT_V into equal parts as a SPLIT.",
               {op(SPLIT_V, {any("x"), constant(), constant("axis")}), splitv_to_split}),
};

}  // namespace
}  // namespace circleopt::layout
