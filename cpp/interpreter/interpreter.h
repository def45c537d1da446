// Runs a model with the reference kernels.
#pragma once

#include <functional>

#include "ir/model.h"
#include "ops/core/value.h"

namespace circleopt {

// Plans each subgraph once, and applies a shape rule again only when what it read has changed. The model must outlive
// the interpreter and stay as it is. One interpreter serves one thread at a time.
class Interpreter {
 public:
  // Called after each operator of any subgraph, while its operands and results are valid.
  using Observer = std::function<void(const Op& op, const std::vector<Value*>& results)>;

  explicit Interpreter(const Model& model, int threads = 1, const std::string& simd_variant = "");
  ~Interpreter();

  // Plans a subgraph and those that it calls. An operator that has no kernel is an Error that names it.
  void prepare(const Graph& graph);

  // Inputs and outputs are in the subgraph's order. The outputs are valid until the next run, and for as long as the
  // inputs are.
  const std::vector<const Value*>& run(const Graph& graph, const std::vector<Array>& inputs,
                                       const Observer& observer = nullptr);

  void reset();  // forgets variables and all other state

  // From now on, kernels make random errors of the size of their rounding. See rounding_noise.h.
  void add_rounding_noise(uint64_t seed, bool sigmoid_from_tanh);

 private:
  class Machine;
  std::unique_ptr<Machine> machine_;
};

// The results of an operator whose inputs are stored or fully known, by the same kernels. It calls no subgraph.
std::vector<Array> evaluate(const Op& op);

}  // namespace circleopt
