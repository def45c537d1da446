// The integer kernels of portable/ for the host's vectors, with the same results to the bit.
//
// The recurrent steps are those very sources, compiled for each instruction set. The others keep the arithmetic of
// portable/fixed_point.h, but lay their weights out for wide vectors, and take activations of any quantized type less
// their zero point, as int16.
// Only plain data lives here, so that no inline function is ever compiled for two instruction sets.
#pragma once

#include <cstdint>

namespace circleopt::simd {

enum class Stored { kInt8, kUint8, kInt16 };

// A kernel may read this many elements past the end of an int16 operand, or of an array of a Requantization.
inline constexpr int kIntegerSlack = 16;

struct StoredOutput {
  Stored type;
  int32_t zero_point;
  int32_t low, high;
};

// The arrays have an element for each channel, and then go on from the first channel again for kIntegerSlack more.
struct Requantization {
  int64_t channels;
  const int32_t* bias;
  const int32_t* mantissas;
  const int32_t* shifts;
  bool rounds_once;  // co_requantize_once, not co_requantize
  StoredOutput output;
  bool is_plain;  // it rounds twice, every shift is negative, and no sum overflows when its bias is added
};

// y[row, n] = sum over k of x[row, k] * weight(n, k). No sum may overflow.
struct IntegerProduct {
  // In panels of IntegerKernels::panel outputs: [pair of columns][output][2]. The last panel has only the vectors that
  // it needs. The padding is zeros.
  const int16_t* weights;
  int64_t outputs, depth;
  const int16_t* x;
  int64_t rows, x_stride;
  int32_t* y;
  int64_t y_stride;
};

// Where channel 0 of a filter's tap is, in the image and in the filter.
struct Tap {
  int64_t input, filter;
};

// Output pixels in a row whose filters have the same taps inside the image.
struct DepthwiseRun {
  const Tap* taps;  // of the first pixel
  int64_t tap_count;
  int64_t pixels, pixel_step;  // the step is in elements of the image
  int64_t channels;
};

// ADD, SUB or MUL. The fields are those of co_binary_params.
struct Binary {
  enum Kind { kAdd, kSubtract, kMultiply } kind;
  Stored type;
  int32_t a_zero_point, b_zero_point, headroom;
  struct Multiplier {
    int32_t mantissa, shift;
  } from_a, from_b, to_output;
  StoredOutput output;
};

struct IntegerKernels {
  int lanes;
  int panel;

  void (*center)(Stored type, const void* from, int32_t zero_point, int64_t count, int16_t* to);
  void (*multiply)(const IntegerProduct&);
  void (*depthwise)(const DepthwiseRun&, const int16_t* image, const int16_t* filter, int32_t* sums);
  void (*requantize)(const Requantization&, const int32_t* sums, int64_t count, void* to);

  // An operand that is not `whole` is one element, which is broadcast.
  void (*binary)(const Binary&, const void* a, bool a_is_whole, const void* b, bool b_is_whole, int64_t count,
                 void* to);
  // To nearest, with ties away from zero. A NaN gives the zero point.
  void (*quantize)(const float* from, float scale, const StoredOutput&, int64_t count, void* to);

  // `layer` is a co_recurrent_int_layer, and `kind` a co_cell_kind.
  void (*recurrent_step)(int kind, const void* layer, const void* input, int16_t* state, int16_t* cell, void* scratch);
  void (*recurrent_output)(const void* layer, const int16_t* state, Stored type, void* output);
};

extern const IntegerKernels kBaselineInteger;
#if defined(__x86_64__)
extern const IntegerKernels kAvx2Integer, kAvx512Integer, kAvx512VnniInteger;
#endif

}  // namespace circleopt::simd
