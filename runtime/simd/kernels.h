// Tuned float32 kernels. Each exists once per instruction set, beside a plain reference twin.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace circleopt::simd {

// The variants that this processor can run, best first. The last is "reference".
std::vector<std::string> available_variants();

// A variant and the threads that it may use. An interpreter owns one; it is not shared between callers.
class Engine {
 public:
  // An empty name is the best variant. Throws std::invalid_argument for one that is not available.
  explicit Engine(const std::string& variant = "", int threads = 1);
  ~Engine();
  const std::string& variant() const;

  struct Impl;
  Impl& impl() const { return *impl_; }

 private:
  std::unique_ptr<Impl> impl_;
};

// The right-hand side of a product, packed once for an engine, which must outlive it.
class Matrix {
 public:
  // Element (output n, depth k) is weights[n * output_stride + k * depth_stride].
  Matrix(Engine& engine, const float* weights, int64_t outputs, int64_t depth, int64_t output_stride,
         int64_t depth_stride);
  ~Matrix();

  // y[r, n] = sum over k of x[r, k] * weight(n, k); the strides are those of a row.
  void multiply(const float* x, int64_t rows, int64_t x_stride, float* y, int64_t y_stride) const;

  struct Impl;

 private:
  std::unique_ptr<Impl> impl_;
};

// Circle's GRU, with its weights packed once. Rows are in the order z, r, n; a bias may be null.
class Gru {
 public:
  Gru(Engine& engine, int64_t inputs, int64_t units, const float* input_weights, const float* input_bias,
      const float* recurrent_weights, const float* recurrent_bias);
  ~Gru();

  // x is [steps, batch, inputs] and state [batch, units]; y is [steps or 1, batch, units].
  void run(const float* x, int64_t steps, int64_t batch, const float* state, bool return_sequences, float* y);

  struct Impl;

 private:
  std::unique_ptr<Impl> impl_;
};

}  // namespace circleopt::simd
