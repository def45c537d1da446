// A list becomes a tensor with one more axis. Its type changes wherever it flows, across subgraphs, so all the tensors
// that one list passes through are lowered together.
#include "passes/control_flow/lower_tensor_list.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "ir/constants.h"
#include "ir/verify.h"
#include "ops/control/tensor_list.h"
#include "passes/control_flow/scan_lists.h"
#include "passes/priority.h"
#include "passes/shared_passes.h"
#include "rewrite/driver.h"

namespace circleopt {
namespace {

struct List {
  std::vector<Tensor*> tensors;
  std::vector<Op*> ops;  // those that make, write and read it
  TensorType type = TensorType::FLOAT32;
  Shape item;
};

size_t operand_count(const Op& op) {
  if (op.is_custom(kListSetItem) || op.is_custom(kListGetItem)) return 3;
  return op.is_custom(kListReserve) || op.is_custom(kListFromTensor) || op.is_custom(kListStack) ? 2 : 0;
}

bool passes_lists(const Op& op) { return op.is_checked && (op.code == OpCode::WHILE || op.code == OpCode::IF); }

std::vector<List> find_lists(const std::vector<Graph*>& graphs) {
  std::unordered_map<const Tensor*, std::vector<Tensor*>> links;
  const auto link = [&](Tensor* a, Tensor* b) {
    if (a && b && a->type == TensorType::VARIANT && b->type == TensorType::VARIANT) {
      links[a].push_back(b);
      links[b].push_back(a);
    }
  };
  std::vector<Tensor*> seeds;
  for (const Graph* graph : graphs) {
    for (const Op* op = graph->first(); op; op = op->next()) {
      if (op->is_custom(kListSetItem)) link(op->input(0), op->output());
      if (operand_count(*op) && op->output() && op->output()->type == TensorType::VARIANT)
        seeds.push_back(op->output());
      if (!passes_lists(*op)) continue;
      const bool loops = op->code == OpCode::WHILE;
      for (const Graph* callee : op->callees) {
        for (size_t i = 0; i < callee->inputs().size(); ++i) link(op->input(i + !loops), callee->inputs()[i]);
        if (loops && callee == op->callees[0]) continue;
        for (size_t i = 0; i < op->outputs().size(); ++i) link(op->output(i), callee->outputs()[i]);
      }
      for (size_t i = 0; loops && i < op->outputs().size(); ++i) link(op->input(i), op->output(i));
    }
  }
  std::vector<List> lists;
  std::unordered_set<const Tensor*> seen;
  for (Tensor* seed : seeds) {
    if (!seen.insert(seed).second) continue;
    std::vector<Tensor*> tensors = {seed};
    for (size_t i = 0; i < tensors.size(); ++i)
      for (Tensor* other : links[tensors[i]])
        if (seen.insert(other).second) tensors.push_back(other);
    lists.push_back({std::move(tensors)});
  }
  return lists;
}

void collect_ops(List& list, const std::unordered_set<const Graph*>& called_by_flow) {
  const auto add = [&](Op* op) {
    if (passes_lists(*op) || std::count(list.ops.begin(), list.ops.end(), op)) return;
    const size_t count = operand_count(*op);
    if (!count || op->inputs().size() != count || op->outputs().size() != 1 ||
        std::count(op->inputs().begin(), op->inputs().end(), nullptr))
      decline("the list is used by ", op->name(), ", which has no form on tensors here");
    for (const Tensor* operand : op->inputs())
      if (operand->is_variable) decline(quote(operand->name), " is a variable, which may change meanwhile");
    list.ops.push_back(op);
  };
  for (const Tensor* tensor : list.tensors) {
    require(called_by_flow.contains(&tensor->graph()) || !(tensor->is_input() || tensor->is_output()),
            "the list is an input or output of the model");
    if (tensor->producer()) add(tensor->producer());
    for (const Use& use : tensor->uses()) add(use.op);
  }
}

// What holds of every item that is put into the list.
void find_item(List& list) {
  bool found = false, reserved = false, read_singly = false;
  for (const Op* op : list.ops) {
    reserved |= op->is_custom(kListReserve);
    read_singly |= op->is_custom(kListGetItem);
    const bool whole = op->is_custom(kListFromTensor);
    if (!whole && !op->is_custom(kListSetItem)) continue;
    const Tensor& given = *op->input(whole ? 0 : 2);
    require(given.ranked && given.rank() >= whole && bit_width(given.type) >= 8 && !given.is_quantized(),
            "its items are not plain tensors of a known rank");
    const Shape shape(given.shape.begin() + whole, given.shape.end());
    if (!found) {
      list.type = given.type;
      list.item = shape;
      found = true;
    }
    require(given.type == list.type && shapes_fit(shape, list.item), "its items differ in type or shape");
    for (size_t i = 0; i < shape.size(); ++i)
      if (shape[i] < 0) list.item[i] = kUnknown;
  }
  require(found, "nothing is put into the list");
  require(is_static(list.item) || !reserved || !read_singly, "its items may differ in shape");
  for (const Op* op : list.ops) {
    const bool reads = op->is_custom(kListGetItem) || op->is_custom(kListStack);
    const bool makes = op->is_custom(kListReserve) || op->is_custom(kListFromTensor);
    require(op->output()->type == (reads ? list.type : TensorType::VARIANT),
            "it is read as another type than it holds");
    require(makes || op->input(0)->type == TensorType::VARIANT, "an operand that should be the list is not");
    if (op->is_custom(kListStack) || op->is_custom(kListFromTensor)) continue;
    require(op->input(1)->type == TensorType::INT32 && element_count(op->input(1)->shape) == 1,
            "an index is not one INT32");
  }
}

// Zeros, with 1 for each dimension that only the first item will tell.
Tensor* reserve(Builder& builder, const Op& op, const List& list) {
  std::vector<Tensor*> dims = {builder.reshape(op.input(1), {1})};
  for (int64_t dim : list.item) dims.push_back(builder.ints({dim < 0 ? 1 : dim}));
  Tensor* zero = builder.constant(list.type, {}, Bytes::adopt(std::vector<uint8_t>(bit_width(list.type) / 8)));
  return builder.op(OpCode::FILL, {builder.concat(dims, 0), zero});
}

Tensor* set_item(Builder& builder, const Op& op, const List& list) {
  Tensor *sequence = op.input(0), *row = builder.op(OpCode::EXPAND_DIMS, {op.input(2), builder.int_scalar(0)});
  if (!is_static(list.item)) {
    Tensor* item_shape = builder.op(OpCode::SHAPE, {op.input(2)}, {{"out_type", TensorType::INT32}});
    sequence = builder.op(OpCode::BROADCAST_TO, {sequence, builder.concat({builder.dim(sequence, 0), item_shape}, 0)});
  }
  std::vector<Tensor*> start = {builder.reshape(op.input(1), {1})};
  if (!list.item.empty()) start.push_back(builder.ints(std::vector<int64_t>(list.item.size(), 0)));
  return builder.op(OpCode::DYNAMIC_UPDATE_SLICE, {sequence, row, builder.concat(start, 0)});
}

void lower(const List& list) {
  for (Tensor* tensor : list.tensors) {
    tensor->type = list.type;
    tensor->shape = Shape(list.item.size() + 1, kUnknown);
    tensor->ranked = true;
    tensor->stored = {};
    tensor->variant_tensors.clear();
  }
  for (Op* op : list.ops) {
    Tensor* result = op->output();
    Builder builder(op->graph(), op, result->name);
    Tensor* value = op->input(0);
    if (op->is_custom(kListReserve)) value = reserve(builder, *op, list);
    if (op->is_custom(kListSetItem)) value = set_item(builder, *op, list);
    if (op->is_custom(kListGetItem)) value = builder.op(OpCode::GATHER, {value, builder.reshape(op->input(1), {})});
    if (result->is_output() && !Graph::can_become_output(value)) value = builder.identity(value);
    op->graph().replace(result, value);
    erase_if_dead(op);
  }
}

void run(Model& model, Context& context) {
  const Pass scans = {.name = "lower_tensor_list", .rules = [] { return std::vector{scan_lists_rule()}; }};
  run_passes(model, {&scans}, context);
  lower_tensor_lists(model, context, "lower_tensor_list", /*static_only=*/false);
}

}  // namespace

const RegisterPass kLowerTensorList({
    .name = "lower_tensor_list",
    .help = "Turn the Flex tensor-list operators into builtins, in any loop.",
    .stage = Pass::Stage::kUnroll,
    .priority = priority::kTensorLists,
    .run = run,
});

void lower_tensor_lists(Model& model, Context& context, std::string_view pass, bool static_only) {
  const std::vector<Graph*> graphs = reachable_graphs(model.entry_graphs());
  std::unordered_set<const Graph*> called_by_flow(graphs.begin(), graphs.end());
  for (const Graph* entry : model.entry_graphs()) called_by_flow.erase(entry);
  for (const Graph* graph : graphs)
    for (const Op* op = graph->first(); op; op = op->next())
      if (!passes_lists(*op))
        for (const Graph* callee : op->callees) called_by_flow.erase(callee);

  for (List& list : find_lists(graphs)) {
    const Op* origin = list.tensors[0]->producer();
    if (context.fuel == 0 || !origin) continue;
    try {
      collect_ops(list, called_by_flow);
      find_item(list);
    } catch (const Decline& error) {
      if (!static_only) context.declined(pass, origin, error.what());
      continue;
    }
    if (static_only && !is_static(list.item)) continue;
    context.changed(pass, origin, text("a tensor of ", list.type, " ", list.item, " items"));
    lower(list);
  }
}

}  // namespace circleopt
