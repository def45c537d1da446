// What a lowering should be sparing with. One option serves `optimize`, `quantize` and `compile`.
#pragma once

#include "rewrite/pass_options.h"

namespace circleopt {

enum class Goal { kSpeed, kMemory };

Goal parse_goal(std::string_view text);

inline const Option<Goal> kOptimizeFor(
    {"optimize_for", "speed|memory", "speed",
     "With memory, a recurrent layer becomes a compact loop, even on TFLite Micro, and weights stay as small as they "
     "can."},
    parse_goal);

}  // namespace circleopt
