// Bounds on what a file may ask of us, and the way to stop long work.
#pragma once

#include <cstdint>

namespace circleopt {

struct Limits {
  int64_t subgraph_depth = 64;
  int64_t recipe_depth = 32;
  int64_t rank = 32;
  int64_t tensor_bytes = int64_t{4} << 30;  // of one tensor that we must allocate
  int64_t memory_bytes = int64_t{8} << 30;  // of all that one interpreter allocates
  int64_t loop_iterations = 1'000'000;      // of all loops in one run
};

// The process's limits. Change them before work starts.
Limits& limits();

// Long work calls this often. It runs the hook, which stops the work by throwing.
void poll_interrupt();
void set_interrupt_hook(void (*hook)());

}  // namespace circleopt
