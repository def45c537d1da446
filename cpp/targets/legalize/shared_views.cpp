// LiteRT gives a view (RESHAPE and the like) its operand's buffer, and lets some elementwise operators write over an
// operand. It counts the consumers of that operand and of the buffer's first owner, but not those of a tensor between
// the two. Here MUL destroys m, which SUM has yet to read:
//
//   a -> ADD -> m -> RESHAPE -> MUL            a -> ADD -> m -> RESHAPE -> SLICE (a copy) -> MUL
//               '--> SUM                 =>                '--> SUM
//
// The order of the consumers is not looked at, since a delegate changes it.
#include "targets/legalize/shared_views.h"

#include <algorithm>

#include "ir/verify.h"
#include "rewrite/pass.h"

namespace circleopt {
namespace {

using enum BuiltinOperator;

const std::vector<OpCode> kInPlace = {ADD, SUB, MUL, DIV, SOFTMAX, DYNAMIC_UPDATE_SLICE};

bool is_view(const Op* op) {
  return op && (op->code == RESHAPE || op->code == SQUEEZE || op->code == EXPAND_DIMS || op->code == BITCAST);
}

// Whether `op` may write its result over that operand. A graph's inputs and outputs keep buffers of their own.
bool may_overwrite(const Op& op, size_t position) {
  const Tensor* operand = op.input(position);
  const size_t candidates = op.code == DYNAMIC_UPDATE_SLICE ? 1 : 2;
  if (!std::count(kInPlace.begin(), kInPlace.end(), op.code) || position >= candidates) return false;
  if (!operand || !operand->producer() || !operand->has_one_use() || op.output()->is_output()) return false;
  const int64_t count = element_count(operand->shape);
  const bool is_scalar = operand->ranked && count >= 0 && count * bit_width(operand->type) <= 32;
  return !is_scalar && dims_fit(count, element_count(op.output()->shape));
}

bool may_borrow_buffer(const Tensor& tensor) {
  const Op* producer = tensor.producer();
  if (!producer || tensor.is_output()) return false;
  return is_view(producer) ? producer->input(0)->producer() != nullptr
                           : may_overwrite(*producer, 0) || may_overwrite(*producer, 1);
}

bool endangers_view(const Op& op, size_t position) {
  if (!may_overwrite(op, position)) return false;
  for (const Tensor* view = op.input(position); is_view(view->producer()) && !view->is_output();) {
    view = view->producer()->input(0);
    if (!view->has_one_use() && may_borrow_buffer(*view)) return true;
  }
  return false;
}

bool endangers_a_view(const Op& op) { return endangers_view(op, 0) || endangers_view(op, 1); }

// XNNPACK takes a SLICE, but no CONCATENATION of one part.
Tensor* copy_of(Builder& builder, Tensor* x) {
  constexpr size_t kMaxSlicedRank = 5;
  if (!x->ranked || x->rank() > kMaxSlicedRank) return builder.op(CONCATENATION, {x}, {{"axis", 0}});
  Shape sizes = x->shape;
  for (int64_t& size : sizes) size = std::max(size, kUnknown);
  return builder.op(SLICE, {x, builder.ints(Shape(x->rank())), builder.ints(sizes)});
}

Outcome copy_operands(const Match& match, Rewriter& rewriter) {
  const Op& op = match.root();
  if (!endangers_a_view(op)) return skip();
  std::vector<Tensor*> operands = op.inputs();
  for (size_t position : {0, 1})
    if (endangers_view(op, position)) operands[position] = copy_of(rewriter, operands[position]);
  return Outcome(rewriter.copy(op, operands)->outputs()).saying("a copy, or LiteRT would overwrite a shared view");
}

}  // namespace

bool has_endangered_view(const Model& model) {
  for (const Graph* graph : reachable_graphs(model.entry_graphs()))
    for (const Op* op = graph->first(); op; op = op->next())
      if (op->output() && endangers_a_view(*op)) return true;
  return false;
}

void separate_shared_views(Legalizer& legalizer) {
  if (!has_endangered_view(legalizer.model)) return;
  legalizer.run_rules([] {
    return std::vector<Rule>{{pattern::op_among(kInPlace).with_activation().with_quantized(), copy_operands}};
  });
}

}  // namespace circleopt
