#include "host/thread_pool.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

namespace circleopt::simd {

struct ThreadPool::Crew {
  const pid_t process = getpid();
  const int64_t cores = std::max(2u, std::thread::hardware_concurrency());  // More threads would only take turns.
  std::vector<std::thread> workers;
  std::mutex mutex;
  std::condition_variable changed;
  const std::function<void(int64_t)>* task = nullptr;
  // Written under the mutex, and atomic so that they can be polled without it.
  std::atomic<int64_t> unclaimed = 0;
  std::atomic<int64_t> unfinished = 0;
  std::atomic<bool> stopping = false;

  ~Crew() {
    {
      std::lock_guard lock(mutex);
      stopping = true;
    }
    changed.notify_all();
    for (std::thread& worker : workers) worker.join();
  }

  // Waking a sleeper costs as much as a small product, so poll for a moment first.
  template <typename Condition>
  void await(Condition ready) {
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::microseconds(200);
    while (!ready()) {
      if (std::chrono::steady_clock::now() > deadline) {
        std::unique_lock lock(mutex);
        changed.wait(lock, ready);
        return;
      }
      std::this_thread::yield();
    }
  }

  void run_unclaimed_tasks() {
    std::unique_lock lock(mutex);
    while (unclaimed > 0) {
      const int64_t index = --unclaimed;
      lock.unlock();
      (*task)(index);
      lock.lock();
      if (--unfinished == 0) changed.notify_all();
    }
  }

  void serve() {
    while (!stopping) {
      run_unclaimed_tasks();
      await([this] { return unclaimed > 0 || stopping; });
    }
  }
};

ThreadPool::ThreadPool(int threads) : threads_(threads) {}

ThreadPool::~ThreadPool() { abandon_inherited_crew(); }

// After a fork the workers are gone and their mutex may be held, so the crew can be neither used nor destroyed.
void ThreadPool::abandon_inherited_crew() {
  if (crew_ && crew_->process != getpid()) static_cast<void>(crew_.release());
}

void ThreadPool::run(int64_t count, const std::function<void(int64_t)>& task) {
  abandon_inherited_crew();
  if (!crew_) crew_ = std::make_unique<Crew>();
  Crew& crew = *crew_;
  try {
    while (std::ssize(crew.workers) + 1 < std::min<int64_t>({threads_, count, crew.cores})) {
      crew.workers.emplace_back([&crew] { crew.serve(); });
    }
  } catch (const std::system_error&) {
    threads_ = static_cast<int>(crew.workers.size()) + 1;  // The system allows no more; these can do all the work.
  }
  {
    std::lock_guard lock(crew.mutex);
    crew.task = &task;
    crew.unfinished = count;
    crew.unclaimed = count;
  }
  crew.changed.notify_all();
  crew.run_unclaimed_tasks();
  crew.await([&crew] { return crew.unfinished == 0; });
}

}  // namespace circleopt::simd
