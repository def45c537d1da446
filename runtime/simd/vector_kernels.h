// The one source of every tuned variant. A variant's file defines kLanes and kTileRows, and includes this under its
// target pragma. All here has internal linkage and calls no library template: the linker could otherwise pick an
// AVX copy of a shared inline function for the whole program.
#pragma once

#include "simd/variant.h"

#define CIRCLEOPT_INLINE [[gnu::always_inline]] inline
#define CIRCLEOPT_UNROLL _Pragma("GCC unroll 16")

namespace circleopt::simd {
namespace {

using Floats = float __attribute__((vector_size(kLanes * sizeof(float))));
using Bits = uint32_t __attribute__((vector_size(kLanes * sizeof(float))));
using UnalignedFloats [[gnu::aligned(alignof(float))]] = Floats;

constexpr int kPanelWidth = kPanelVectors * kLanes;

CIRCLEOPT_INLINE Floats splat(float value) { return value - Floats{}; }
CIRCLEOPT_INLINE Floats load(const float* from) { return *reinterpret_cast<const UnalignedFloats*>(from); }
CIRCLEOPT_INLINE void store(float* to, Floats value) { *reinterpret_cast<UnalignedFloats*>(to) = value; }

// Copies fewer than kLanes floats in pieces of fixed sizes, which costs far less than a call of memcpy.
CIRCLEOPT_INLINE void copy_part(float* to, const float* from, int64_t count) {
  CIRCLEOPT_UNROLL
  for (int piece = kLanes / 2; piece > 0; piece /= 2) {
    if (count & piece) {
      __builtin_memcpy(to, from, piece * sizeof(float));
      to += piece;
      from += piece;
    }
  }
}

// Where a tile's vector v of weights is, from its first.
CIRCLEOPT_INLINE int64_t vector_offset(int v, int64_t depth) {
  return v / kPanelVectors * depth * kPanelWidth + v % kPanelVectors * kLanes;
}

// One tile of the product, held in registers, from row `row` and output `column` (the start of a panel).
template <int Rows, int Vectors>
void multiply_tile(const Product& p, int64_t row, int64_t column) {
  const int64_t depth = p.panels.depth;
  Floats sums[Rows][Vectors];
  CIRCLEOPT_UNROLL
  for (int v = 0; v < Vectors; ++v) {
    CIRCLEOPT_UNROLL
    for (int r = 0; r < Rows; ++r) sums[r][v] = load(p.panels.bias + column + v * kLanes);
  }

  const float* x[Rows];
  CIRCLEOPT_UNROLL
  for (int r = 0; r < Rows; ++r) {
    x[r] = p.x + (row + r) * p.x_stride;
    asm("" : "+r"(x[r]));  // Else Clang derives each row's address from the one before, at every k.
  }
  const int64_t direction = p.backwards ? -1 : 1;
  const int64_t end = p.backwards ? -1 : depth;
  for (int64_t k = p.backwards ? depth - 1 : 0; k != end; k += direction) {
    const float* weights = p.panels.weights + column * depth + k * kPanelWidth;
    // The shorter side of the tile waits in registers while the longer one passes.
    if constexpr (Rows > Vectors) {
      Floats w[Vectors];
      CIRCLEOPT_UNROLL
      for (int v = 0; v < Vectors; ++v) {
        w[v] = load(weights + vector_offset(v, depth));
        // A vector of a whole cache line outruns the hardware's prefetcher.
        if constexpr (kLanes == 16 && Vectors > 1)
          __builtin_prefetch(weights + 8 * direction * kPanelWidth + v * kLanes);
      }
      CIRCLEOPT_UNROLL
      for (int r = 0; r < Rows; ++r) {
        const Floats factor = splat(x[r][k]);
        CIRCLEOPT_UNROLL
        for (int v = 0; v < Vectors; ++v) sums[r][v] += factor * w[v];
      }
    } else {
      Floats factors[Rows];
      CIRCLEOPT_UNROLL
      for (int r = 0; r < Rows; ++r) factors[r] = splat(x[r][k]);
      CIRCLEOPT_UNROLL
      for (int v = 0; v < Vectors; ++v) {
        const Floats w = load(weights + vector_offset(v, depth));
        CIRCLEOPT_UNROLL
        for (int r = 0; r < Rows; ++r) sums[r][v] += factors[r] * w;
      }
    }
  }

  constexpr int kLast = (Vectors - 1) * kLanes;
  const int64_t last_lanes = p.panels.outputs - column - kLast;
  const int64_t y_stride = p.y_stride;
  float* y = p.y + row * y_stride + column;
  CIRCLEOPT_UNROLL
  for (int r = 0; r < Rows; ++r) {
    CIRCLEOPT_UNROLL
    for (int v = 0; v < Vectors - 1; ++v) store(y + r * y_stride + v * kLanes, sums[r][v]);
  }
  if (last_lanes >= kLanes) {
    CIRCLEOPT_UNROLL
    for (int r = 0; r < Rows; ++r) store(y + r * y_stride + kLast, sums[r][Vectors - 1]);
    return;
  }
  float last[Rows][kLanes];
  CIRCLEOPT_UNROLL
  for (int r = 0; r < Rows; ++r) store(last[r], sums[r][Vectors - 1]);
  _Pragma("GCC unroll 1") for (int r = 0; r < Rows; ++r) copy_part(y + r * y_stride + kLast, last[r], last_lanes);
}

// Fewer rows take more panels at once: a dozen independent sums hide the latency of the multiply-add.
constexpr int widest_tile(int rows) { return kPanelVectors * (kTileRows / rows < 4 ? kTileRows / rows : 4); }

// Rows [first, last), a multiple of Rows, and outputs from `column` on: tiles of this width, then narrower ones.
template <int Rows, int Vectors = widest_tile(Rows)>
void multiply_columns(const Product& p, int64_t first, int64_t last, int64_t column = 0) {
  const int64_t tiles = (p.panels.outputs - column + kLanes - 1) / kLanes / Vectors;
  for (int64_t i = 0; i < tiles; ++i) {
    const int64_t tile = p.backwards ? tiles - 1 - i : i;
    for (int64_t row = first; row < last; row += Rows) {
      multiply_tile<Rows, Vectors>(p, row, column + tile * Vectors * kLanes);
    }
  }
  if constexpr (Vectors > 1) {
    constexpr int kNarrower = Vectors > kPanelVectors ? Vectors - kPanelVectors : Vectors - 1;
    column += tiles * Vectors * kLanes;
    if (column < p.panels.outputs) multiply_columns<Rows, kNarrower>(p, first, last, column);
  }
}

// The rows from `first` on, which are at most Rows.
template <int Rows>
void multiply_last_rows(const Product& p, int64_t first) {
  if (p.rows - first == Rows) return multiply_columns<Rows>(p, first, p.rows);
  if constexpr (Rows > 1) multiply_last_rows<Rows - 1>(p, first);
}

void multiply(const Product& p) {
  const int64_t whole = p.rows / kTileRows * kTileRows;
  if (whole > 0) {
    // A block of x stays in the second-level cache while the panels pass over it.
    constexpr int64_t kBlockFloats = 32 * 1024;
    const int64_t block = (kBlockFloats / kTileRows / (p.panels.depth + kPanelWidth) + 4) * kTileRows;
    for (int64_t row = 0; row < whole; row += block) {
      multiply_columns<kTileRows>(p, row, row + block < whole ? row + block : whole);
    }
  }
  multiply_last_rows<kTileRows - 1>(p, whole);
}

// Both activations are saturated long before this exponent, and what they give at it is far from subnormal.
constexpr float kMaxExponent = 60;

// Were these constants, GCC would compare and blend where a minimum and a maximum do.
struct Bounds {
  CIRCLEOPT_INLINE explicit Bounds(float maximum) : low(splat(-maximum)), high(splat(maximum)) {
    asm("" : "+m"(*this));
  }
  Floats low, high;
};

// exp(factor * x) + c is (scale + c) + slope * series, with scale a power of two. So c = -1 suffers no cancellation.
struct Exponential {
  Floats scale, slope, series;
};

CIRCLEOPT_INLINE Exponential exponential(float factor, Floats x, const Bounds& bounds) {
  x = bounds.low > x ? bounds.low : x;  // NaN fails both comparisons, and so comes through
  x = bounds.high < x ? bounds.high : x;
  // Adding 1.5 * 2^23 rounds to an integer, which lands in the low bits; 127 is the exponent's bias.
  constexpr float kRound = 12582912.0f + 127.0f, kLog2E = 1.44269504f;
  const Floats rounded = x * (factor * kLog2E) + kRound;
  const Floats f = x * (factor * kLog2E) - (rounded - kRound);
  const Floats scale = reinterpret_cast<Floats>(reinterpret_cast<Bits>(rounded) << 23);
  // A fit of (2^f - 1) / f for |f| <= 1/2, in pairs of terms for a short chain of latencies.
  const Floats f2 = f * f;
  const Floats upper = (0.0555035752f + 0.00961826322f * f) + f2 * (0.00133907002f + 0.000153952528f * f);
  return {scale, scale * f, (0.693147188f + 0.240226496f * f) + f2 * upper};
}

CIRCLEOPT_INLINE Floats sigmoid(Floats x, const Bounds& bounds) {
  const Exponential e = exponential(-1, x, bounds);
  return 1.0f / (e.slope * e.series + (e.scale + 1.0f));
}

CIRCLEOPT_INLINE Floats tanh(Floats x, const Bounds& bounds) {
  const Exponential e = exponential(2, x, bounds);
  return (e.slope * e.series + (e.scale - 1.0f)) / (e.slope * e.series + (e.scale + 1.0f));
}

// One row's new state from a = W x + bw and c = U h + bu. Two short loops overlap better than one long one.
CIRCLEOPT_INLINE void update_state(const float* a, float* c, float* state, int64_t padded) {
  const Bounds gate(kMaxExponent), candidate(kMaxExponent / 2);
  for (int64_t i = 2 * padded - kLanes; i >= 0; i -= kLanes) store(c + i, sigmoid(load(a + i) + load(c + i), gate));
  for (int64_t i = 0; i < padded; i += kLanes) {
    const Floats z = load(c + i), r = load(c + padded + i);
    const Floats n = tanh(load(a + 2 * padded + i) + r * load(c + 2 * padded + i), candidate);
    store(state + i, (1.0f - z) * n + z * load(state + i));
  }
}

void recur(const Recurrence& job) {
  const int64_t units = job.panels.depth, gates = job.panels.outputs, padded = gates / 3;
  const int64_t whole = units / kLanes * kLanes;
  Product product{job.panels, job.state, job.rows, padded, job.gates, gates};
  product.backwards = job.backwards;
  for (int64_t step = 0; step < job.steps; ++step) {
    multiply(product);
    product.backwards = !product.backwards;
    for (int64_t row = 0; row < job.rows; ++row) {
      float* state = job.state + row * padded;
      update_state(job.projected + (step * job.rows + row) * gates, job.gates + row * gates, state, padded);
      if (!job.y) continue;
      float* y = job.y + step * job.y_step_stride + row * units;
      for (int64_t i = 0; i < whole; i += kLanes) store(y + i, load(state + i));
      copy_part(y + whole, state + whole, units - whole);
    }
  }
}

}  // namespace
}  // namespace circleopt::simd
