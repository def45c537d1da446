// As a tensor, a list would be copied whole at every iteration. So the loop's body moves into a scan, which stacks the
// items in blocks (recurrent/lower/scan_builder.h). What the body computes does not matter.
//
//   TensorListReserve -> WHILE(body -> TensorListSetItem) -> TensorListStack -> y
//   =>   WHILE(WHILE(body -> DYNAMIC_UPDATE_SLICE) -> DYNAMIC_UPDATE_SLICE) -> y
#include "passes/control_flow/scan_lists.h"

#include <algorithm>

#include "analysis/loop.h"
#include "ops/control/tensor_list.h"
#include "passes/shared_passes.h"
#include "recurrent/lower/cost_model.h"
#include "recurrent/lower/scan_builder.h"

namespace circleopt {
namespace {

using Kind = Role::Kind;

class ListScanner {
 public:
  ListScanner(const Op& op, Rewriter& rewriter) : op_(op), loop_(op), rewriter_(rewriter) {
    for (size_t operand = 0; operand < op.inputs().size(); ++operand) {
      const Kind kind = loop_.roles()[operand].kind;
      if (kind == Kind::kInvariant) continue;
      const bool is_list = op.input(operand)->type == TensorType::VARIANT;
      (is_list ? lists_ : states_).push_back(operand);
    }
  }

  Outcome run() {
    if (lists_.empty() || !std::all_of(lists_.begin(), lists_.end(), [&](size_t list) { return is_filled_once(list); }))
      return skip();
    for (const Tensor* tensor : loop_.body().tensors())
      if (tensor->is_variable || (tensor->quantization && tensor->quantization->scales)) return skip();

    ScanLoop scan = {.name = "scan", .iterations = iterations()};
    int64_t item_bytes = 0;
    for (size_t operand : states_) scan.states.push_back(op_.input(operand));
    for (size_t list : lists_) {
      const Tensor& item = *loop_.roles()[list].value;
      scan.stacks.push_back({{.type = item.type}, stack_dimensions(item), 0, loop_.roles()[list].index.stride < 0});
      item_bytes += known_bytes(item);
    }
    scan.block_sizes = block_sizes_for(loop_.trips(), item_bytes, static_cast<int64_t>(loop_.body().op_count()));
    const auto is_static_item = [&](size_t list) { return loop_.roles()[list].value->has_static_shape(); };
    if (scan.block_sizes.empty() && std::all_of(lists_.begin(), lists_.end(), is_static_item)) return skip();

    const auto body = [&](LoopBuilder& loop, Tensor*, std::vector<Tensor*> states) { return copy_body(loop, states); };
    return replace_results(emit_scan(rewriter_, scan, body));
  }

 private:
  static int64_t known_bytes(const Tensor& item) {
    Shape shape = item.shape;
    for (int64_t& size : shape) size = std::max<int64_t>(size, 1);
    return element_count(shape) * bit_width(item.type) / 8;
  }

  // Each item is written by exactly one iteration, in order or in reverse, and the list is only stacked afterwards.
  bool is_filled_once(size_t list) const {
    const Role& role = loop_.roles()[list];
    if (role.kind != Kind::kStacked || !same_dim(length_of(op_.input(list)), loop_.trips()) || loop_.trips() == 0)
      return false;
    if (role.index != Progression{0, 1} && (loop_.trips() < 0 || role.index != Progression{loop_.trips() - 1, -1}))
      return false;
    const Tensor& item = *role.value;
    if (!item.ranked || item.is_quantized() || (item.type != TensorType::FLOAT32 && item.type != TensorType::INT32))
      return false;
    const Tensor& result = *op_.output(list);
    const auto stacks = [&](const Use& use) {
      return use.op->is_checked && use.op->is_custom(kListStack) && use.index == 0 &&
             use.op->output()->type == item.type;
    };
    return !result.is_output() && std::all_of(result.uses().begin(), result.uses().end(), stacks);
  }

  Tensor* iterations() {
    if (loop_.trips() >= 0) return rewriter_.ints({loop_.trips()});
    return rewriter_.reshape(op_.input(lists_[0])->producer()->input(1), {1});
  }

  std::vector<Tensor*> stack_dimensions(const Tensor& item) {
    std::vector<Tensor*> dimensions = {nullptr};
    for (int64_t size : item.shape) dimensions.push_back(size >= 0 ? rewriter_.ints({size}) : size_before_loop(size));
    return dimensions;
  }

