// Weights in any of their encodings, made ready for matrix products.
#pragma once

#include "ops/core/integer_kernels.h"
#include "ops/core/real.h"

namespace circleopt {

namespace simd {
class Matrix;
}

// An operand seen as `matrices` matrices in a row, each [outputs, depth], or [depth, outputs] if transposed.
struct WeightLayout {
  int64_t outputs = 0, depth = 0, matrices = 1;
  bool transposed = false;
  FullyConnectedOptionsWeightsFormat format = FullyConnectedOptionsWeightsFormat::DEFAULT;
};

// Both kinds have multiply(), which gives y[r, n] = sum over k of x[r, k] * weight(n, k) for one of the matrices. The
// strides are those of a row. One that is made from an operand that is not constant lasts for one run of a kernel.
class FloatWeights {
 public:
  FloatWeights(const Call& call, const Value& weights, const WeightLayout& layout);
  ~FloatWeights();
  void multiply(int64_t matrix, const float* x, int64_t rows, int64_t x_stride, float* y, int64_t y_stride);

  static const float* elements(const Call& call, const Value& weights);

 private:
  std::unique_ptr<simd::Matrix> pack(int64_t matrix) const;

  simd::Engine& engine_;
  WeightLayout layout_;
  const float* unpacked_;  // null once all are packed; else the matrices are packed one at a time
  int64_t current_ = -1;
  std::vector<std::unique_ptr<simd::Matrix>> packed_;
};

// Integers less their zero points.
class IntegerWeights {
 public:
  IntegerWeights(const Call& call, const Value& weights, const WeightLayout& layout);
  // `narrow` promises that x holds differences of 8-bit numbers.
  void multiply(int64_t matrix, const int16_t* x, int64_t rows, int64_t x_stride, int64_t* y, int64_t y_stride,
                bool narrow) const;

  // For a caller who knows that the sums fit, in a variant that has integer kernels. `x` must have their slack.
  void multiply(int64_t matrix, const int16_t* x, int64_t rows, int64_t x_stride, int32_t* y, int64_t y_stride) const;

  static int16_t* elements(const Call& call, const Value& value);  // with that slack

 private:
  void pack_panels();

  WeightLayout layout_;
  const simd::IntegerKernels* kernels_;  // null if the weights are plain rows, and not in panels
  int64_t largest_norm_ = 0;             // the largest sum of magnitudes in a row
  std::vector<int16_t> elements_;
};

// The largest magnitude of an 8-bit number less its zero point, which may be that of the other signedness.
inline constexpr int64_t kNarrowPeak = 383;

// Makes `slot` hold `weights`. A constant is packed once, and all operators that use it share the packing.
template <class Weights>
Weights& prepare(std::shared_ptr<Weights>& slot, const Call& call, const Value& weights, const WeightLayout& layout);

// A hybrid operator has float activations and integer weights. LiteRT rounds each row of the activations to 8 bits
// before the product. We round them alike and multiply in float, which gives the same sums.
enum class Rounding { kNone, kSymmetric, kAsymmetric };

bool is_hybrid(const Value& input, const Value& weights);
Rounding rounding_by_option(const Call& call, const Value& input, const Value& weights);
// Returns `x` if there is no rounding, and else `to`, filled.
const float* round_rows(Rounding rounding, const float* x, int64_t count, int64_t row_size, float* to);

}  // namespace circleopt
