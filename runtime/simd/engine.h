// The inside of an Engine, and weights packed for it.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <string>

#include "simd/kernels.h"
#include "simd/thread_pool.h"
#include "simd/variant.h"

namespace circleopt::simd {

inline int64_t divide_up(int64_t value, int64_t divisor) { return (value + divisor - 1) / divisor; }
inline int64_t round_up(int64_t value, int64_t multiple) { return divide_up(value, multiple) * multiple; }

// Floats that start on a cache line.
class AlignedFloats {
 public:
  // Makes room for `count` floats. What was there is lost.
  float* reserve(int64_t count);
  const float* data() const { return data_.get(); }

 private:
  std::unique_ptr<float, decltype(&std::free)> data_{nullptr, &std::free};
  int64_t capacity_ = 0;
};

struct Engine::Impl {
  Impl(const Variant* chosen, const char* chosen_name, int threads)
      : variant(chosen), name(chosen_name), pool(threads) {}

  const Variant* variant;  // Null for the reference.
  std::string name;
  ThreadPool pool;
  AlignedFloats scratch;

  // Into how many parts to cut `items`, which take `multiply_adds` in all, so that each part is worth a thread.
  int64_t parts_for(int64_t items, double multiply_adds) const;

  // The product, on as many threads as it is worth.
  void multiply(const Product& product);
};

// Weights as their owner has them: (output n, depth k) is weights[n * output_stride + k * depth_stride].
struct StridedWeights {
  const float* weights;
  int64_t outputs;
  int64_t depth;
  int64_t output_stride;
  int64_t depth_stride;
  const float* bias;  // May be null.
};

class PackedWeights {
 public:
  PackedWeights() = default;
  // With several `groups`, the outputs are cut into that many, and each is padded to whole vectors.
  PackedWeights(const StridedWeights& source, int lanes, int groups = 1);
  const Panels& panels() const { return panels_; }

 private:
  AlignedFloats storage_;
  Panels panels_{};
};

}  // namespace circleopt::simd
