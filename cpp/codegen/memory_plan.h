// Gives each buffer its place. The arena starts with the states, and the rest of it is packed by liveness
// (analysis/offsets.h). Before that, a step that can work in place makes its result and its operand share memory:
//
//   - if the operand is needed no longer; the two may then also lie in the caller's output;
//   - if it copies a new value to a state whose old value is needed no longer: the value is then computed in the state.
//
// Time counts the steps in their scheduled order. A buffer that a loop touches lives throughout the loop, unless it is
// scratch memory or holds one frame at a time.
#pragma once

#include "analysis/liveness.h"
#include "codegen/schedule.h"

namespace circleopt::codegen {

constexpr int64_t kArenaAlignment = 16;

struct Placement {
  size_t home = 0;     // the buffer whose memory it uses, which may be itself
  int64_t offset = 0;  // in the arena, if its home lies there
  int64_t bytes = 0;
  Lifetime lifetime;
};

struct MemoryPlan {
  std::vector<Placement> buffers;
  int64_t state_bytes = 0;
  int64_t arena_bytes = 0;
};

MemoryPlan plan_memory(const Program& program, const Schedule& schedule);

}  // namespace circleopt::codegen
