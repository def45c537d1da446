// TFLite Micro fills its arena from both ends:
//
//   | tensors and scratch, which overlap in time | ... | records of every tensor and operator, and kernels' data |
//
// While it plans the first part, it keeps the planner's tables there. An unrolled layer has so many tensors that those
// tables, and not the tensors, decide how large the arena must be.
#include "targets/memory/arena.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "analysis/offsets.h"
#include "targets/memory/kernel_memory.h"

namespace circleopt {
namespace {

constexpr int64_t kAlignment = 16;

constexpr StructSize kAllocators = {464, 144};  // the package's also record what they allocate
constexpr StructSize kSubgraph = {16, 8};
constexpr StructSize kEvalTensor = {24, 12};
constexpr StructSize kNode = {64, 32};
constexpr StructSize kPortTensor = {64, 32};
constexpr StructSize kPortQuantization = {32, 20};
constexpr StructSize kResourceVariable = {32, 20};
constexpr StructSize kAllocationInfo = {32, 24};
constexpr StructSize kScratchRequest = {16, 12};
constexpr int64_t kPlannerBytesPerBuffer = 40;
constexpr int64_t kSpareScratchRequests = 12;
constexpr int64_t kMaxPackedPairs = 1 << 20;

int64_t aligned(int64_t bytes, int64_t alignment = kAlignment) {
  return (bytes + alignment - 1) / alignment * alignment;
}

bool is_planned(const Tensor& tensor) { return !tensor.is_stored() && !tensor.is_variable; }

// The buffers of a model on one clock. An operator that calls subgraphs lasts for as long as they do.
class Schedule {
 public:
  // `scratch` gives the blocks that an operator has while it runs.
  template <class Scratch>
  Schedule(const Model& model, Scratch scratch) {
    struct Frame {
      const Graph* graph;
      const Op* op;
      size_t next_callee = 0;
      int64_t start = 0;
    };
    std::vector<Frame> stack;
    std::unordered_set<const Graph*> seen;
    const auto enter = [&](const Graph* graph) {
      if (!seen.insert(graph).second) return;
      ++step_;
      touch(graph->inputs());
      stack.push_back({graph, graph->first()});
    };
    enter(&model.main());
    while (!stack.empty()) {
      Frame& frame = stack.back();
      if (!frame.op) {
        touch(frame.graph->outputs());
        stack.pop_back();
        continue;
      }
      if (frame.next_callee == 0) {
        frame.start = ++step_;
        touch(frame.op->outputs());
      }
      if (frame.next_callee < frame.op->callees.size()) {
        enter(frame.op->callees[frame.next_callee++]);
        continue;
      }
      touch(frame.op->inputs());
      touch(frame.op->outputs());
      for (int64_t bytes : scratch(*frame.op)) scratch_.push_back({bytes, {frame.start, step_}});
      frame = {frame.graph, frame.op->next()};
    }
    for (const Graph* graph : model.graphs())
      for (const Tensor* tensor : graph->tensors())
        if (is_planned(*tensor)) buffers_.push_back({stored_bytes(*tensor), lifetimes_[tensor]});
    buffers_.insert(buffers_.end(), scratch_.begin(), scratch_.end());
  }

  const std::vector<LiveBuffer>& buffers() const { return buffers_; }
  int64_t scratch_count() const { return std::ssize(scratch_); }

 private:
  void touch(const std::vector<Tensor*>& tensors) {
    for (const Tensor* tensor : tensors) lifetimes_[tensor].extend(step_);
  }

