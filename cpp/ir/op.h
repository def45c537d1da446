// Operators. There is one class: a code, operands and options.
#pragma once

#include "ir/options.h"
#include "ir/tensor.h"

namespace circleopt {

// All of an operator but its place in a graph.
struct OpInfo {
  OpCode code = OpCode::ADD;
  std::string custom_code;
  int32_t version = 0;  // 0 until a new operator is given the version that its types and options need
  Options options;
  Bytes custom_options;
  std::vector<Graph*> callees;  // in the order of the options that name them: WHILE's cond, body; IF's then, else
  std::vector<bool> mutating_variable_inputs;
  int32_t debug_metadata_index = -1;
  std::vector<uint32_t> origins;  // sorted ids of the operators that it came from, if those are tracked

  // Shape inference found that its operands fit its rule. Rewrites match no other operator.
  bool is_checked = false;

  std::string name() const;  // "ADD", or "CUSTOM(Erf)"
  bool is_custom(std::string_view name) const { return code == OpCode::CUSTOM && custom_code == name; }

  // An operator whose file has no table for it has the schema's defaults.
  int64_t int_option(std::string_view name) const;  // bools and enums too
  float float_option(std::string_view name) const;
  std::string string_option(std::string_view name) const;
  std::vector<int64_t> ints_option(std::string_view name) const;
  void set_option(const NamedOption& option);
  Activation activation() const;  // NONE for an operator that has no such option
};

class Op : public OpInfo {
 public:
  Graph& graph() const { return *graph_; }
  size_t id() const { return id_; }  // below graph().op_capacity(), for tables on the side
  Op* next() const { return next_; }
  Op* previous() const { return previous_; }
  bool is_erased() const { return erased_; }

  const std::vector<Tensor*>& inputs() const { return inputs_; }  // an absent operand is null
  const std::vector<Tensor*>& outputs() const { return outputs_; }
  Tensor* input(size_t index) const { return index < inputs_.size() ? inputs_[index] : nullptr; }
  Tensor* output(size_t index = 0) const { return index < outputs_.size() ? outputs_[index] : nullptr; }
  void set_input(size_t index, Tensor* tensor);

  std::string describe() const;  // "ADD 'name of its output'", for messages

  std::vector<Tensor*> intermediates;

 private:
  friend class Graph;
  Graph* graph_ = nullptr;
  Op *previous_ = nullptr, *next_ = nullptr;
  std::vector<Tensor*> inputs_, outputs_;
  std::vector<uint32_t> use_places_;  // where each input lists this use, so that unlinking takes constant time
  uint32_t id_ = 0;
  bool erased_ = false;
};

}  // namespace circleopt
