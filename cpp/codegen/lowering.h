// Turns a graph's operators into the steps of a Program. The files of operators/ say how, each for one family.
#pragma once

#include <map>
#include <unordered_map>

#include "codegen/c_text.h"
#include "codegen/program.h"
#include "ir/model.h"
#include "ops/core/strided.h"
#include "ops/packing/packing.h"

namespace circleopt::codegen {

// A dense run of a buffer's elements: where a tensor lies.
struct Operand {
  size_t buffer = 0;
  int64_t offset = 0;
  int64_t count = 0;
  TensorType type = TensorType::FLOAT32;

  // One element in each iteration, over the space `view.shape`.
  Access at(const View& view) const { return {buffer, offset + view.offset, view.strides}; }
  // `extent` elements in each iteration. Strides that are left out are 0.
  Access at(std::vector<int64_t> strides, int64_t extent) const {
    return {buffer, offset, std::move(strides), extent, extent};
  }
  Access rows(int64_t size) const { return at({size}, size); }  // one after another, over a space of one axis
  Access whole() const { return {buffer, offset, {}, count, 0}; }
};

Access written(Access access);  // for an access other than a step's first

// A field of a descriptor.
struct Field {
  Field(std::string name, std::string value) : name(std::move(name)), value(std::move(value)) {}
  Field(std::string name, float value) : Field(std::move(name), literal(value)) {}
  Field(std::string name, int64_t value) : Field(std::move(name), literal(value)) {}
  Field(std::string name, int32_t value) : Field(std::move(name), literal(value)) {}
  std::string name, value;
};
using Fields = std::vector<Field>;

class Lowering {
 public:
  // Subgraph 0, whose shapes must be static. The states of a streaming model are no ports of the result.
  static Program lower(const Model& model);
  // Why there is no code for the operator, or nothing. Its shapes must be static.
  static std::string obstacle(const Op& op);

  // Tensors.
  Operand operand(const Tensor* tensor);
  Operand result(const Tensor* tensor);  // in a new buffer
  void bind(const Tensor* tensor, Operand operand) { operands_[tensor] = operand; }
  // The tensor is `view` of `source`. That takes no memory and no code if the elements lie together.
  void bind_view(const Tensor* tensor, Operand source, const View& view);

  // Memory that is no tensor. `role` goes into its name.
  Operand temporary(std::string_view role, TensorType type, int64_t count);
  Access scratch(int64_t bytes);
  Access counter(std::vector<int64_t> strides);
  Operand constant(std::string_view role, TensorType type, Bytes elements, Bytes paired_rows = {});
  template <class T>
  Operand constant(std::string_view role, TensorType type, std::vector<T> elements) {
    return constant(role, type, Bytes::adopt(std::move(elements)));
  }
  const std::string& name_of(Operand operand) const { return program_.buffers[operand.buffer].name; }

  // Each defines a constant descriptor, and gives the C for its address.
  std::string describe(std::string_view type, const Fields& fields);
  std::string describe(const PackedLayer& packed);
  void include(std::string_view kernel_file) { program_.headers.insert(text("portable/", kernel_file, ".h")); }

  // Steps.
  void add(Step step);
  void copy(Operand to, const View& to_view, Operand from, const View& from_view);
  void copy(Operand to, Operand from) { copy(to, View({to.count}), from, View({to.count})); }
  // As `copy`, from the scale of one tensor to that of another.
  void copy_rescaled(Operand to, const View& to_view, const Tensor& to_like, Operand from, const Tensor& from_like);
  void fill(Operand to, const std::string& value);
  void hurry();  // the latest step of the layer at hand runs as soon as it can

  Layer& layer() { return program_.layers.back(); }  // the operator at hand

  // State. What is assigned is stored when the call has finished with the old value.
  Operand read_variable(const Op& handle, const Tensor& like);
  void assign_variable(const Op& handle, Operand value);
  void assign_variable(const Tensor& variable, Operand value);  // a tensor with `is_variable`
  void initialize_variables(const Graph& initializer);

 private:
  struct State {
    Operand stored, latest;
  };

  void begin_layer(std::string kind, const Tensor* result);
  void lower(const Op& op);
  Operand new_buffer(Buffer buffer);
  std::string new_name(std::string_view role);
  size_t new_state(const Tensor& like, Bytes initial);
  bool covers_temporary(Operand operand) const;
  void add_output(const Tensor* tensor);
  void store_states();

  Program program_;
  bool is_trial_ = false;  // of one operator, whose operands are made up
  std::string stem_;       // of the names of the layer at hand
  std::unordered_map<std::string, int> name_counts_;
  std::unordered_map<const Tensor*, Operand> operands_;
  std::map<std::tuple<TensorType, std::string_view, std::string_view>, Operand> constants_;  // by content
  std::unordered_map<std::string, std::string> descriptors_;                                 // by content

  std::vector<State> states_;
  std::unordered_map<const Tensor*, size_t> variable_tensors_;
  struct Variable {
    const Tensor* initial = nullptr;
    std::optional<size_t> state;   // if a call reads it before assigning it
    std::optional<Operand> value;  // at this point of the call
  };
  std::map<std::pair<std::string, std::string>, Variable> variables_;
  Variable& variable_of(const Op& handle);
};

using Emitter = void (*)(const Op& op, Lowering& out);

// At file scope: const RegisterEmitters kEmitters = {{OpCode::ADD, add}, ...}; CUSTOM is the recurrent layer.
// An emitter `check`s what it cannot compute, in words that follow the operator's name: "its weights are shuffled".
struct RegisterEmitters {
  RegisterEmitters(std::initializer_list<std::pair<OpCode, Emitter>> entries);
};
bool has_emitter(OpCode code);

// The stored value of a real zero, as C.
std::string zero_of(const Tensor& tensor);

}  // namespace circleopt::codegen