  int64_t step_ = 0;
  std::unordered_map<const Tensor*, Lifetime> lifetimes_;
  std::vector<LiveBuffer> scratch_, buffers_;
};

// The bytes that the runtime's greedy planner would need. Packing takes time for each pair of buffers that are alive
// together, so a layer that is unrolled for thousands of steps gets the lower bound: the most that is alive at once.
// There the records of its tensors take far more than the gaps between them.
int64_t planned_bytes(const std::vector<LiveBuffer>& buffers, int64_t alignment) {
  std::vector<std::pair<int64_t, int64_t>> changes;  // a step, and the bytes that come or go
  for (const auto& [bytes, lifetime] : buffers) {
    if (bytes == 0 || lifetime.empty()) continue;
    changes.emplace_back(lifetime.first, aligned(bytes, alignment));
    changes.emplace_back(lifetime.last + 1, -aligned(bytes, alignment));
  }
  std::sort(changes.begin(), changes.end());
  int64_t alive = 0;
  int64_t pairs = 0;
  int64_t total = 0;
  int64_t peak = 0;
  for (const auto& [step, bytes] : changes) {
    alive += bytes > 0 ? 1 : -1;
    pairs += bytes > 0 ? alive : 0;
    total += bytes;
    peak = std::max(peak, total);
  }
  return pairs > kMaxPackedPairs ? peak : pack_by_size(buffers, alignment).bytes;
}

// The records and the kernels' data, which are allocated before the plan is made.
int64_t persistent_bytes(const Model& model, int pointer_bytes) {
  int64_t bytes = kAllocators(pointer_bytes);
  std::unordered_set<std::string> resources;
  for (const Graph* graph : model.graphs()) {
    bytes += kSubgraph(pointer_bytes);
    for (const Tensor* tensor : graph->tensors())
      bytes += kEvalTensor(pointer_bytes) + (tensor->is_variable ? aligned(stored_bytes(*tensor)) : 0);
    for (const Op* op = graph->first(); op; op = op->next()) {
      const KernelMemory memory = kernel_memory(*op, pointer_bytes);
      bytes += kNode(pointer_bytes) + aligned(memory.options, 4);
      for (int64_t block : memory.persistent) bytes += aligned(block);
      if (op->code != OpCode::ASSIGN_VARIABLE || !op->input(0) || !op->input(1)) continue;
      const Op* handle = op->input(0)->producer();
      if (handle && handle->code == OpCode::VAR_HANDLE && resources.insert(handle->string_option("shared_name")).second)
        bytes += kResourceVariable(pointer_bytes) + aligned(stored_bytes(*op->input(1)));
    }
  }
  return bytes;
}

// The records through which the caller reaches the inputs and outputs.
int64_t port_bytes(const Graph& graph, int pointer_bytes) {
  int64_t bytes = 0;
  for (const auto* side : {&graph.inputs(), &graph.outputs()}) {
    bytes += aligned(std::ssize(*side) * pointer_bytes);
    for (const Tensor* port : *side)
      bytes += kPortTensor(pointer_bytes) + (port->is_quantized() ? kPortQuantization(pointer_bytes) : 0);
  }
  return bytes;
}

// While a kernel prepares, it holds a full record of each of its operands, with a zero point for every channel.
int64_t preparation_bytes(const Model& model, int pointer_bytes) {
  int64_t most = 0;
  for (const Graph* graph : model.graphs()) {
    for (const Op* op = graph->first(); op; op = op->next()) {
      int64_t bytes = 0;
      for (const auto* side : {&op->inputs(), &op->outputs()})
        for (const Tensor* operand : *side)
          if (operand)
            bytes +=
                kPortTensor(pointer_bytes) + (operand->is_quantized() ? 4 * operand->quantization->scale.size() : 0);
      most = std::max(most, bytes);
    }
  }
  return most;
}

}  // namespace

int64_t tflite_micro_arena(const Model& model, int pointer_bytes) {
  const Schedule schedule(model, [&](const Op& op) { return kernel_memory(op, pointer_bytes).scratch; });
  int64_t records = schedule.scratch_count();
  for (const Graph* graph : model.graphs()) records += std::ssize(graph->tensors());

  const int64_t requests = (schedule.scratch_count() + kSpareScratchRequests) * kScratchRequest(pointer_bytes);
  const int64_t preparing = requests + preparation_bytes(model, pointer_bytes);
  const int64_t planning =
      requests + records * kAllocationInfo(pointer_bytes) + std::ssize(schedule.buffers()) * kPlannerBytesPerBuffer;
  const int64_t running = planned_bytes(schedule.buffers(), kAlignment) + port_bytes(model.main(), pointer_bytes);
  const int64_t handles = schedule.scratch_count() * pointer_bytes;
  return aligned(persistent_bytes(model, pointer_bytes) + handles + std::max({preparing, planning, running}));
}

int64_t live_tensor_bytes(const Model& model, int pointer_bytes) {
  const Schedule schedule(model, [](const Op&) { return std::vector<int64_t>{}; });
  return planned_bytes(schedule.buffers(), 2 * pointer_bytes);
}

}  // namespace circleopt
