// Keras 3 steps a random seed for each dropout, even where nothing is dropped. No output depends on such a variable.
#include <unordered_set>

#include "analysis/effects.h"
#include "ir/verify.h"
#include "passes/shared_passes.h"
#include "rewrite/editing.h"
#include "rewrite/pass.h"

namespace circleopt {
namespace {

using enum BuiltinOperator;
using VariableName = std::pair<std::string, std::string>;

constexpr char kName[] = "remove_unread_variables";

bool is_handle(const Op* op) { return op && op->code == VAR_HANDLE && op->is_checked; }
VariableName name_of(const Op& handle) {
  return {handle.string_option("container"), handle.string_option("shared_name")};
}

// Those that an output or another effect needs, through tensors and through variables. A handle that one of them takes
// may be read from, so all writes to its variable are needed too.
std::unordered_set<const Op*> needed_ops(const std::vector<Graph*>& graphs) {
  std::map<VariableName, std::vector<const Op*>> writes;
  std::vector<const Op*> todo;
  for (const Graph* graph : graphs) {
    for (const Op* op = graph->first(); op; op = op->next()) {
      if (op->code == ASSIGN_VARIABLE && op->is_checked && is_handle(op->input(0)->producer())) {
        writes[name_of(*op->input(0)->producer())].push_back(op);
      } else if (has_side_effects(*op)) {
        todo.push_back(op);
      }
      for (const Tensor* output : op->outputs())
        if (output->is_output()) todo.push_back(op);
    }
  }
  std::unordered_set<const Op*> needed;
  while (!todo.empty()) {
    const Op* op = todo.back();
    todo.pop_back();
    if (!needed.insert(op).second) continue;
    for (const Tensor* input : op->inputs())
      if (input && input->producer()) todo.push_back(input->producer());
    if (!is_handle(op)) continue;
    if (const auto its = writes.extract(name_of(*op)))
      todo.insert(todo.end(), its.mapped().begin(), its.mapped().end());
  }
  return needed;
}

// A handle that is a constant, or that the caller gives, may be that of any variable.
bool has_nameless_handle(const Model& model, const std::vector<Graph*>& graphs) {
  for (const Graph* graph : model.entry_graphs())
    for (const Tensor* input : graph->inputs())
      if (input->type == TensorType::RESOURCE) return true;
  for (const Graph* graph : graphs) {
    for (const Op* op = graph->first(); op; op = op->next()) {
      const Tensor* handle = op->code == READ_VARIABLE ? op->input(0) : op->code == VAR_HANDLE ? op->output() : nullptr;
      if (handle && (handle->type != TensorType::RESOURCE || (op->code == VAR_HANDLE && !op->is_checked))) return true;
      for (const Tensor* input : op->inputs())
        if (input && input->type == TensorType::RESOURCE && !input->producer() && !input->is_input()) return true;
    }
  }
  return false;
}

void run(Model& model, Context& context) {
  const std::vector<Graph*> graphs = reachable_graphs(model.entry_graphs());
  if (has_nameless_handle(model, graphs)) return context.declined(kName, nullptr, "a variable's handle has no name");
  const std::unordered_set<const Op*> needed = needed_ops(graphs);
  const auto is_unread = [&](const Op* op) { return op->code == ASSIGN_VARIABLE && !needed.contains(op); };
  size_t removed = 0;
  for (Graph* graph : graphs)
    for (Op* op : graph->ops())
      if (is_unread(op)) {
        graph->erase(op);
        ++removed;
      }
  if (removed == 0) return;
  context.changed(kName, nullptr, text("removed ", removed, " writes that no output depends on"));
  // Every read goes too, since one without its writes would fail.
  for (Graph* graph : graphs) editing::remove_unused(*graph);
  for (Graph* graph : graphs)
    for (Op* op : graph->ops())
      if (op->code == CALL_ONCE && op->is_checked && op->callees[0]->op_count() == 0) graph->erase(op);
}

}  // namespace

const RegisterPass kRemoveUnreadVariables({
    .name = kName,
    .help = "Remove the resource variables that no output depends on, such as the seeds of Keras 3's dropout.",
    .run = run,
});

}  // namespace circleopt
