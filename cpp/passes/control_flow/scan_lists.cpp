// A loop that carries a whole sequence copies it at every iteration. So the loop's body moves into a scan, which stacks
// the items in blocks (recurrent/lower/scan_builder.h). What the body computes does not matter.
//
//   TensorListReserve -> WHILE(body -> TensorListSetItem) -> TensorListStack -> y
//   or, where the converter has lowered the list,   WHILE(body -> SLICE, SLICE, CONCATENATION) -> y
//   =>   WHILE(WHILE(body -> DYNAMIC_UPDATE_SLICE) -> DYNAMIC_UPDATE_SLICE) -> y
#include "passes/control_flow/scan_lists.h"

#include <algorithm>
#include <unordered_set>

#include "analysis/loop.h"
#include "ops/control/tensor_list.h"
#include "passes/shared_passes.h"
#include "recurrent/lower/cost_model.h"
#include "recurrent/lower/optimize_for.h"
#include "recurrent/lower/scan_builder.h"

namespace circleopt {
namespace {

using Kind = Role::Kind;

bool is_list(const Tensor* tensor) { return tensor->type == TensorType::VARIANT; }

bool saves_memory(const Context& context) { return context.options[kOptimizeFor] == Goal::kMemory; }

// A *stack* is an operand that the loop only fills: a tensor list, or a tensor with an item in each row.
class ListScanner {
 public:
  ListScanner(const Op& op, Rewriter& rewriter) : op_(op), loop_(op), rewriter_(rewriter) {
    for (size_t operand = 0; operand < op.inputs().size(); ++operand) {
      if (loop_.roles()[operand].kind == Kind::kInvariant) continue;
      (is_filled_once(operand) ? stacks_ : states_).push_back(operand);
    }
  }

  Outcome run() {
    const auto carries_list = [&](size_t operand) { return is_list(op_.input(operand)); };
    if (stacks_.empty() || std::ranges::any_of(states_, carries_list)) return skip();
    for (const Tensor* tensor : loop_.body().tensors())
      if (tensor->is_variable || (tensor->quantization && tensor->quantization->scales)) return skip();

    ScanLoop scan = {.name = "scan", .iterations = iterations()};
    int64_t item_bytes = 0;
    for (size_t operand : states_) scan.states.push_back(op_.input(operand));
    for (size_t stack : stacks_) {
      const Role& role = loop_.roles()[stack];
      scan.stacks.push_back({{.type = role.value->type}, stack_dimensions(stack), 0, role.index.stride < 0});
      item_bytes += known_bytes(*role.value);
    }
    // Blocks take a second loop's memory.
    if (!saves_memory(rewriter_.context) || loop_.trips() < 0)
      scan.block_sizes = block_sizes_for(loop_.trips(), item_bytes, static_cast<int64_t>(loop_.body().op_count()));
    if (scan.block_sizes.empty() && std::ranges::all_of(stacks_, [&](size_t stack) { return has_static_write(stack); }))
      return skip();

    const auto body = [&](LoopBuilder& loop, Tensor*, std::vector<Tensor*> states) { return copy_body(loop, states); };
    const std::vector<Tensor*> results = replace_results(emit_scan(rewriter_, scan, body));
    return Outcome(results).saying(scan.block_sizes.empty() ? "a loop that writes its items in place"
                                                            : "a loop that stacks its items in blocks");
  }

 private:
  static int64_t known_bytes(const Tensor& item) {
    Shape shape = item.shape;
    for (int64_t& size : shape) size = std::max<int64_t>(size, 1);
    return element_count(shape) * bit_width(item.type) / 8;
  }

  // Each item is written by exactly one iteration, in order or in reverse, and a list is only stacked afterwards.
  bool is_filled_once(size_t operand) const {
    const Role& role = loop_.roles()[operand];
    if (role.kind != Kind::kStacked || !same_dim(length_of(op_.input(operand)), loop_.trips()) || loop_.trips() == 0)
      return false;
    if (role.index != Progression{0, 1} && (loop_.trips() < 0 || role.index != Progression{loop_.trips() - 1, -1}))
      return false;
    const Tensor& item = *role.value;
    if (!item.ranked || item.is_quantized() || (item.type != TensorType::FLOAT32 && item.type != TensorType::INT32))
      return false;
    const Tensor& result = *op_.output(operand);
    if (!is_list(&result)) return true;
    const auto stacks = [&](const Use& use) {
      return use.op->is_checked && use.op->is_custom(kListStack) && use.index == 0 &&
             use.op->output()->type == item.type;
    };
    return !result.is_output() && std::all_of(result.uses().begin(), result.uses().end(), stacks);
  }

