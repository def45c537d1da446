#include "support/limits.h"

#include <chrono>

namespace circleopt {
namespace {
void (*interrupt_hook)() = nullptr;
}

Limits& limits() {
  static Limits current;
  return current;
}

void set_interrupt_hook(void (*hook)()) { interrupt_hook = hook; }

void poll_interrupt() {
  // The hook may wait for a lock, so it runs seldom.
  using Clock = std::chrono::steady_clock;
  thread_local Clock::time_point last;
  const Clock::time_point now = Clock::now();
  if (!interrupt_hook || now - last < std::chrono::milliseconds(100)) return;
  last = now;
  interrupt_hook();
}

}  // namespace circleopt
