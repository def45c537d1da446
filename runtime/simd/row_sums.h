// The sums of one row's float32 matmul, held in registers.
//
// A multiply-add takes about four cycles, and two start in each, so eight sums must be in flight. Where a row has fewer
// outputs than that, each sum is split into chains that take the depth in turns, and these are added at the end.
#pragma once

#include "simd/vectors.h"

namespace circleopt::simd {
namespace {

// The most sums that one row keeps. They need no registers for weights, as a tile of several rows does.
constexpr int kRowSums = kFloatSums > 12 ? 16 : 12;

// For `Blocks` adjacent panels of `Gates` vectors, and `Rows` rows of x that share each load of a weight.
template <int Gates, int Blocks, int Rows = 1>
struct RowSums {
  static constexpr int kVectors = Blocks * Gates;
  static constexpr int kChains = kRowSums / (Rows * kVectors) > 1 ? 2 : 1;

  CIRCLEOPT_INLINE void start(int row, const void* from, int64_t block_bytes = 0) {
    CIRCLEOPT_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      sums[0][row][v] = load(static_cast<const char*>(from) + v / Gates * block_bytes + v % Gates * kVectorBytes);
      if constexpr (kChains > 1) sums[1][row][v] = Floats{};
    }
  }

  // Adds x[r][k] * weights[k] to the first `Used` rows, for k in [first, last), or for those in reverse.
  template <int Used = Rows>
  CIRCLEOPT_INLINE void add(const char* panel, int64_t panel_bytes, const float* const (&x)[Rows], int64_t first,
                            int64_t last, bool backwards) {
    constexpr int kDepthStride = Gates * kVectorBytes;
    const char* weights = panel + kDepthStride;  // Past the bias.
    if (kChains > 1 && (last - first) % 2 != 0) {
      --last;
      add_at<Used>(0, weights + last * kDepthStride, panel_bytes, x, last);
    }
    const int64_t stride = backwards ? -kChains : kChains;
    const int64_t end = backwards ? first - kChains : last;
    int64_t k = backwards ? last - kChains : first;
    for (weights += k * kDepthStride; k != end; k += stride, weights += stride * kDepthStride) {
      CIRCLEOPT_UNROLL
      for (int chain = 0; chain < kChains; ++chain) {
        add_at<Used>(chain, weights + chain * kDepthStride, panel_bytes, x, k + chain);
      }
    }
  }

  CIRCLEOPT_INLINE void finish(int row, float* to) const {
    CIRCLEOPT_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      store(to + v * kLanes, kChains > 1 ? sums[0][row][v] + sums[kChains - 1][row][v] : sums[0][row][v]);
    }
  }

 private:
  template <int Used>
  CIRCLEOPT_INLINE void add_at(int chain, const char* weights, int64_t panel_bytes, const float* const (&x)[Rows],
                               int64_t k) {
    Floats factors[Used];
    CIRCLEOPT_UNROLL
    for (int row = 0; row < Used; ++row) factors[row] = splat(x[row][k]);
    CIRCLEOPT_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      Floats w = load(weights + v / Gates * panel_bytes + v % Gates * kVectorBytes);
      if constexpr (Used > 1) keep_in_register(w);
      CIRCLEOPT_UNROLL
      for (int row = 0; row < Used; ++row) sums[chain][row][v] += factors[row] * w;
    }
  }

  Floats sums[kChains][Rows][kVectors];
};

}  // namespace
}  // namespace circleopt::simd
