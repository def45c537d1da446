// Spreads independent tasks over the caller's thread and some workers.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>

namespace circleopt::simd {

// Workers start when there is first work for them, and anew in the child of a fork. One caller at a time.
class ThreadPool {
 public:
  explicit ThreadPool(int threads);
  ~ThreadPool();
  int threads() const { return threads_; }

  // Calls task(0) to task(count - 1), which must not throw or use the pool, and returns when all are done.
  void run(int64_t count, const std::function<void(int64_t)>& task);

 private:
  struct Crew;
  void abandon_inherited_crew();

  int threads_;
  std::unique_ptr<Crew> crew_;
};

}  // namespace circleopt::simd
