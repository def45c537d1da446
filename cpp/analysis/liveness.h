// When each tensor of a graph holds a value that is still needed.
#pragma once

#include <algorithm>

#include "ir/graph.h"

namespace circleopt {

// The steps from `first` to `last`, both included. It is empty until it is extended.
struct Lifetime {
  int64_t first = std::numeric_limits<int64_t>::max();
  int64_t last = -1;

  bool empty() const { return last < first; }
  bool overlaps(const Lifetime& other) const { return first <= other.last && other.first <= last; }
  void extend(int64_t step) {
    first = std::min(first, step);
    last = std::max(last, step);
  }
  void extend(const Lifetime& other) {
    first = std::min(first, other.first);
    last = std::max(last, other.last);
  }
};

// Indexed by Tensor::id(), for the operators run in `order`, where operator i is step i. A tensor lives from its
// producer to its last consumer. The graph's inputs live from the first step, and its outputs to the last. A stored
// constant, and a tensor that nothing touches, has an empty lifetime.
std::vector<Lifetime> tensor_lifetimes(const Graph& graph, const std::vector<Op*>& order);

}  // namespace circleopt
