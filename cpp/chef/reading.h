// What the parts of the recipe reader share.
#pragma once

#include <unordered_map>

#include "chef/fillers.h"
#include "ir/model.h"

namespace circleopt::recipe {

// A tensor, and how much of it the recipe states.
struct Operand {
  std::string_view place;
  const Node* node = nullptr;  // null for an output that has no `operand`
  bool has_type = false, has_shape = false;
};

// A subgraph while it is read.
struct Scope {
  Graph& graph;
  size_t index;
  std::unordered_map<std::string, Tensor*> by_label;
  std::vector<Operand> operands;        // by tensor id
  std::vector<const Node*> operations;  // by operator id

  Tensor* declare(const Token& label, TensorInfo info, Operand operand);
  Tensor* tensor(const Token& label) const;
  std::vector<Tensor*> tensors(const Node& node, std::string_view field) const;
};

void read_operands(const Node& graph, Scope& scope, FillerState& state);
void check_data_size(const Tensor& tensor);  // as the verifier will, but while the place is known
void read_operations(const Node& graph, Scope& scope, std::vector<Mistake>& warnings);
Graph* read_subgraph_reference(const Token& reference, const Model& model);  // a number or a name

// Custom options hold the types of operands, so they are read again once those are inferred.
Bytes read_custom_options(const Node& operation, const Op& op);
std::string_view custom_options_field(std::string_view custom_code);  // ONE's, or empty

// Gives the outputs of operators the types and shapes that the recipe leaves out.
void complete_outputs(Model& model, const std::vector<Scope>& scopes, std::vector<Mistake>& warnings);

}  // namespace circleopt::recipe
