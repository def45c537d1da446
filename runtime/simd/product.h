// The matmul over panels, for every type of weights. A Format says how one type is read and summed:
//
//   kSums                     how many sums fit in the registers beside the operands
//   kHeaderVectors            what a panel holds before its weights, for each vector of outputs
//   kWeightBytes              the size of one vector of weights
//   iterations(depth)         how many such vectors an output has
//   start(header)             the first value of a sum
//   weights(address), factor(row, k), add_product(sum, factor, weights)
//   finish(sum, header, header_stride, row)
#pragma once

#include "simd/vectors.h"

namespace circleopt::simd {
namespace {

// One tile of the product, held in registers, from row `row` and the start of panel `panel`. With Ragged, the last
// vector may reach past the outputs.
template <class Format, int PanelVectors, bool Ragged, int Rows, int Vectors>
[[gnu::noinline]] void multiply_tile(const Product& p, int64_t row, int64_t panel) {
  constexpr int kPanels = (Vectors + PanelVectors - 1) / PanelVectors;
  constexpr int kHeaderStride = PanelVectors * kVectorBytes;
  constexpr int kDepthStride = PanelVectors * Format::kWeightBytes;
  const char* panels[kPanels];
  CIRCLEOPT_UNROLL
  for (int i = 0; i < kPanels; ++i) panels[i] = p.panels.data + (panel + i) * p.panels.panel_bytes;

  typename Format::Sum sums[Rows][Vectors];
  CIRCLEOPT_UNROLL
  for (int v = 0; v < Vectors; ++v) {
    CIRCLEOPT_UNROLL
    for (int r = 0; r < Rows; ++r)
      sums[r][v] = Format::start(panels[v / PanelVectors] + v % PanelVectors * kVectorBytes);
  }

  const char* x[Rows];
  CIRCLEOPT_UNROLL
  for (int r = 0; r < Rows; ++r) {
    x[r] = p.x + (row + r) * p.x_stride_bytes;
    asm("" : "+r"(x[r]));  // Else Clang derives each row's address from the one before, at every k.
  }
  const int64_t iterations = Format::iterations(p.panels.depth);
  const int64_t direction = p.backwards ? -1 : 1;
  const int64_t end = p.backwards ? -1 : iterations;
  for (int64_t k = p.backwards ? iterations - 1 : 0; k != end; k += direction) {
    const int64_t offset = Format::kHeaderVectors * kHeaderStride + k * kDepthStride;
    // The shorter side of the tile waits in registers while the longer one passes.
    if constexpr (Rows >= Vectors) {
      typename Format::Weights w[Vectors];
      CIRCLEOPT_UNROLL
      for (int v = 0; v < Vectors; ++v) {
        const char* address = panels[v / PanelVectors] + offset + v % PanelVectors * Format::kWeightBytes;
        w[v] = Format::weights(address);
        // A vector of a whole cache line outruns the hardware's prefetcher.
        if constexpr (Format::kWeightBytes == 64 && Vectors > 1)
          __builtin_prefetch(address + 8 * direction * kDepthStride);
      }
      CIRCLEOPT_UNROLL
      for (int r = 0; r < Rows; ++r) {
        const auto factor = Format::factor(x[r], k);
        CIRCLEOPT_UNROLL
        for (int v = 0; v < Vectors; ++v) sums[r][v] = Format::add_product(sums[r][v], factor, w[v]);
      }
    } else {
      typename Format::Factor factors[Rows];
      CIRCLEOPT_UNROLL
      for (int r = 0; r < Rows; ++r) factors[r] = Format::factor(x[r], k);
      CIRCLEOPT_UNROLL
      for (int v = 0; v < Vectors; ++v) {
        const auto w = Format::weights(panels[v / PanelVectors] + offset + v % PanelVectors * Format::kWeightBytes);
        CIRCLEOPT_UNROLL
        for (int r = 0; r < Rows; ++r) sums[r][v] = Format::add_product(sums[r][v], factors[r], w);
      }
    }
  }

  const int64_t column = panel * PanelVectors * kLanes;
  const int64_t y_stride = p.y_stride;
  float* y = p.y + row * y_stride + column;
  constexpr int kLast = (Vectors - 1) * kLanes;
  const int64_t last_lanes = p.panels.outputs - column - kLast;
  const bool is_ragged = Ragged && last_lanes < kLanes;
  float spare[Rows][kLanes];
  CIRCLEOPT_UNROLL
  for (int r = 0; r < Rows; ++r) {
    CIRCLEOPT_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      const char* header = panels[v / PanelVectors] + v % PanelVectors * kVectorBytes;
      float* to = v == Vectors - 1 && is_ragged ? spare[r] : y + r * y_stride + v * kLanes;
      store(to, Format::finish(sums[r][v], header, kHeaderStride, x[r]));
    }
  }
  if (!is_ragged) return;
  _Pragma("GCC unroll 1") for (int r = 0; r < Rows; ++r) copy_part(y + r * y_stride + kLast, spare[r], last_lanes);
}

template <class Format, int PanelVectors, bool Ragged = false>
class Multiplier {
 public:
  static void multiply(const Product& p) {
    if (p.rows == 1) return multiply_columns<1>(p, 0, 1);
    const int64_t whole = p.rows / kTileRows * kTileRows;
    if (whole > 0) {
      // A block of x stays in the second-level cache while the panels pass over it.
      constexpr int64_t kBlockFloats = 32 * 1024;
      const int64_t block = (kBlockFloats / kTileRows / (p.panels.depth + PanelVectors * kLanes) + 4) * kTileRows;
      for (int64_t row = 0; row < whole; row += block) {
        multiply_columns<kTileRows>(p, row, row + block < whole ? row + block : whole);
      }
    }
    // Tiles of 5 to 7 rows would gain little, and take long to compile.
    multiply_last_rows<(kTileRows > 4 ? 4 : kTileRows - 1)>(p, whole);
  }

