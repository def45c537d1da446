// Makes operators and constants, with their shapes inferred.
#pragma once

#include "ir/model.h"

namespace circleopt {

using OptionList = std::initializer_list<NamedOption>;

// Operands that do not fit an operator are an Error. A shape or an index that no operand can express is declined.
class Builder {
 public:
  // Inserts before `before`, or at the end. New tensors are named after `stem`.
  explicit Builder(Graph& graph, Op* before = nullptr, std::string stem = "")
      : graph_(&graph), before_(before), stem_(std::move(stem)) {}

  Graph& graph() const { return *graph_; }
  const std::vector<Op*>& made_ops() const { return made_ops_; }
  const std::vector<Tensor*>& made_tensors() const { return made_tensors_; }

  // An output has the type that the rule gives, and is quantized like the first input if it only moves data.
  Tensor* op(OpCode code, const std::vector<Tensor*>& inputs, OptionList options = {});
  std::vector<Tensor*> op_n(OpCode code, const std::vector<Tensor*>& inputs, size_t outputs, OptionList options = {});
  std::vector<Tensor*> op_n(OpInfo info, const std::vector<Tensor*>& inputs, size_t outputs);
  // Outputs have the type and quantization of `like`, for operators that cannot tell theirs: QUANTIZE, CAST, int8 ADD.
  Tensor* op_like(const TensorInfo& like, OpCode code, const std::vector<Tensor*>& inputs, OptionList options = {});
  // An operator like `original`, on other inputs. `changed` overrides options.
  Op* copy(const Op& original, const std::vector<Tensor*>& inputs, OptionList changed = {});
  // The general form. `outputs` give the types and quantization, and the shapes where no rule can tell.
  Op* add(OpInfo info, const std::vector<Tensor*>& inputs, std::vector<TensorInfo> outputs);
  static OpInfo info(OpCode code, OptionList options = {});

  Tensor* tensor(TensorInfo info);  // named here if it has no name
  Tensor* input(std::string name, TensorType type, Shape shape);
  Tensor* constant(TensorType type, Shape shape, Bytes data);
  Tensor* floats(std::vector<float> values, Shape shape);
  Tensor* scalar(float value) { return floats({value}, {}); }
  Tensor* ints(const std::vector<int64_t>& values);  // INT32, of rank 1
  Tensor* ints(const std::vector<int64_t>& values, Shape shape, TensorType type = TensorType::INT32);
  Tensor* int_scalar(int64_t value) { return ints({value}, {}); }

  // One dimension of `shape` may be unknown. `reshape` gives x itself if it has that shape already.
  Tensor* reshape(Tensor* x, const Shape& shape);
  Tensor* identity(Tensor* x);                                         // always a new tensor
  Tensor* transpose(Tensor* x, const std::vector<int64_t>& order);     // a RESHAPE if no data moves
  Tensor* slice(Tensor* x, size_t axis, int64_t begin, int64_t size);  // x itself if that is all of it
  Tensor* concat(const std::vector<Tensor*>& parts, int64_t axis);     // the part itself if there is one
  std::vector<Tensor*> split(Tensor* x, size_t axis, size_t parts);
  Tensor* dim(Tensor* x, size_t axis);  // an INT32 [1]: a constant if it is known, else through SHAPE

 private:
  Graph* graph_;
  Op* before_;
  std::string stem_;
  std::vector<Op*> made_ops_;
  std::vector<Tensor*> made_tensors_;
};

}  // namespace circleopt
