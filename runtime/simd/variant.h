// What an instruction set supplies, and the packed forms that it works on.
// Only plain data lives here, so that no inline function is ever compiled for two instruction sets.
#pragma once

#include "simd/simd.h"

namespace circleopt::simd {

// An int8 dot product takes this many weights of one output at a time, in one 32-bit lane.
inline constexpr int kDotDepth = 4;

// A matrix in panels of `vectors` vectors of outputs, padded with zeros. A panel holds:
//
//   float32, float16   float bias[width], weights[depth][width]
//   int8               float bias[width], float scale[width], int32 sum_of_weights[width],
//                      weights[depth / kDotDepth][width][kDotDepth]
//
// A recurrent layer's outputs are in blocks of one vector of units: the first block's gates, the second's, and so on.
// So one panel of a GRU (3 vectors) or of an LSTM (4 vectors) holds all that one block of units needs.
struct Panels {
  const char* data;
  int64_t panel_bytes;
  int64_t outputs;  // For a recurrent layer, whole panels.
  int64_t depth;
  co_weight_type type;
  int vectors;
};

// Heads a row that was rounded to 8 bits. Element k is scale * (byte k - zero_point).
struct alignas(16) QuantizedRow {
  float scale;
  int32_t zero_point;
  int32_t correction;  // What the instruction set's dot product leaves out of every sum.
};

// y = x * weights + bias.
struct Product {
  Panels panels;
  const char* x;  // Rows of floats or, for int8 weights, quantized rows.
  int64_t x_stride_bytes;
  int64_t rows;
  float* y;
  int64_t y_stride;
  // Reads the weights from their end, where the cache still holds what a forward pass read last.
  bool backwards = false;
};

// How steps multiply the state. The last two are for one row of a GRU or an LSTM whose step has one float32 matmul.
enum class Method {
  kProducts,   // product.h
  kRegisters,  // small_layers.h
  kTriangles,  // triangles.h
};

// Some steps of some rows of a batch. States have rows of `padded_units` floats.
struct Recurrence {
  const co_simd_layer* layer;
  int64_t rows;
  int64_t first_step;  // In the order of processing, as are all steps here.
  int64_t steps;
  const float* projected;  // W x + bw: [steps, rows, input.outputs].

  // These are at the first row and step 0, and their step strides are negative in a backward layer.
  const float* input;  // Null unless the steps are to project their own inputs, in place of `projected`.
  const uint8_t* mask;
  float* sequence;
  int64_t step_stride;  // In rows of the mask or of the sequence.
  int64_t row_stride;

  float* hidden;
  float* cell;
  Method method;

  // Scratch.
  float* gates;       // [rows, recurrent.outputs]
  float* candidates;  // [rows, candidate.outputs]
  float* next_hidden;
  float* spare_gates;  // One row: the sums that a triangle leaves to the next step, or a step's own projection.
  char* quantized;
  int64_t quantized_stride;
  bool backwards;  // The direction of the next pass over the recurrent weights; it alternates.
};

using Multiply = void (*)(const Product&);

// These are apart from the rest so that an instruction set which adds only a dot product compiles only them.
struct Int8Kernels {
  Multiply multiply;
  // `to` has room for a QuantizedRow and `count` bytes, padded to whole vectors.
  void (*quantize)(const float* x, int64_t count, bool asymmetric, char* to);
};

struct FloatKernels {
  int lanes;
  int tile_rows;
  int row_sums;           // How many vectors of gates Method::kRegisters can hold.
  bool converts_float16;  // Otherwise such weights are widened when they are packed.
  Multiply multiply;
  void (*recur)(Recurrence&);
};

extern const FloatKernels kBaselineFloat;
extern const Int8Kernels kBaselineInt8;
#if defined(__x86_64__)
extern const FloatKernels kAvx2Float, kAvx512Float;
extern const Int8Kernels kAvx2Int8, kAvxVnniInt8, kAvx512Int8, kAvx512VnniInt8;
#elif defined(__aarch64__)
extern const Int8Kernels kNeonDotInt8;
#endif

}  // namespace circleopt::simd

struct co_simd_variant {
  const char* name;
  const circleopt::simd::FloatKernels* floats;  // Null for the reference.
  const circleopt::simd::Int8Kernels* int8;
};

struct co_simd_matrix {
  const co_simd_variant* variant;
  circleopt::simd::Panels panels;
};

struct co_simd_layer {
  const co_simd_variant* variant;
  co_recurrent_cell cell;
  bool asymmetric_quantize_inputs;
  int64_t padded_units;
  circleopt::simd::Panels input;
  circleopt::simd::Panels recurrent;
  // A GRU with the reset before the matmul has the rows of its candidate here, and only z and r in `recurrent`.
  circleopt::simd::Panels candidate;
};
