// What stands between a model and a target.
#pragma once

#include "rewrite/pass.h"

namespace circleopt {

// The targets that a file can be written for, by name: not generated C, which takes the internal recurrent operator.
std::vector<const Target*> file_targets();

bool has_static_results(const Op& op);

struct Obstacle {
  std::string what;
  Op* first = nullptr;  // null if it is about an input
  size_t count = 1;     // of the operators that it holds for
};

// The inputs with unknown dimensions, each with the flag that fixes them. None if the target has dynamic shapes.
std::vector<Obstacle> unknown_dimensions(const Model& model, const Target& target);

// Those, and all else, in the subgraphs that can run. Shapes must have been inferred.
std::vector<Obstacle> find_obstacles(const Model& model, const Target& target);

}  // namespace circleopt
