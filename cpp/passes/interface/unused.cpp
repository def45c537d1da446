// Choosing a model's outputs, and removing what no output needs.
#include <algorithm>

#include "analysis/effects.h"
#include "ir/verify.h"
#include "passes/priority.h"
#include "rewrite/editing.h"
#include "rewrite/pass.h"

namespace circleopt {
namespace {

constexpr char kDeadCode[] = "remove_dead_code", kChangeOutputs[] = "change_outputs";
constexpr char kOtherSignatures[] = "remove_other_signatures";

void remove_dead_code(Model& model, Context& context) {
  const auto is_used = [](const Tensor* tensor) { return tensor->is_used(); };
  for (Graph* graph : reachable_graphs(model.entry_graphs())) {
    for (Op* op = graph->last(); op && context.fuel != 0; op = op->previous()) {
      if (std::any_of(op->outputs().begin(), op->outputs().end(), is_used) || has_side_effects(*op)) continue;
      context.changed(kDeadCode, op, "nothing uses its result");
      graph->erase(op);
    }
    if (context.fuel == 0) return;
    if (const size_t removed = editing::remove_unused_tensors(*graph))
      context.changed(kDeadCode, nullptr,
                      text("removed ", removed, removed == 1 ? " unused tensor" : " unused tensors", " of subgraph ",
                           quote(graph->name)));
  }
}

Tensor* result_named(const Graph& graph, const std::string& name) {
  std::vector<Tensor*> found;
  std::vector<std::string> names;
  for (Tensor* tensor : graph.tensors()) {
    if (!tensor->producer() && !tensor->is_input() && !tensor->is_output()) continue;
    names.push_back(tensor->name);
    if (tensor->name == name) found.push_back(tensor);
  }
  if (found.empty())
    for (const Signature& signature : graph.model().signatures())
      for (const Signature::Port& port : signature.outputs)
        if (signature.graph == &graph && port.name == name) return port.tensor;
  if (found.empty()) fail("--change_outputs: subgraph 0 computes no tensor ", quote(name), suggestion(name, names));
  check(found.size() == 1, "--change_outputs: ", found.size(), " tensors have the name ", quote(name));
  return found[0];
}

const Option<std::vector<std::string>> kOutputNames({kChangeOutputs, "NAME,NAME", "",
                                                     "The new outputs, in order. All inputs stay."},
                                                    parse_names);

void change_outputs(Model& model, Context& context) {
  Graph& graph = model.main();
  std::vector<Tensor*> outputs;
  std::string list;
  for (const std::string& name : context.options[kOutputNames]) {
    outputs.push_back(result_named(graph, name));
    list += text(list.empty() ? "" : ",", printable(name));
  }
  check(!outputs.empty(), "--change_outputs needs the names of tensors, such as a,b");
  if (outputs == graph.outputs()) return;
  for (const Graph* caller : reachable_graphs(model.entry_graphs()))
    for (const Op* op = caller->first(); op; op = op->next())
      if (std::count(op->callees.begin(), op->callees.end(), &graph))
        fail("--change_outputs: ", op->describe(), " calls subgraph 0, so its outputs cannot change");
  editing::set_outputs(graph, outputs);
  editing::remove_unused(graph);
  context.changed(kChangeOutputs, nullptr, "the outputs are now " + list);
}

void remove_other_signatures(Model& model, Context& context) {
  std::vector<Signature> kept;
  for (const Signature& signature : model.signatures()) {
    if (signature.graph == &model.main()) {
      kept.push_back(signature);
    } else {
      context.changed(kOtherSignatures, nullptr, text("removed the signature ", quote(signature.key)));
    }
  }
  model.set_signatures(std::move(kept));
}

const RegisterPass kPasses[] = {
    RegisterPass({.name = kDeadCode,
                  .help = "Remove the operators and tensors that no output needs and that change no state.",
                  .in_o1 = true,
                  .priority = priority::kDeadCode,
                  .run = remove_dead_code}),
    RegisterPass({.name = kChangeOutputs,
                  .help = "Make the tensors named the outputs of subgraph 0, and remove what they do not need.",
                  .effect = Pass::Effect::kChangesInterface,
                  .stage = Pass::Stage::kPrepare,
                  .priority = priority::kChangeOutputs,
                  .options = {&kOutputNames},
                  .run = change_outputs}),
    RegisterPass({.name = kOtherSignatures,
                  .help = "Keep only the signatures of subgraph 0, which is all that a microcontroller runs.",
                  .effect = Pass::Effect::kChangesInterface,
                  .stage = Pass::Stage::kPrepare,
                  .priority = priority::kChangeOutputs,
                  .run = remove_other_signatures}),
};

}  // namespace
}  // namespace circleopt
