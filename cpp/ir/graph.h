// A subgraph: operators in the order in which they run, and their tensors.
#pragma once

#include <deque>

#include "ir/op.h"

namespace circleopt {

class Model;

// What is erased stays allocated for as long as its graph, so a pointer to it never dangles.
class Graph {
 public:
  explicit Graph(Model& model) : model_(&model) {}
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  Model& model() const { return *model_; }

  Tensor* add_tensor(TensorInfo info);
  // Inserts before `before`, or at the end. The outputs must have no producer.
  Op* add_op(OpInfo info, const std::vector<Tensor*>& inputs, std::vector<Tensor*> outputs, Op* before = nullptr);
  // Its outputs lose their producer. Those of its tensors that nothing uses any more are erased with it.
  void erase(Op* op);
  void move(Op* op, Op* before);  // it must still come after what it reads, and before its users
  void erase_if_unused(Tensor* tensor);

  // Makes the users of `old` use `value`, which must be computed before them. If `old` is an output, `value` takes its
  // place and its name; so then `value` must be able to (see can_become_output).
  void replace(Tensor* old, Tensor* value);
  static bool can_become_output(const Tensor* value) { return value->producer() && !value->is_output(); }

  const std::vector<Tensor*>& inputs() const { return inputs_; }
  const std::vector<Tensor*>& outputs() const { return outputs_; }
  void set_inputs(std::vector<Tensor*> inputs);
  void set_outputs(std::vector<Tensor*> outputs);

  Op* first() const { return first_; }
  Op* last() const { return last_; }
  std::vector<Op*> ops() const;  // a snapshot, so the graph may be edited while it is walked
  std::vector<Tensor*> tensors() const;
  size_t op_count() const { return op_count_; }
  size_t op_capacity() const { return ops_.size(); }
  size_t tensor_capacity() const { return tensors_.size(); }

  std::string name;
  int32_t debug_metadata_index = -1;
  DataFormat data_format = DataFormat::CHANNELS_LAST;  // retired, and Circle only
  bool is_edited = false;                              // since it was loaded, so its numbering may have changed

 private:
  void link(Op* op, Op* before);
  void unlink(Op* op);

  Model* model_;
  std::deque<Tensor> tensors_;
  std::deque<Op> ops_;
  std::vector<Tensor*> inputs_, outputs_;
  Op *first_ = nullptr, *last_ = nullptr;
  size_t op_count_ = 0;
};

}  // namespace circleopt
