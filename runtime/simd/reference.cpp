#include "simd/reference.h"

#include <algorithm>
#include <cmath>

namespace circleopt::simd {
namespace {

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

}  // namespace

ReferenceMatrix::ReferenceMatrix(const StridedWeights& source)
    : depth_(source.depth), weights_(source.outputs * source.depth), bias_(source.outputs) {
  for (int64_t n = 0; n < source.outputs; ++n) {
    if (source.bias) bias_[n] = source.bias[n];
    for (int64_t k = 0; k < depth_; ++k) {
      weights_[n * depth_ + k] = source.weights[n * source.output_stride + k * source.depth_stride];
    }
  }
}

double ReferenceMatrix::output(const float* x, int64_t n) const {
  double sum = bias_[n];
  for (int64_t k = 0; k < depth_; ++k) sum += static_cast<double>(x[k]) * weights_[n * depth_ + k];
  return sum;
}

void ReferenceMatrix::multiply(const float* x, int64_t rows, int64_t x_stride, float* y, int64_t y_stride) const {
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t n = 0; n < outputs(); ++n) y[row * y_stride + n] = static_cast<float>(output(x + row * x_stride, n));
  }
}

void reference_gru(const ReferenceMatrix& input, const ReferenceMatrix& recurrent, const float* x, int64_t steps,
                   int64_t batch, const float* state, bool return_sequences, float* y) {
  const int64_t units = recurrent.depth();
  std::vector<float> current(state, state + batch * units), next(current.size());
  for (int64_t step = 0; step < steps; ++step) {
    for (int64_t row = 0; row < batch; ++row) {
      const float* features = x + (step * batch + row) * input.depth();
      const float* h = current.data() + row * units;
      for (int64_t i = 0; i < units; ++i) {
        const double z = sigmoid(input.output(features, i) + recurrent.output(h, i));
        const double r = sigmoid(input.output(features, units + i) + recurrent.output(h, units + i));
        const double n = std::tanh(input.output(features, 2 * units + i) + r * recurrent.output(h, 2 * units + i));
        next[row * units + i] = static_cast<float>(z * h[i] + (1 - z) * n);
      }
    }
    current.swap(next);
    if (return_sequences) std::copy(current.begin(), current.end(), y + step * batch * units);
  }
  if (!return_sequences) std::copy(current.begin(), current.end(), y);
}

}  // namespace circleopt::simd
