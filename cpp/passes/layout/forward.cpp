// Moves reshapes and transposes towards the outputs, past operators that do not mind, so that they meet and cancel.
#include <algorithm>

#include "passes/layout/relayout.h"

namespace circleopt::layout {
namespace {

using enum BuiltinOperator;
using namespace pattern;

constexpr char kForwardReshape[] = "forward_reshape_to_unaryop", kForwardTranspose[] = "forward_transpose_op";

// The kind of operator that is moved.
struct Mover {
  std::string_view pass;
  bool (*is_one)(const Op*);
  bool (*can_pass)(const Op&);
};

bool is_transpose(const Op* op) { return order_of(op).has_value(); }

// A mover that passed a CAST or the like would have to handle another type, which may be wider or have no kernel.
bool keeps_type(const Op& op) { return op.inputs().back()->type == op.output()->type; }
bool passes_reshape(const Op& op) { return is_elementwise(op) && keeps_type(op); }
bool passes_transpose(const Op& op) {
  const bool joins_or_pads = op.code == CONCATENATION || op.code == PAD || op.code == PADV2 || op.code == MIRROR_PAD;
  return passes_reshape(op) || (joins_or_pads && takes_any_order(op));
}

constexpr Mover kReshape = {kForwardReshape, is_reshape, passes_reshape};
constexpr Mover kTranspose = {kForwardTranspose, is_transpose, passes_transpose};

bool is_read_only_by(const Tensor& tensor, const Op& op) {
  return !tensor.is_output() &&
         std::all_of(tensor.uses().begin(), tensor.uses().end(), [&](Use use) { return use.op == &op; });
}

// The operand of `op` that a mover gives it at full size. One with no other user is best, since it then goes.
Tensor* moved_operand(const Op& op, const Mover& mover) {
  const bool broadcasts = is_elementwise(op);
  Tensor* found = nullptr;
  for (size_t i = 0; i < op.inputs().size(); ++i) {
    Tensor* operand = op.input(i);
    if (!is_data_operand(op, i) || !mover.is_one(operand->producer())) continue;
    if (broadcasts && !same_shape(operand->shape, op.output()->shape)) continue;
    if (is_read_only_by(*operand, op)) return operand;
    found = operand;
  }
  return found;
}

// Whether, past `op`, the mover comes to something that it merges with.
bool meets_another(const Op* op, const Mover& mover) {
  constexpr int kLookAhead = 32;
  for (int step = 0; step < kLookAhead; ++step) {
    const auto is_moved = [&](const Tensor* input) { return input && mover.is_one(input->producer()); };
    if (std::count_if(op->inputs().begin(), op->inputs().end(), is_moved) > (step == 0)) return true;
    const Tensor& result = *op->output();
    if (result.uses().empty()) return false;
    const auto merges = [&](Use use) {
      return mover.is_one(use.op) || (&mover == &kTranspose && use.op->code == MEAN);
    };
    if (!result.is_output() && std::any_of(result.uses().begin(), result.uses().end(), merges)) return true;
    op = result.uses()[0].op;
    if (!is_read_only_by(result, *op) || !mover.can_pass(*op)) return false;
  }
  return false;
}

// Whether `moved`, an operator that has just been built, is a scale, a shift or a clamp for the layer before it.
bool suits_layer_before(const Op& moved, const Tensor& source) {
  const Op* layer = source.producer();
  if (!layer || layer->activation() != Activation::NONE) return false;
  if (layer->code != CONV_2D && layer->code != DEPTHWISE_CONV_2D && layer->code != TRANSPOSE_CONV &&
      layer->code != FULLY_CONNECTED)
    return false;
  if (moved.code == RELU || moved.code == RELU6 || moved.code == RELU_N1_TO_1) return true;
  const auto is_per_channel = [](const Tensor* t) {
    return t->is_constant() && (t->shape.empty() || element_count(t->shape) == t->shape.back());
  };
  return (moved.code == ADD || moved.code == SUB || moved.code == MUL || moved.code == DIV) &&
         std::any_of(moved.inputs().begin(), moved.inputs().end(), is_per_channel);
}

// That the mover which gives `operand` may go past `op`, as `moved` does. Under -O1 it moves only for a gain, since it
// might otherwise come between operators that could be fused.
void check_move(const Op& op, const Tensor& operand, const Op& moved, const Mover& mover, const Context& context) {
  if (operand.is_output()) fail(quote(operand.name), " is also an output");
  if (!is_read_only_by(operand, op)) fail(quote(operand.name), " has another user");
  const Tensor* source = operand.producer()->input(0);
  if (!context.is_named(mover.pass) && !meets_another(&op, mover) && !suits_layer_before(moved, *source))
    fail("nothing would cancel or fuse; name --", mover.pass, " to move it all the same");
  // A pile that grew as it went would make the time quadratic.
  constexpr int kMaxInARow = 4;
  for (int row = 1; is_reshape(source->producer()) || is_transpose(source->producer());
       source = source->producer()->input(0))
    check(++row <= kMaxInARow, "more than ", kMaxInARow, " layout operators stand in a row before it");
}

Outcome forward_reshape(const Match& m, Rewriter& rewriter) {
  const Op& op = m.root();
  const Tensor& operand = *moved_operand(op, kReshape);
  Tensor* result = in_shape_of(rewriter, op, *operand.producer()->input(0));
  check_move(op, operand, *result->producer(), kReshape, rewriter.context);
  return reshape_like(rewriter, result, *op.output());
}

// A MEAN over the last axes does not mind how the others are grouped.
Outcome forward_reshape_past_mean(const Match& m, Rewriter& rewriter) {
  const Op& mean = m.root();
  const Shape &from = m["x"]->shape, &to = m["reshaped"]->shape;
  const std::vector<bool> reduced = reduced_axes(mean);
  const size_t count = std::count(reduced.begin(), reduced.end(), true);
  std::vector<int64_t> axes;
  for (size_t i = count; i > 0; --i) {
    if (!reduced[to.size() - i] || i > from.size() || !same_dim(from[from.size() - i], to[to.size() - i]))
      return decline("the MEAN reduces other axes than last ones which the RESHAPE leaves as they are");
    axes.push_back(static_cast<int64_t>(from.size() - i));
  }
  if (rewriter.context.target == Target::kOnertMicro && from.size() == 3 && count == 1)
    return decline("onert-micro fails on a MEAN over one of three axes");
  check_stands_for(*m["x"], *m["reshaped"]);
  check_free_of_axes(*mean.output());
  const Op& moved = *rewriter.copy(mean, {m["x"], rewriter.ints(axes)});
  check_move(mean, *m["reshaped"], moved, kReshape, rewriter.context);
  return reshape_like(rewriter, moved.output(), *mean.output());
}

Outcome forward_transpose(const Match& m, Rewriter& rewriter) {
  constexpr size_t kMaxBytesToCopy = 1024;
  const Op& op = m.root();
  const Tensor& operand = *moved_operand(op, kTranspose);
  const Order order = *order_of(operand.producer());
  if (element_count(operand.shape) == 1) return decline("the TRANSPOSE has one element, so it moves nothing");
  for (const Tensor* input : op.inputs())
    if (input && input->data.size() > kMaxBytesToCopy && !is_read_only_by(*input, op) &&
        !rewriter.context.is_named(kForwardTranspose))
      return decline("the constant ", quote(input->name), " has another user, so it would be stored twice");
  const auto [results, back] = in_order(rewriter, op, inverse(order), [&](Tensor* input) {
    if (order_of(input->producer()) != order) fail(quote(input->name), " is neither a constant nor transposed alike");
    check_stands_for(*input->producer()->input(0), *input);
    check_free_of_axes(*input);
    return input->producer()->input(0);
  });
  check_move(op, operand, *results[0]->producer(), kTranspose, rewriter.context);
  return transposed(rewriter, results[0], back);
}

Pattern after(const Mover& mover) {
  return op_among({}).with_activation().with_quantized().where([&mover](const Tensor& result) {
    return mover.can_pass(*result.producer()) && moved_operand(*result.producer(), mover);
  });
}

std::vector<Rule> reshape_rules() {
  return {{after(kReshape), forward_reshape},
          {op(MEAN, {any_reshape(any("x")).as("reshaped"), constant()}).with_quantized(), forward_reshape_past_mean}};
}

constexpr int kPriority = -10;  // an operator that can be fused where it stands need not be passed

const RegisterPass kPasses[] = {
    RegisterPass({.name = kForwardReshape,
                  .help =
                      "Move a RESHAPE past an elementwise operator, or a MEAN over the last axes; -O1 alone does so "
                      "only if something then cancels or fuses.",
                  .in_o1 = true,
                  .priority = kPriority,
                  .rules = reshape_rules}),
    RegisterPass({.name = kForwardTranspose,
                  .help = "Move a TRANSPOSE past an elementwise operator, a pad or a CONCATENATION; -O1 alone does so "
                          "only if something then cancels or fuses.",
                  .in_o1 = true,
                  .priority = kPriority,
                  .rules = [] { return std::vector<Rule>{{after(kTranspose), forward_transpose}}; }}),
};

}  // namespace
}  // namespace circleopt::layout