 private:
  static constexpr int kTileRows = Format::kSums / PanelVectors;

  // Fewer rows take more panels at once: independent sums hide the latency of the multiply-add.
  static constexpr int widest_tile(int rows) {
    return PanelVectors * (4 * rows <= kTileRows ? 4 : 2 * rows <= kTileRows ? 2 : 1);
  }

  // Rows [first, last), a multiple of Rows, and the panels from `panel` on: tiles of this width, then narrower ones.
  template <int Rows, int Vectors = widest_tile(Rows)>
  CIRCLEOPT_INLINE static void multiply_columns(const Product& p, int64_t first, int64_t last, int64_t panel = 0) {
    constexpr int kPanels = (Vectors + PanelVectors - 1) / PanelVectors;
    const uint64_t vectors_left = (p.panels.outputs + kLanes - 1) / kLanes - panel * PanelVectors;
    const int64_t tiles = vectors_left / Vectors;
    for (int64_t i = 0; i < tiles; ++i) {
      const int64_t tile = p.backwards ? tiles - 1 - i : i;
      for (int64_t row = first; row < last; row += Rows) {
        multiply_tile<Format, PanelVectors, Ragged, Rows, Vectors>(p, row, panel + tile * kPanels);
      }
    }
    if constexpr (Vectors > (Ragged ? 1 : PanelVectors)) {
      constexpr int kNarrower = Vectors > PanelVectors ? Vectors / 2 : Vectors - 1;
      if (vectors_left % Vectors != 0) multiply_columns<Rows, kNarrower>(p, first, last, panel + tiles * kPanels);
    }
  }

  template <int Rows>
  static void multiply_last_rows(const Product& p, int64_t first) {
    if (p.rows - first >= Rows) {
      multiply_columns<Rows>(p, first, first + Rows);
      first += Rows;
    }
    if constexpr (Rows > 1) multiply_last_rows<Rows - 1>(p, first);
  }
};

}  // namespace
}  // namespace circleopt::simd
