#include "analysis/liveness.h"

namespace circleopt {

std::vector<Lifetime> tensor_lifetimes(const Graph& graph, const std::vector<Op*>& order) {
  std::vector<Lifetime> lifetimes(graph.tensor_capacity());
  const auto touch = [&](const std::vector<Tensor*>& tensors, int64_t step) {
    for (const Tensor* tensor : tensors)
      if (tensor && !tensor->is_stored()) lifetimes[tensor->id()].extend(step);
  };
  touch(graph.inputs(), 0);
  int64_t step = 0;
  for (const Op* op : order) {
    touch(op->inputs(), step);
    touch(op->outputs(), step);
    ++step;
  }
  touch(graph.outputs(), std::max<int64_t>(step - 1, 0));
  return lifetimes;
}

}  // namespace circleopt
