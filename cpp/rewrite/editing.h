// Edits for callers that we cannot trust to keep the IR's rules, such as Python. A wrong one is an Error, and no edit.
#pragma once

#include "ir/model.h"

namespace circleopt::editing {

// While one of these lives, this thread may change `model` only through a Rewriter.
class RuleScope {
 public:
  explicit RuleScope(const Model& model);
  ~RuleScope();
  RuleScope(const RuleScope&) = delete;
  RuleScope& operator=(const RuleScope&) = delete;

 private:
  const Model* outer_;
};

// Every edit begins with one of these, so their count on this thread shows whether a caller made any.
void check_editable(const Model& model);
void check_editable(const Graph& graph);
void check_editable(const Op& op);
uint64_t edit_count();

void check_member(const Graph& graph, const Tensor* tensor);
void check_ready(const Tensor& tensor, const Op* reader);  // it is computed before `reader`; null is the end
void check_callees(const Model& model, const std::vector<Graph*>& callees);

// Signatures follow: a tensor that leaves loses its entry, and one that joins is listed under its own name.
void set_inputs(Graph& graph, const std::vector<Tensor*>& inputs);
void set_outputs(Graph& graph, const std::vector<Tensor*>& outputs);
void set_signatures(Model& model, std::vector<Signature> signatures);

void set_input(Op& op, size_t index, Tensor* tensor);
void set_type(Tensor& tensor, TensorType type);
void set_shape(Tensor& tensor, Shape shape);
void replace(Tensor& old, Tensor* value);  // any value will do: an output that must keep its name gets a copy of it
void erase(Op& op);                        // its users are left reading tensors that nothing computes
void remove_unused(Graph& graph);
size_t remove_unused_tensors(Graph& graph);  // gives their number

// A model whose subgraph 0 is a copy of `graph`, with those that it calls.
std::unique_ptr<Model> extract(Graph& graph);

}  // namespace circleopt::editing