  // An unknown size of the body, from an operand that has it. A state has it if the body gives it back in that size.
  Tensor* size_before_loop(int64_t symbol) {
    for (const bool as_returned : {false, true}) {
      for (size_t operand = 0; operand < op_.inputs().size(); ++operand) {
        Tensor* given = op_.input(operand);
        const Shape& shape = as_returned ? loop_.body().outputs()[operand]->shape : given->shape;
        for (size_t axis = 0; axis < shape.size(); ++axis)
          if (same_dim(shape[axis], symbol) && given->shape[axis] < 0) return rewriter_.dim(given, axis);
      }
    }
    return decline("the shape of a list's items is not known before the loop");
  }

  std::vector<Tensor*> copy_body(LoopBuilder& loop, const std::vector<Tensor*>& states) const {
    const Graph& body = loop_.body();
    Builder& builder = loop.body();
    std::vector<Tensor*> copies(body.tensor_capacity());
    for (size_t i = 0; i < states.size(); ++i) copies[body.inputs()[states_[i]]->id()] = states[i];
    const auto copy_of = [&](const Tensor* tensor) -> Tensor* {
      if (!tensor) return nullptr;
      Tensor*& copy = copies[tensor->id()];
      if (copy) return copy;
      const auto input = std::find(body.inputs().begin(), body.inputs().end(), tensor);
      copy = input == body.inputs().end() ? builder.tensor(*tensor)
                                          : loop.import(op_.input(input - body.inputs().begin()));
      return copy;
    };
    const auto fills_list = [&](const Op& op) {
      return std::any_of(lists_.begin(), lists_.end(), [&](size_t list) { return op.input(0) == body.inputs()[list]; });
    };
    for (const Op* op = body.first(); op; op = op->next()) {
      if (fills_list(*op)) continue;
      std::vector<Tensor*> inputs;
      for (const Tensor* input : op->inputs()) inputs.push_back(copy_of(input));
      const Op* made = builder.copy(*op, inputs);
      for (size_t i = 0; i < op->outputs().size(); ++i) copies[op->output(i)->id()] = made->output(i);
    }

    std::vector<Tensor*> results;
    for (size_t operand : states_) results.push_back(copy_of(body.outputs()[operand]));
    for (size_t list : lists_)
      results.push_back(builder.op(OpCode::EXPAND_DIMS, {copy_of(loop_.roles()[list].value), builder.int_scalar(0)}));
    return results;
  }

  Outcome replace_results(const std::vector<Tensor*>& results) {
    std::vector<Tensor*> values = op_.inputs();  // for the invariants
    size_t next = 0;
    for (size_t operand : states_) values[operand] = results[next++];
    for (size_t list : lists_) {
      values[list] = results[next++];
      for (const Use& use : op_.output(list)->uses()) rewriter_.replace(use.op->output(), values[list]);
    }
    for (size_t operand = 0; operand < values.size(); ++operand)
      if (!op_.output(operand)->is_used()) values[operand] = nullptr;
    return Outcome(values).saying("a loop that stacks its items in blocks");
  }

  const Op& op_;
  const Loop loop_;
  Rewriter& rewriter_;
  std::vector<size_t> states_;  // these two hold the numbers of operands
  std::vector<size_t> lists_;
};

Outcome scan_lists(const Match& match, Rewriter& rewriter) {
  const Op& op = match.root();
  const auto is_list = [](const Tensor* operand) { return operand->type == TensorType::VARIANT; };
  if (std::none_of(op.inputs().begin(), op.inputs().end(), is_list)) return skip();
  try {
    // A loop that is about to be unrolled is best left as one.
    const bool unrolls = rewriter.context.is_named(*kUnrollWhile) || !rewriter.context.target().can.dynamic_shapes;
    return unrolls && Loop(op).trips() >= 0 ? skip() : ListScanner(op, rewriter).run();
  } catch (const Decline&) {
    return skip();  // its lists are lowered all the same, so there is nothing to report
  }
}

}  // namespace

Rule scan_lists_rule() { return {pattern::op(OpCode::WHILE).with_quantized(), scan_lists, /*may_retype=*/true}; }

}  // namespace circleopt
