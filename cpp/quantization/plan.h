// Applies a plan of quantization. Python chooses the scales, from samples; the graph is edited here.
//
// Each planned operator is rewritten by itself, between conversions. A conversion reads the integers that its float
// operand came from, so those between two integer operators fall dead:
//
//   x -> A -> B -> y    =>    x -> QUANTIZE -> A' -> DEQUANTIZE -> B -> y
//                       =>    x -> QUANTIZE -> A' -> B' -> DEQUANTIZE -> y
#pragma once

#include <unordered_map>

#include "rewrite/target.h"

namespace circleopt::quantization {

// A type with its scales. If it has data, it is a whole constant, which is stored once in each graph that uses it.
// A `min` or a `max` beside the scale clamps floats before they are converted, since QUANTIZE wraps around at 2^31
// steps.
using Form = std::shared_ptr<const TensorInfo>;

struct OperatorPlan {
  std::vector<Form> operands;  // by position. Null, or none, leaves an operand as it is
  std::vector<Form> results;
  // The operator computes in float, and its integer constants are widened each time that the model runs.
  bool widens_constants = false;
};

struct Plan {
  std::unordered_map<const Op*, OperatorPlan> operators;
  std::unordered_map<const Tensor*, Form> inputs;
  // The forms through which a graph's result passes, of which the last is that of the output.
  std::unordered_map<const Tensor*, std::vector<Form>> outputs;
};

struct Refusal {
  const Op* op;  // of the float model
  std::string reason;
};

struct Quantized {
  std::unique_ptr<Model> model;
  std::vector<Refusal> refusals;  // the planned operators that stayed in float, since the target would not run them
};

Quantized apply_plan(const Model& model, const Plan& plan, const Target& target);

// A file stores data once only if its tensors hold the very same bytes.
void share_equal_data(Model& model);

}  // namespace circleopt::quantization
