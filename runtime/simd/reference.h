// The plain twins of the tuned kernels: the definitions as loops, with sums in double precision.
#pragma once

#include <cstdint>
#include <vector>

#include "simd/engine.h"

namespace circleopt::simd {

class ReferenceMatrix {
 public:
  ReferenceMatrix() = default;
  explicit ReferenceMatrix(const StridedWeights& source);

  int64_t outputs() const { return static_cast<int64_t>(bias_.size()); }
  int64_t depth() const { return depth_; }
  // Output n for one row.
  double output(const float* x, int64_t n) const;
  void multiply(const float* x, int64_t rows, int64_t x_stride, float* y, int64_t y_stride) const;

 private:
  int64_t depth_ = 0;
  std::vector<float> weights_;  // [outputs, depth]
  std::vector<float> bias_;
};

// As Gru::run.
void reference_gru(const ReferenceMatrix& input, const ReferenceMatrix& recurrent, const float* x, int64_t steps,
                   int64_t batch, const float* state, bool return_sequences, float* y);

}  // namespace circleopt::simd
