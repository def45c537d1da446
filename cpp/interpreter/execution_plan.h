// The plan of one subgraph: a value for each tensor, a step for each operator, and which values share memory.
#pragma once

#include "interpreter/memory.h"
#include "ir/graph.h"
#include "ops/core/op.h"

namespace circleopt {

// A Value, and where the plan keeps it.
struct Slot : Value {
  Block* block = nullptr;  // null for constants, and for inputs that are not variables
  size_t bytes = 0;
  Shape announced;  // the shape that its consumers were last told of
};

struct Step {
  Call call;
  const OpDef* def;
  bool is_stale = true;                       // the shape of an operand has changed since the rule was applied
  bool is_constant = false, is_done = false;  // an operator on constants, such as DEQUANTIZE, runs once
  bool is_no_op = false;  // its results are empty, though its kernel might count to any size over their other axes
  size_t input_work = 1;  // a guess at what reading its operands costs, to poll for an interrupt in time
};

struct ExecutionPlan {
  // An operator without a kernel, or a tensor that nothing computes, is an Error.
  ExecutionPlan(const Graph& graph, Runtime& runtime);
  ExecutionPlan(const ExecutionPlan&) = delete;

  // Marks the consumers stale if the slot's shape has changed. Otherwise they keep their packed weights.
  void announce_shape(Slot& slot);

  std::vector<Slot> slots;  // by tensor id
  std::vector<Step> steps;
  std::vector<const Value*> results;
  std::vector<Slot*> variables;

 private:
  Slot& slot_for_reading(const Tensor& tensor, bool reads_sparse);
  void share_memory(const Graph& graph);

  Runtime& runtime_;
  std::vector<Reservation> reservations_;
  std::vector<uint32_t> step_of_op_;
  std::deque<Block> blocks_;
  std::vector<std::unique_ptr<Slot>> densified_;  // by tensor id
  std::vector<Bytes> unpacked_;
  StringPool strings_;
};

}  // namespace circleopt
