#include "analysis/offsets.h"

#include <utility>

#include "support/limits.h"

namespace circleopt {
namespace {

// For each buffer, the others that are alive with it. A sweep over time finds them without trying every pair.
std::vector<std::vector<uint32_t>> conflicts_of(const std::vector<LiveBuffer>& buffers, std::vector<uint32_t> needed) {
  std::ranges::stable_sort(needed, {}, [&](uint32_t index) { return buffers[index].lifetime.first; });
  std::vector<std::vector<uint32_t>> conflicts(buffers.size());
  std::vector<uint32_t> alive;
  for (uint32_t index : needed) {
    poll_interrupt();
    std::erase_if(alive, [&](uint32_t other) { return !buffers[other].lifetime.overlaps(buffers[index].lifetime); });
    for (uint32_t other : alive) conflicts[other].push_back(index);
    conflicts[index] = alive;
    alive.push_back(index);
  }
  return conflicts;
}

// Buffers are placed in descending order of `priority`.
Packing pack(const std::vector<LiveBuffer>& buffers, int64_t alignment, double (*priority)(const LiveBuffer&)) {
  std::vector<uint32_t> order;
  for (size_t index = buffers.size(); index-- > 0;)
    if (buffers[index].bytes > 0 && !buffers[index].lifetime.empty()) order.push_back(index);
  std::ranges::stable_sort(order, std::greater(), [&](uint32_t index) { return priority(buffers[index]); });
  const auto conflicts = conflicts_of(buffers, order);

  Packing result{std::vector<int64_t>(buffers.size())};
  std::vector<int64_t> ends(buffers.size());  // 0 until the buffer is placed
  std::vector<std::pair<int64_t, int64_t>> taken;
  for (uint32_t index : order) {
    poll_interrupt();
    taken.clear();
    for (uint32_t other : conflicts[index])
      if (ends[other]) taken.emplace_back(result.offsets[other], ends[other]);
    std::ranges::sort(taken);
    const int64_t bytes = (buffers[index].bytes + alignment - 1) / alignment * alignment;
    int64_t offset = 0;
    for (const auto& [begin, end] : taken) {
      if (begin >= offset + bytes) break;
      offset = std::max(offset, end);
    }
    result.offsets[index] = offset;
    ends[index] = offset + bytes;
    result.bytes = std::max(result.bytes, ends[index]);
  }
  return result;
}

double size_of(const LiveBuffer& buffer) { return static_cast<double>(buffer.bytes); }

double area_of(const LiveBuffer& buffer) {
  return size_of(buffer) * static_cast<double>(buffer.lifetime.last - buffer.lifetime.first + 1);
}

double earliness_of(const LiveBuffer& buffer) { return -static_cast<double>(buffer.lifetime.first); }

}  // namespace

Packing pack_by_size(const std::vector<LiveBuffer>& buffers, int64_t alignment) {
  return pack(buffers, alignment, size_of);
}

Packing pack_tightly(const std::vector<LiveBuffer>& buffers, int64_t alignment) {
  Packing best = pack_by_size(buffers, alignment);
  for (const auto priority : {area_of, earliness_of}) {
    Packing other = pack(buffers, alignment, priority);
    if (other.bytes < best.bytes) best = std::move(other);
  }
  return best;
}

}  // namespace circleopt
