#include "codegen/schedule.h"

#include <algorithm>
#include <numeric>

namespace circleopt::codegen {
namespace {

struct Rhythm {
  int64_t frames = 1;
  bool is_backward = false;
  bool operator==(const Rhythm&) const = default;
};

struct Dependence {
  size_t step;  // the earlier one
  bool is_fusible;
};

class Scheduler {
 public:
  Scheduler(const Program& program, Fusion fusion)
      : program_(program),
        steps_(program.steps),
        rhythms_(steps_.size()),
        users_(program.buffers.size()),
        is_visited_(program.buffers.size()),
        dependences_(steps_.size()) {
    for (size_t step = 0; step < steps_.size(); ++step) {
      for (const Access& access : steps_[step].accesses) users_[access.buffer].push_back(step);
      if (steps_[step].order != Step::Order::kAny)
        rhythms_[step] = {element_count(steps_[step].space), steps_[step].order == Step::Order::kBackward};
    }
    if (fusion != Fusion::kNothing) spread_recurrent_rhythms();
    if (fusion == Fusion::kEverySequence) spread_other_rhythms();
    find_dependences(fusion != Fusion::kNothing);
  }

  Schedule run() const {
    Schedule schedule{ordered(fuse()), std::vector<int64_t>(program_.buffers.size(), 1)};
    std::vector<size_t> loop_of(steps_.size());
    for (size_t loop = 0; loop < schedule.loops.size(); ++loop)
      for (size_t step : schedule.loops[loop].steps) loop_of[step] = loop;
    for (size_t buffer = 0; buffer < users_.size(); ++buffer) {
      if (program_.buffers[buffer].kind != Buffer::Kind::kTemporary || users_[buffer].empty()) continue;
      const size_t loop = loop_of[users_[buffer][0]];
      const int64_t frames = schedule.loops[loop].frames;
      const auto stays = [&](size_t step) { return loop_of[step] == loop && is_framed(step, buffer, frames); };
      if (std::ranges::all_of(users_[buffer], stays)) schedule.frames[buffer] = frames;
    }
    return schedule;
  }

 private:
  // Whether frame i of the step touches frame i of the buffer and no other.
  bool is_framed(size_t index, size_t buffer, int64_t frames) const {
    const Step& step = steps_[index];
    const int64_t count = program_.buffers[buffer].count;
    if (frames <= 1 || count % frames != 0) return false;
    const std::optional<FrameSplit> split = FrameSplit::of(step, frames);
    if (!split) return false;
    for (size_t i = 0; i < step.accesses.size(); ++i) {
      const Access& access = step.accesses[i];
      if (access.buffer != buffer) continue;
      int64_t first = access.offset, end = access.offset + access.extent;
      for (const FrameSplit::Axis& axis : split->within)
        (axis.strides[i] < 0 ? first : end) += axis.strides[i] * (axis.size - 1);
      if (split->frame_stride(i) != count / frames || first < 0 || end > count / frames) return false;
    }
    return true;
  }

  void spread(std::vector<size_t> buffers, Rhythm rhythm) {
    while (!buffers.empty()) {
      const size_t buffer = buffers.back();
      buffers.pop_back();
      if (is_visited_[buffer] || program_.buffers[buffer].kind != Buffer::Kind::kTemporary) continue;
      const auto can_follow = [&](size_t step) {
        return (rhythms_[step] == Rhythm() || rhythms_[step] == rhythm) && is_framed(step, buffer, rhythm.frames);
      };
      if (!std::ranges::all_of(users_[buffer], can_follow)) continue;
      is_visited_[buffer] = true;
      for (size_t step : users_[buffer]) {
        rhythms_[step] = rhythm;
        for (const Access& access : steps_[step].accesses) buffers.push_back(access.buffer);
      }
    }
  }

  void spread_recurrent_rhythms() {
    for (size_t step = 0; step < steps_.size(); ++step)
      if (steps_[step].order != Step::Order::kAny)
        for (const Access& access : steps_[step].accesses) spread({access.buffer}, rhythms_[step]);
  }

  void spread_other_rhythms() {
    for (size_t buffer = 0; buffer < users_.size(); ++buffer) spread({buffer}, {program_.buffers[buffer].frames});
  }

  // A step follows the last writer of what it touches, and a writer also the readers since then.
  void find_dependences(bool may_fuse) {
    std::vector<std::optional<size_t>> writers(users_.size());
    std::vector<std::vector<size_t>> readers(users_.size());
    for (size_t step = 0; step < steps_.size(); ++step) {
      for (const Access& access : steps_[step].accesses) {
        const size_t buffer = access.buffer;
        const auto follow = [&](size_t earlier) {
          if (earlier == step) return;
          const int64_t frames = rhythms_[step].frames;
          const bool is_fusible = may_fuse && rhythms_[earlier] == rhythms_[step] && is_framed(step, buffer, frames) &&
                                  is_framed(earlier, buffer, frames);
          dependences_[step].push_back({earlier, is_fusible});
        };
        if (writers[buffer]) follow(*writers[buffer]);
        if (access.is_written) {
          std::ranges::for_each(readers[buffer], follow);
          readers[buffer].clear();
          writers[buffer] = step;
        } else {
          readers[buffer].push_back(step);
        }
      }
    }
  }