  // It is, or will be, one DYNAMIC_UPDATE_SLICE. Slices around the item have a new shape at every iteration.
  bool has_static_write(size_t stack) const {
    if (is_list(op_.input(stack))) return loop_.roles()[stack].value->has_static_shape();
    return loop_.body().inputs()[stack]->has_one_use();
  }

  Tensor* iterations() {
    if (loop_.trips() >= 0) return rewriter_.ints({loop_.trips()});
    Tensor* stack = op_.input(stacks_[0]);
    return is_list(stack) ? rewriter_.reshape(stack->producer()->input(1), {1}) : rewriter_.dim(stack, 0);
  }

  std::vector<Tensor*> stack_dimensions(size_t stack) {
    std::vector<Tensor*> dimensions = {nullptr};
    if (Tensor* whole = op_.input(stack); !is_list(whole)) {
      for (size_t axis = 1; axis < whole->rank(); ++axis) dimensions.push_back(rewriter_.dim(whole, axis));
      return dimensions;
    }
    for (int64_t size : loop_.roles()[stack].value->shape)
      dimensions.push_back(size >= 0 ? rewriter_.ints({size}) : size_before_loop(size));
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
    // All that follows from a stack is a part of its write.
    std::unordered_set<const Tensor*> of_stacks;
    for (size_t stack : stacks_) of_stacks.insert(body.inputs()[stack]);
    for (const Op* op = body.first(); op; op = op->next()) {
      if (std::ranges::any_of(op->inputs(), [&](const Tensor* input) { return of_stacks.contains(input); })) {
        of_stacks.insert(op->outputs().begin(), op->outputs().end());
        continue;
      }
      std::vector<Tensor*> inputs;
      for (const Tensor* input : op->inputs()) inputs.push_back(copy_of(input));
      const Op* made = builder.copy(*op, inputs);
      for (size_t i = 0; i < op->outputs().size(); ++i) copies[op->output(i)->id()] = made->output(i);
    }

    std::vector<Tensor*> results;
    for (size_t operand : states_) results.push_back(copy_of(body.outputs()[operand]));
    for (size_t stack : stacks_) {
      Tensor* item = copy_of(loop_.roles()[stack].value);
      results.push_back(is_list(op_.input(stack)) ? builder.op(OpCode::EXPAND_DIMS, {item, builder.int_scalar(0)})
                                                  : item);
    }
    return results;
  }

  std::vector<Tensor*> replace_results(const std::vector<Tensor*>& results) {
    std::vector<Tensor*> values = op_.inputs();  // for the invariants
    size_t next = 0;
    for (size_t operand : states_) values[operand] = results[next++];
    for (size_t stack : stacks_) {
      values[stack] = results[next++];
      if (!is_list(op_.input(stack))) continue;
      for (const Use& use : op_.output(stack)->uses()) rewriter_.replace(use.op->output(), values[stack]);
    }
    for (size_t operand = 0; operand < values.size(); ++operand)
      if (!op_.output(operand)->is_used()) values[operand] = nullptr;
    return values;
  }

  const Op& op_;
  const Loop loop_;
  Rewriter& rewriter_;
  std::vector<size_t> states_;  // these two hold the numbers of operands
  std::vector<size_t> stacks_;
};

Outcome scan_loop(const Match& match, Rewriter& rewriter) {
  const Op& op = match.root();
  const Context& context = rewriter.context;
  try {
    // A loop that is about to be unrolled is best left as one.
    const bool unrolls =
        context.is_named(*kUnrollWhile) || (!context.target().can.dynamic_shapes && !saves_memory(context));
    return unrolls && Loop(op).trips() >= 0 ? skip() : ListScanner(op, rewriter).run();
  } catch (const Decline&) {
    return skip();  // its lists are lowered all the same, and its tensors run as they are, so there is nothing to
                    // report
  }
}

}  // namespace

Rule scan_rule() { return {pattern::op(OpCode::WHILE).with_quantized(), scan_loop, /*may_retype=*/true}; }

Rule scan_lists_rule() {
  Rule rule = scan_rule();
  rule.rewrite = [](const Match& match, Rewriter& rewriter) {
    return std::ranges::any_of(match.root().inputs(), is_list) ? scan_loop(match, rewriter) : skip();
  };
  return rule;
}

}  // namespace circleopt
