// What stands between a model and a target.
#pragma once

#include "rewrite/pass.h"

namespace circleopt {

bool is_microcontroller(Target target);
size_t max_concatenated(Target target);  // inputs of one CONCATENATION

// Why the target cannot run the operator, such as "TILE has no kernel", or nothing. It does not look at unknown
// dimensions, except in the subgraphs of a loop.
std::string obstacle_of(const Op& op, Target target);
std::string tflite_micro_limit(const Op& op);  // of an operator that has a kernel there

// Why ONE's kernels would give wrong numbers for a GRU, or nothing.
std::string gru_fault_in_one(const Op& op);

bool is_flex(const Op& op);  // it needs TensorFlow's own kernels

struct Obstacle {
  std::string what;
  Op* first = nullptr;  // null if it is about an input
  size_t count = 1;     // of the operators that it holds for
};

// The inputs with unknown dimensions, each with the flag that fixes them. Only a microcontroller minds them.
std::vector<Obstacle> unknown_dimensions(const Model& model, Target target);

// Those, and all else, in the subgraphs that can run. Shapes must have been inferred.
std::vector<Obstacle> find_obstacles(const Model& model, Target target);

}  // namespace circleopt
