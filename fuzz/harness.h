// What all fuzzers share: small limits, a bound on time, and the difference between a refusal and a fault.
#pragma once

#include <sys/time.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <ctime>

#include "format/format.h"
#include "support/limits.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);
extern "C" void __sanitizer_print_stack_trace();

namespace circleopt::fuzz {

[[noreturn]] inline void fault(const std::string& what) {
  std::fprintf(stderr, "FAULT: %s\n", what.c_str());
  __sanitizer_print_stack_trace();
  std::abort();
}

// Gives whether `work` was done. An Error is a refusal; any other exception ends the fuzzer.
template <class Work>
bool accepted(Work work) {
  try {
    work();
    return true;
  } catch (const Error&) {
    return false;
  }
}

template <class Work>
void must_succeed(const char* what, Work work) {
  try {
    work();
  } catch (const Error& error) {
    fault(text(what, ": ", error.what()));
  }
}

// Runs `work` within small limits. Long work is interrupted as by Ctrl-C, and work that ignores that is a fault. The
// times are the processor's, so a busy machine changes nothing.
template <class Work>
void bounded(Work work) {
  struct Interrupted {};
  static constexpr int kInterruptAfterSeconds = 1, kFaultAfterSeconds = 10;
  static std::clock_t start;
  limits() = {.subgraph_depth = 8, .tensor_bytes = 1 << 20, .memory_bytes = 8 << 20, .loop_iterations = 200};
  start = std::clock();
  set_interrupt_hook([] {
    if (std::clock() - start > kInterruptAfterSeconds * CLOCKS_PER_SEC) throw Interrupted();
  });
  std::signal(SIGPROF, [](int) { fault("long work does not poll for an interrupt"); });
  const itimerval armed = {.it_value = {kFaultAfterSeconds, 0}}, disarmed = {};
  setitimer(ITIMER_PROF, &armed, nullptr);
  try {
    accepted(work);
  } catch (const Interrupted&) {
  }
  setitimer(ITIMER_PROF, &disarmed, nullptr);
}

inline std::string_view as_text(const uint8_t* data, size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

inline Bytes whole(const std::vector<Bytes>& pieces) {
  std::string file;
  for (const Bytes& piece : pieces) file += piece.view();
  return Bytes::copy(file);
}

// SplitMix64.
class Dice {
 public:
  explicit Dice(uint64_t seed) : state_(seed) {}

  size_t below(size_t bound) {
    uint64_t z = state_ += 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return (z ^ z >> 31) % bound;
  }
  bool one_in(size_t count) { return below(count) == 0; }

  template <class Items>
  auto pick(const Items& items) {
    check(std::size(items) > 0, "there is nothing to pick");
    return items[below(std::size(items))];
  }

  // Mostly small, and else at an edge.
  int64_t integer() {
    static constexpr int64_t kEdges[] = {31,     32,      64,      127,       128,       -128,         255,
                                         256,    32767,   65536,   1 << 20,   1 << 30,   -(1 << 30),   INT32_MAX,
                                         -65536, 1 << 24, 1 << 12, INT64_MAX, INT64_MIN, kFirstSymbol, INT32_MIN};
    return one_in(3) ? pick(kEdges) : static_cast<int64_t>(below(9)) - 3;
  }

  float real() {
    static constexpr float kReals[] = {
        0, -0.0f, 1, -1, 0.5f, 6, 1e-3f, 1e-30f, 1e-44, 1e10f, 3e38f, -3e38f, __builtin_inff(), __builtin_nanf("")};
    return pick(kReals);
  }

 private:
  uint64_t state_;
};

}  // namespace circleopt::fuzz
