#include "rewrite/guards.h"

#include <algorithm>
#include <unordered_map>

#include "ir/constants.h"

namespace circleopt {
namespace {

// About what an operator and its result take in a file, and so what removing one saves.
constexpr size_t kFreeBytes = 256;
// Weights may grow by this part of those that the match reads, which leaves room for a new bias.
constexpr size_t kFreePart = 8;

// How many tensors, in all subgraphs, store each buffer. It is counted at most once in a sweep over the model.
class BufferSharing {
 public:
  bool is_shared(const Tensor& tensor) {
    if (counts_.empty())
      for (const Graph* graph : tensor.graph().model().graphs())
        for (const Tensor* other : graph->tensors()) counts_[other->data.data()] += other->is_used();
    return counts_[tensor.data.data()] > 1;
  }

 private:
  std::unordered_map<const void*, int> counts_;
};

size_t weight_bytes(const Tensor& tensor) {
  const bool holds_indices = is_integer(tensor.type) && !tensor.is_quantized();
  return holds_indices ? 0 : tensor.data.size();
}

std::string missing_kernel(const Match& match, const Rewriter& rewriter) {
  const std::vector<Op*> matched = match.ops();
  for (const Op* made : rewriter.made_ops()) {
    const auto same_code = [&](const Op* op) { return op->code == made->code; };
    if (!rewriter.context.target().has_kernel(made->code) && std::none_of(matched.begin(), matched.end(), same_code))
      return text("the target has no ", made->name());
  }
  return "";
}

bool grows_weights(const std::vector<Op*>& matched, const Rewriter& rewriter, BufferSharing& buffers) {
  size_t made = 0;
  for (const Tensor* tensor : rewriter.made_tensors()) made += weight_bytes(*tensor);
  if (made <= kFreeBytes) return false;
  std::vector<const Tensor*> read;
  size_t allowed = kFreeBytes;
  for (const Op* op : matched) {
    for (const Tensor* input : op->inputs()) {
      if (!input || std::count(read.begin(), read.end(), input)) continue;
      read.push_back(input);
      allowed += weight_bytes(*input) / kFreePart;
    }
  }
  const auto is_matched = [&](const Use& use) { return std::count(matched.begin(), matched.end(), use.op) > 0; };
  for (const Tensor* tensor : read) {
    if (made <= allowed) return false;
    if (!tensor->is_output() && std::all_of(tensor->uses().begin(), tensor->uses().end(), is_matched) &&
        !buffers.is_shared(*tensor))
      allowed += weight_bytes(*tensor);
  }
  return made > allowed;
}

Guard::Check growth_check() {
  return [buffers = BufferSharing()](const Match& match, const Rewriter& rewriter) mutable -> std::string {
    const bool grows = grows_weights(match.ops(), rewriter, buffers);
    return grows ? "it would add weights to the model, as when shared ones are copied" : "";
  };
}

}  // namespace

constinit const Guard kTargetHasKernels = {"the target has no kernel for the result",
                                           []() -> Guard::Check { return missing_kernel; }};
constinit const Guard kWeightsDoNotGrow = {"the weights would grow", growth_check};

}  // namespace circleopt
