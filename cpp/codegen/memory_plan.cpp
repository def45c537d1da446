#include "codegen/memory_plan.h"

#include "analysis/offsets.h"
#include "ops/core/value.h"

namespace circleopt::codegen {
namespace {

using Kind = Buffer::Kind;

int64_t aligned(int64_t bytes) { return (bytes + kArenaAlignment - 1) / kArenaAlignment * kArenaAlignment; }

bool walk_alike(const Access& a, const Access& b) {
  return a.offset == b.offset && a.strides == b.strides && a.extent == b.extent;
}

class Planner {
 public:
  Planner(const Program& program, const Schedule& schedule) : buffers_(program.buffers), frames_(schedule.frames) {
    for (size_t index = 0; index < buffers_.size(); ++index) {
      const int64_t bytes = buffers_[index].count / frames_[index] * element_size(buffers_[index].type);
      plan_.buffers.push_back({.home = index, .bytes = bytes});
    }
    last_reads_.resize(buffers_.size(), -1);
    for (const Loop& loop : schedule.loops) {
      const Lifetime whole_loop{std::ssize(steps_), std::ssize(steps_) + std::ssize(loop.steps) - 1};
      for (size_t step : loop.steps) add_step(program.steps[step], whole_loop);
    }
    for (const Placement& placement : plan_.buffers) shared_lifetimes_.push_back(placement.lifetime);
  }

  MemoryPlan run() && {
    for (int64_t time = 0; time < std::ssize(steps_); ++time)
      if (steps_[time]->is_in_place) share_memory(*steps_[time], time);
    std::vector<LiveBuffer> packed(buffers_.size());
    for (size_t index = 0; index < buffers_.size(); ++index) {
      Placement& placement = plan_.buffers[index];
      if (buffers_[index].kind == Kind::kState) {
        placement.offset = plan_.state_bytes;
        plan_.state_bytes += aligned(placement.bytes);
      } else if (buffers_[index].is_in_arena() && home_of(index) == index) {
        packed[index] = {placement.bytes, shared_lifetimes_[index]};
      }
    }
    const Packing packing = pack_tightly(packed, kArenaAlignment);
    plan_.arena_bytes = plan_.state_bytes + packing.bytes;
    check(plan_.arena_bytes <= INT32_MAX, "the model needs an arena of ", plan_.arena_bytes, " bytes, over 2 GB");
    for (size_t index = 0; index < buffers_.size(); ++index) {
      const size_t home = plan_.buffers[index].home = home_of(index);
      plan_.buffers[index].offset =
          buffers_[home].kind == Kind::kState ? plan_.buffers[home].offset : plan_.state_bytes + packing.offsets[home];
    }
    return std::move(plan_);
  }

 private:
  void add_step(const Step& step, Lifetime whole_loop) {
    const int64_t time = std::ssize(steps_);
    steps_.push_back(&step);
    for (const Access& access : step.accesses) {
      const bool is_brief = frames_[access.buffer] > 1 || buffers_[access.buffer].kind == Kind::kScratch;
      const Lifetime used = is_brief ? Lifetime{time, time} : whole_loop;
      plan_.buffers[access.buffer].lifetime.extend(used);
      if (!access.is_written) last_reads_[access.buffer] = used.last;
    }
  }

  size_t home_of(size_t buffer) const {
    while (plan_.buffers[buffer].home != buffer) buffer = plan_.buffers[buffer].home;
    return buffer;
  }

  void move_in(size_t guest, size_t home) {
    plan_.buffers[guest].home = home;
    shared_lifetimes_[home].extend(shared_lifetimes_[guest]);
  }

  // Whether each iteration reads only those elements of `home` that it writes of its result.
  bool can_overwrite(const Step& step, size_t home) const {
    const Access& result = step.accesses[0];
    const bool is_alike = buffers_[home].type == buffers_[result.buffer].type &&
                          buffers_[home].count == buffers_[result.buffer].count &&
                          frames_[home] == frames_[result.buffer];
    return step.is_in_place && is_alike && std::ranges::all_of(step.accesses, [&](const Access& access) {
             return home_of(access.buffer) != home || walk_alike(access, result);
           });
  }

  // Whether the buffers that live in `guest` may lie in a state without harm to its old value.
  bool fits_in_state(size_t guest, size_t state) const {
    const int64_t first = shared_lifetimes_[guest].first;
    if (last_reads_[state] != first) return last_reads_[state] < first;
    return home_of(steps_[first]->accesses[0].buffer) == guest && can_overwrite(*steps_[first], state);
  }

  void share_memory(const Step& step, int64_t time) {
    const size_t result = step.accesses[0].buffer;
    for (const Access& access : step.accesses) {
      const size_t source = home_of(access.buffer);
      if (source == result || buffers_[source].kind != Kind::kTemporary || !can_overwrite(step, source)) continue;
      if (buffers_[result].kind == Kind::kState) {
        if (fits_in_state(source, result)) return move_in(source, result);
      } else if (shared_lifetimes_[source].last == time && plan_.buffers[result].lifetime.first == time) {
        return buffers_[result].kind == Kind::kOutput ? move_in(source, result) : move_in(result, source);
      }
    }
  }

  const std::vector<Buffer>& buffers_;
  const std::vector<int64_t>& frames_;
  std::vector<const Step*> steps_;  // in the order of time
  std::vector<int64_t> last_reads_;
  std::vector<Lifetime> shared_lifetimes_;  // of a buffer and of those that live in it
  MemoryPlan plan_;
};

}  // namespace

MemoryPlan plan_memory(const Program& program, const Schedule& schedule) { return Planner(program, schedule).run(); }

}  // namespace circleopt::codegen
