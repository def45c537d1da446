// What an instruction set supplies: a product and a GRU recurrence over packed weights.
// Only plain data lives here, so that no inline function is ever compiled for two instruction sets.
#pragma once

#include <cstdint>

namespace circleopt::simd {

inline constexpr int kPanelVectors = 3;

// Weights in panels of kPanelVectors vectors of outputs: [panel][depth][output in the panel], padded with zeros.
struct Panels {
  const float* weights;
  const float* bias;
  int64_t outputs;
  int64_t depth;
};

struct Product {
  Panels panels;
  const float* x;
  int64_t rows;
  int64_t x_stride;
  float* y;
  int64_t y_stride;
  // Reads the weights from their end, where the cache still holds what a forward pass read last.
  bool backwards = false;
};

// Some steps of some rows of a batch. Each gate is padded to whole vectors, so a row of gates has panels.outputs
// floats.
struct Recurrence {
  Panels panels;
  int64_t steps;
  int64_t rows;
  const float* projected;  // W x + bw: [steps, rows, gates].
  float* gates;            // Scratch: [rows, gates].
  float* state;            // [rows, padded units], updated in place.
  float* y;                // Takes every step's [rows, units], unless it is null.
  int64_t y_step_stride;
  bool backwards;  // The direction of the first step's product; it alternates.
};

struct Variant {
  const char* name;
  int lanes;
  int tile_rows;
  void (*multiply)(const Product&);
  void (*recur)(const Recurrence&);
};

extern const Variant kBaseline;
#if defined(__x86_64__)
extern const Variant kAvx2;
extern const Variant kAvx512;
#endif

}  // namespace circleopt::simd
