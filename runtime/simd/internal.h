// What the code around the variants shares. No variant's file includes this.
#pragma once

#include <algorithm>

#include "simd/variant.h"

namespace circleopt::simd {

inline int64_t divide_up(int64_t value, int64_t divisor) { return (value + divisor - 1) / divisor; }
inline int64_t round_up(int64_t value, int64_t multiple) { return divide_up(value, multiple) * multiple; }

// Hands out aligned pieces of the caller's memory. With no memory, it only adds up their sizes.
class Carver {
 public:
  explicit Carver(void* memory) : memory_(static_cast<char*>(memory)) {}

  template <class T>
  T* take(int64_t count) {
    T* piece = memory_ ? reinterpret_cast<T*>(memory_ + bytes_) : nullptr;
    bytes_ += round_up(count * sizeof(T), CO_SIMD_ALIGNMENT);
    return piece;
  }

  int64_t bytes() const { return bytes_; }

 private:
  char* memory_;
  int64_t bytes_ = 0;
};

// Into how many parts to cut `items`, which take `multiply_adds` in all, so that each part is worth a thread.
inline int64_t parts_for(const co_simd_threads* threads, int64_t items, double multiply_adds) {
  constexpr double kWorthAThread = 500'000;
  const int64_t maximum = std::min<int64_t>(threads ? threads->count : 1, items);
  return std::max<int64_t>(1, static_cast<int64_t>(std::min<double>(maximum, multiply_adds / kWorthAThread)));
}

template <class Task>
void run_parts(const co_simd_threads* threads, int64_t parts, Task task) {
  if (parts == 1) return task(0);
  const auto call = [](void* argument, int64_t index) { (*static_cast<Task*>(argument))(index); };
  threads->run(threads->context, parts, call, &task);
}

// The product, on as many threads as it is worth.
void multiply(const co_simd_variant& variant, const Product& product, const co_simd_threads* threads);

// The plain twins. Their weights are panels of one output each, in float32, with a matrix's gates one after another.
// `type` still says INT8 for weights that were, since their input is rounded.
void reference_multiply(const Product& product);
void reference_run(const co_simd_layer& layer, const co_simd_call& call, void* scratch);
int64_t reference_scratch_bytes(const co_simd_layer& layer);

}  // namespace circleopt::simd
