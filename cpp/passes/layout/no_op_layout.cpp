// Casts, reshapes, slices, splits and transposes that leave their input as it is.
#include <algorithm>

#include "passes/layout/relayout.h"
#include "passes/priority.h"

namespace circleopt::layout {
namespace {

using enum BuiltinOperator;
using namespace pattern;

// The rule that drops `root`, whose input is "x", wherever `is_no_op` holds of it.
Rule drop_if(Pattern root, bool (*is_no_op)(const Op&)) {
  return {root.with_quantized().where([=](const Tensor& result) { return is_no_op(*result.producer()); }),
          [](const Match& m, Rewriter&) -> Outcome {
            check_stands_for(*m["x"], *m.root().output());
            return m["x"];
          }};
}

bool keeps_type(const Op& op) { return op.input(0)->type == op.output()->type; }
bool keeps_shape(const Op& op) { return same_shape(op.input(0)->shape, op.output()->shape); }
bool has_one_result(const Op& op) { return op.outputs().size() == 1; }

bool keeps_order(const Op& op) {
  const std::optional<Order> order = order_of(&op);
  return order && moves_no_data(op.input(0)->shape, *order) && keeps_shape(op);
}

bool slices_nothing_off(const Op& op) { return takes_everything(op) && keeps_shape(op); }

// RESHAPE, an elementwise operator, and a RESHAPE back.
Outcome drop_reshapes_around(const Match& m, Rewriter& rewriter) {
  const Op& inner = *m.op("inner");
  for (const Tensor* operand : inner.inputs()) {
    if (!is_reshape(operand->producer()) || !same_shape(operand->shape, inner.output()->shape)) continue;
    const Tensor& source = *operand->producer()->input(0);
    if (same_shape(source.shape, m.root().output()->shape)) return in_shape_of(rewriter, inner, source);
  }
  return skip();
}

bool works_on_reshaped(const Tensor& result) {
  const Op& op = *result.producer();
  return is_elementwise(op) &&
         std::any_of(op.inputs().begin(), op.inputs().end(), [](auto* input) { return is_reshape(input->producer()); });
}

// A transposition with no axes of size 1, and with the axes that stay neighbours joined. Two that are equal in this
// form move the elements of an array alike.
struct Shuffle {
  Shape sizes;  // of the input
  Order order;
};

Shuffle shuffle_of(const Shape& shape, Order order) {
  std::erase_if(order, [&](int64_t axis) { return shape[axis] == 1; });
  Shuffle shuffle;
  std::vector<int64_t> heads;  // the first axis of each run
  for (int64_t axis = 0, last = -1; axis < static_cast<int64_t>(shape.size()); ++axis) {
    if (shape[axis] == 1) continue;
    const auto place = std::find(order.begin(), order.end(), axis);
    if (place == order.begin() || place[-1] != last) {
      heads.push_back(axis);
      shuffle.sizes.push_back(1);
    }
    shuffle.sizes.back() = element_count({shuffle.sizes.back(), shape[axis]});
    last = axis;
  }
  for (int64_t axis : order)
    if (const auto head = std::find(heads.begin(), heads.end(), axis); head != heads.end())
      shuffle.order.push_back(head - heads.begin());
  return shuffle;
}

// TRANSPOSE, RESHAPE, and a TRANSPOSE that puts the elements back in their first order.
Outcome drop_transposes_around(const Match& m, Rewriter& rewriter) {
  const Shuffle undo = shuffle_of(m["first"]->shape, inverse(*order_of(m.op("first"))));
  const Shuffle second = shuffle_of(m["reshaped"]->shape, *order_of(&m.root()));
  // Both have the same number of elements, so one unknown size follows from the others.
  if (undo.order != second.order || undo.sizes != second.sizes ||
      std::count(undo.sizes.begin(), undo.sizes.end(), kUnknown) > 1)
    return decline("the second TRANSPOSE does not provably undo the first");
  check_stands_for(*m["x"], *m.root().output());
  return reshape_like(rewriter, m["x"], *m.root().output());
}

RegisterPass remove_unnecessary(std::string what, std::string help, std::function<std::vector<Rule>()> rules) {
  return RegisterPass({.name = "remove_unnecessary_" + what,
                       .help = std::move(help),
                       .in_o1 = true,
                       .priority = priority::kRemoveNoOp,
                       .rules = rules});
}

const RegisterPass kPasses[] = {
    remove_unnecessary("cast", "Drop a CAST to the type that its input has.",
                       [] { return std::vector{drop_if(op(CAST, {any("x")}), keeps_type)}; }),
    remove_unnecessary("reshape",
                       "Drop a RESHAPE to the shape that its input has, and two that cancel around an elementwise "
                       "operator.",
                       [] {
                         const Pattern inner = op_among({}).where(works_on_reshaped).with_activation().with_quantized();
                         return std::vector{
                             drop_if(op(RESHAPE, {any("x")}), keeps_shape),
                             Rule{op(RESHAPE, {inner.as("inner")}).with_quantized(), drop_reshapes_around}};
                       }),
    remove_unnecessary("slice", "Drop a SLICE that takes all of its input.",
                       [] { return std::vector{drop_if(op(SLICE, {any("x")}), slices_nothing_off)}; }),
    remove_unnecessary("split", "Drop a SPLIT or SPLIT_V into one part.",
                       [] {
                         return std::vector{drop_if(op(SPLIT, {any(), any("x")}), has_one_result),
                                            drop_if(op(SPLIT_V, {any("x")}), has_one_result)};
                       }),
    remove_unnecessary("strided_slice", "Drop a STRIDED_SLICE that takes all of its input, in its shape.",
                       [] { return std::vector{drop_if(op(STRIDED_SLICE, {any("x")}), slices_nothing_off)}; }),
    remove_unnecessary("transpose", "Drop a TRANSPOSE that changes nothing, and two that cancel around a RESHAPE.",
                       [] {
                         const Pattern reshaped = any_reshape(any_transpose(any("x")).shared().as("first")).shared();
                         return std::vector{drop_if(op(TRANSPOSE, {any("x")}), keeps_order),
                                            Rule{any_transpose(reshaped.as("reshaped")), drop_transposes_around}};
                       }),
};

}  // namespace
}  // namespace circleopt::layout
