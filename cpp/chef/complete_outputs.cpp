// Inference of what a recipe leaves out of its operations' outputs.
#include <algorithm>

#include "analysis/shapes.h"
#include "chef/reading.h"
#include "ir/verify.h"
#include "support/limits.h"

namespace circleopt::recipe {
namespace {

bool is_complete(const Operand& operand) { return operand.has_type && operand.has_shape; }

// Works on `twin`, the same operator in a copy of the model, since what the recipe states must stay as stated.
void complete(Op& op, Op& twin, const Scope& scope, std::vector<Mistake>& warnings) {
  const auto operand = [&](const Tensor* tensor) -> const Operand& { return scope.operands[tensor->id()]; };
  bool lacks_type = false;
  for (Tensor* output : twin.outputs()) {
    if (!operand(output).has_shape) output->ranked = false;
    if (operand(output).has_type) continue;
    lacks_type = true;
    if (twin.code == OpCode::CAST) output->type = static_cast<TensorType>(twin.int_option("out_data_type"));
  }
  const std::string failure = infer_op(twin, lacks_type);
  for (size_t i = 0; i < op.outputs().size(); ++i) {
    Tensor &output = *op.output(i), &inferred = *twin.output(i);
    const Operand& stated = operand(&output);
    if (!stated.has_type && !stated.has_shape && (!failure.empty() || !inferred.ranked))
      mistake(stated.place, "the type and shape of ", quote(output.name), " cannot be inferred",
              failure.empty() ? "" : ": ", failure, "; mend the operation, or declare them in an operand");
    if (!is_complete(stated) && !failure.empty())
      warnings.push_back(
          {stated.place.data(), text("what ", quote(output.name), " leaves out cannot be inferred: ", failure)});
    if (stated.has_shape && !inferred.ranked) {
      inferred.shape = output.shape;
      inferred.ranked = true;
    }
    if (!stated.has_type && failure.empty()) output.type = inferred.type;
    inferred.type = output.type;
    if (stated.has_shape || !failure.empty() || !inferred.ranked) continue;
    output.shape = inferred.shape;
    output.stored = blame(stated.place, [&] { return output.shape_to_store(); });
    output.shape = output.stored.declared();
  }
  op.custom_options = read_custom_options(*scope.operations[op.id()], op);
}

}  // namespace

void complete_outputs(Model& model, const std::vector<Scope>& scopes, std::vector<Mistake>& warnings) {
  const auto has_gaps = [](const Scope& scope) {
    const std::vector<Tensor*> tensors = scope.graph.tensors();
    return std::any_of(tensors.begin(), tensors.end(), [&](const Tensor* tensor) {
      return tensor->producer() && !is_complete(scope.operands[tensor->id()]);
    });
  };
  if (std::none_of(scopes.begin(), scopes.end(), has_gaps)) return;
  const std::unique_ptr<Model> copy = model.clone();
  std::unordered_map<const Graph*, const Scope*> scope_of;
  for (const Scope& scope : scopes) scope_of[copy->graphs()[scope.index]] = &scope;
  std::vector<Graph*> order = reachable_graphs(copy->graphs());
  std::reverse(order.begin(), order.end());  // an operator's outputs may follow from those of its subgraphs
  for (Graph* graph : order) {
    const Scope& scope = *scope_of.at(graph);
    if (!has_gaps(scope)) continue;
    for (Tensor* input : graph->inputs()) {
      input->ranked = scope.operands[input->id()].has_shape;
      for (int64_t& dim : input->shape) dim = dim < 0 ? copy->new_symbol() : dim;
    }
    for (Op *op = scope.graph.first(), *twin = graph->first(); op; op = op->next(), twin = twin->next()) {
      poll_interrupt();
      complete(*op, *twin, scope, warnings);
    }
  }
}

}  // namespace circleopt::recipe
