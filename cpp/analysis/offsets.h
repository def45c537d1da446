// Packs buffers into one arena, so that two which are alive at once never share a byte.
//
// The method is greedy: take the buffers in some order, and give each the lowest offset at which it fits between those
// already placed that are alive with it. The best packing is NP-hard to find, so the result may exceed the peak of the
// live bytes. It takes O(n log n) time for each buffer that is alive with n others.
#pragma once

#include "analysis/liveness.h"

namespace circleopt {

struct LiveBuffer {
  int64_t bytes = 0;
  Lifetime lifetime;
};

struct Packing {
  std::vector<int64_t> offsets;  // of each buffer; 0 for one with no bytes or an empty lifetime
  int64_t bytes = 0;             // of the arena
};

// Sizes are rounded up to `alignment`. The largest buffer goes first, and of equal ones the later: this is the order
// of TFLite Micro's GreedyMemoryPlanner.
Packing pack_by_size(const std::vector<LiveBuffer>& buffers, int64_t alignment);

// The smallest result of several orders: by size, by bytes times lifetime, and by first step.
Packing pack_tightly(const std::vector<LiveBuffer>& buffers, int64_t alignment);

}  // namespace circleopt
