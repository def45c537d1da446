// The flash and the RAM that a model needs on a microcontroller.
#pragma once

#include "rewrite/target.h"

namespace circleopt {

struct Footprint {
  int64_t file_bytes;
  int64_t arena_bytes;       // on a 32-bit device
  int64_t host_arena_bytes;  // on a 64-bit host
};

// Nothing for a target that has no arena. The model is measured as it is, whether the target can run it or not.
std::optional<Footprint> footprint(const Model& model, const Target& target);

}  // namespace circleopt