  // First as late as possible, which draws producers to their consumers. Then a consumer that was left behind moves up
  // to its producer, if nothing else holds it back.
  std::vector<int64_t> levels() const {
    std::vector<int64_t> level(steps_.size());
    for (size_t step = steps_.size(); step-- > 0;)
      for (const Dependence& on : dependences_[step])
        level[on.step] = std::min(level[on.step], level[step] - !on.is_fusible);
    for (size_t step = 0; step < steps_.size(); ++step) {
      int64_t earliest = INT64_MIN;
      for (const Dependence& on : dependences_[step]) earliest = std::max(earliest, level[on.step] + !on.is_fusible);
      const auto joins = [&](const Dependence& on) { return on.is_fusible && level[on.step] == earliest; };
      if (std::ranges::any_of(dependences_[step], joins)) level[step] = earliest;
    }
    return level;
  }

  // For each step, the last step of its loop.
  std::vector<size_t> fuse() const {
    const std::vector<int64_t> level = levels();
    std::vector<size_t> last(steps_.size());
    std::iota(last.begin(), last.end(), 0);
    const auto find = [&](size_t step) {
      while (last[step] != step) step = last[step] = last[last[step]];
      return step;
    };
    for (size_t step = 0; step < steps_.size(); ++step)
      for (const Dependence& on : dependences_[step])
        if (level[on.step] == level[step]) last[find(on.step)] = step;
    for (size_t step = steps_.size(); step-- > 0;) last[step] = last[last[step]];
    return last;
  }

  // As near to the program's own order as the dependences allow.
  std::vector<Loop> ordered(const std::vector<size_t>& last) const {
    std::vector<Loop> loops(steps_.size());
    std::vector<size_t> waits(steps_.size());
    std::vector<std::vector<size_t>> followers(steps_.size());
    for (size_t step = 0; step < steps_.size(); ++step) {
      loops[last[step]].steps.push_back(step);
      for (const Dependence& on : dependences_[step]) {
        if (last[on.step] == last[step]) continue;
        followers[last[on.step]].push_back(last[step]);
        ++waits[last[step]];
      }
    }
    std::set<std::pair<bool, size_t>> ready;
    const auto offer = [&](size_t loop) {
      const bool is_eager = steps_[loop].is_eager && loops[loop].steps.size() == 1;
      if (waits[loop] == 0 && !loops[loop].steps.empty()) ready.emplace(!is_eager, loop);
    };
    for (size_t loop = 0; loop < loops.size(); ++loop) offer(loop);
    std::vector<Loop> result;
    while (!ready.empty()) {
      const size_t next = ready.extract(ready.begin()).value().second;
      Loop& loop = result.emplace_back(loops[next]);
      if (loop.steps.size() > 1 || steps_[next].order != Step::Order::kAny) {
        loop.frames = rhythms_[next].frames;
        loop.is_backward = rhythms_[next].is_backward;
      }
      for (size_t follower : followers[next]) {
        --waits[follower];
        offer(follower);
      }
    }
    return result;
  }

  const Program& program_;
  const std::vector<Step>& steps_;
  std::vector<Rhythm> rhythms_;
  std::vector<std::vector<size_t>> users_;  // the steps that touch each buffer
  std::vector<bool> is_visited_;
  std::vector<std::vector<Dependence>> dependences_;
};

}  // namespace

std::optional<FrameSplit> FrameSplit::of(const Step& step, int64_t frames) {
  FrameSplit split;
  for (size_t index = 0; index < step.space.size(); ++index) {
    Axis axis{step.space[index]};
    for (const Access& access : step.accesses) axis.strides.push_back(access.strides[index]);
    if (frames == 1) {
      split.within.push_back(axis);
    } else if (frames % axis.size == 0) {
      split.across.push_back(axis);
      frames /= axis.size;
    } else if (axis.size % frames == 0) {
      axis.size /= frames;
      split.within.push_back(axis);
      for (int64_t& stride : axis.strides) stride *= axis.size;
      split.across.push_back({frames, axis.strides});
      frames = 1;
    } else {
      return std::nullopt;
    }
  }
  return frames == 1 ? std::optional(split) : std::nullopt;
}

std::optional<int64_t> FrameSplit::frame_stride(size_t access) const {
  for (size_t axis = 1; axis < across.size(); ++axis)
    if (across[axis - 1].strides[access] != across[axis].strides[access] * across[axis].size) return std::nullopt;
  return across.empty() ? 0 : across.back().strides[access];
}

Schedule make_schedule(const Program& program, Fusion fusion) { return Scheduler(program, fusion).run(); }

}  // namespace circleopt::codegen
