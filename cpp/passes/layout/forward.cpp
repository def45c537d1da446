// Moves reshapes and transposes towards the outputs, past operators that do not mind, so that they meet and cancel.
#include <algorithm>

#include "passes/layout/relayout.h"
#include "passes/priority.h"

namespace circleopt::layout {
namespace {

using enum BuiltinOperator;
using namespace pattern;

constexpr Guard kNoGain = {"nothing would then cancel or fuse"};
constexpr Guard kCopiesConstant = {"a shared constant would be stored twice"};

// The kind of operator that is moved.
struct Mover {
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

constexpr Mover kReshape = {is_reshape, passes_reshape};
constexpr Mover kTranspose = {is_transpose, passes_transpose};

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
void check_move(const Op& op, const Tensor& operand, const Op& moved, const Mover& mover, const Rewriter& rewriter) {
  if (operand.is_output()) decline(quote(operand.name), " is also an output");
  if (!is_read_only_by(operand, op)) decline(quote(operand.name), " has another user");
  const Tensor* source = operand.producer()->input(0);
  if (!meets_another(&op, mover) && !suits_layer_before(moved, *source))
    rewriter.hold_back(kNoGain, "nothing would cancel or fuse");
  // A pile that grew as it went would make the time quadratic.
  constexpr int kMaxInARow = 4;
  for (int row = 1; is_reshape(source->producer()) || is_transpose(source->producer());
       source = source->producer()->input(0))
    require(++row <= kMaxInARow, "more than ", kMaxInARow, " layout operators stand in a row before it");
}

Outcome forward_reshape(const Match& m, Rewriter& rewriter) {
  const Op& op = m.root();
  const Tensor& operand = *moved_operand(op, kReshape);
  Tensor* result = in_shape_of(rewriter, op, *operand.producer()->input(0));
  check_move(op, operand, *result->producer(), kReshape, rewriter);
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
  check_stands_for(*m["x"], *m["reshaped"]);
  check_free_of_axes(*mean.output());
  const Op& moved = *rewriter.copy(mean, {m["x"], rewriter.ints(axes)});
  if (const Target& target = rewriter.context.target(); !target.runs(moved))
    decline(target.name, " cannot run the result: ", target.obstacle(moved));
  check_move(mean, *m["reshaped"], moved, kReshape, rewriter);
  return reshape_like(rewriter, moved.output(), *mean.output());
}

Outcome forward_transpose(const Match& m, Rewriter& rewriter) {
  constexpr size_t kMaxBytesToCopy = 1024;
  const Op& op = m.root();
  const Tensor& operand = *moved_operand(op, kTranspose);
  const Order order = *order_of(operand.producer());
  if (element_count(operand.shape) == 1) return decline("the TRANSPOSE has one element, so it moves nothing");
  for (const Tensor* input : op.inputs())
    if (input && input->data.size() > kMaxBytesToCopy && !is_read_only_by(*input, op))
      rewriter.hold_back(kCopiesConstant,
                         text("the constant ", quote(input->name), " has another user, so it would be stored twice"));
  const auto [results, back] = in_order(rewriter, op, inverse(order), [&](Tensor* input) {
    if (order_of(input->producer()) != order)
      decline(quote(input->name), " is neither a constant nor transposed alike");
    check_stands_for(*input->producer()->input(0), *input);
    check_free_of_axes(*input);
    return input->producer()->input(0);
  });
  check_move(op, operand, *results[0]->producer(), kTranspose, rewriter);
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

const RegisterPass kForwardReshape({
    .name = "forward_reshape_to_unaryop",
    .help = "Move a RESHAPE past an elementwise operator, or past a MEAN over the last axes.",
    .in_o1 = true,
    .priority = priority::kForwardLayout,
    .guards = {&kNoGain},
    .rules = reshape_rules,
});

const RegisterPass kForwardTranspose({
    .name = "forward_transpose_op",
    .help = "Move a TRANSPOSE past an elementwise operator, a pad or a CONCATENATION.",
    .in_o1 = true,
    .priority = priority::kForwardLayout,
    .guards = {&kNoGain, &kCopiesConstant},
    .rules = [] { return std::vector<Rule>{{after(kTranspose), forward_transpose}}; },
});

}  // namespace
}  // namespace circleopt::layout
