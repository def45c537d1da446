// Owners of the memory and the threads that the kernels of simd/simd.h leave to their caller.
#pragma once

#include <cstdlib>
#include <memory>
#include <string>
#include <vector>

#include "host/thread_pool.h"
#include "simd/simd.h"

namespace circleopt::simd {

// The variants that this processor can run, best first. The last is "reference".
std::vector<std::string> available_variants();

class AlignedMemory {
 public:
  // Makes room for `bytes`, a multiple of CO_SIMD_ALIGNMENT. What was there is lost. Throws std::bad_alloc.
  void* reserve(size_t bytes);

 private:
  std::unique_ptr<void, decltype(&std::free)> data_{nullptr, &std::free};
  size_t capacity_ = 0;
};

// A variant, with the threads and the scratch memory that it may use. One caller at a time.
class Engine {
 public:
  // An empty name is the best variant. Throws std::invalid_argument for one that is not available.
  explicit Engine(const std::string& variant = "", int threads = 1);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;

  std::string variant() const { return co_simd_variant_name(kernels_); }
  const co_simd_variant* kernels() const { return kernels_; }
  const co_simd_threads* threads() const { return &threads_; }

  void run(const co_simd_layer* layer, const co_simd_call& call);

 private:
  const co_simd_variant* kernels_;
  ThreadPool pool_;
  co_simd_threads threads_;
  AlignedMemory scratch_;
};

// The right-hand side of a matmul, packed once for an engine, which must outlive it. See co_simd_pack_matrix.
class Matrix {
 public:
  Matrix(Engine& engine, const float* weights, int64_t outputs, int64_t depth, int64_t output_stride,
         int64_t depth_stride);

  void multiply(const float* x, int64_t rows, int64_t x_stride, float* y, int64_t y_stride) const {
    co_simd_multiply(packed_, x, rows, x_stride, y, y_stride, engine_.threads());
  }

 private:
  Engine& engine_;
  AlignedMemory memory_;
  const co_simd_matrix* packed_;
};

// A recurrent layer, packed once.
class Layer {
 public:
  // co_simd_layer_bytes must not be 0 for it.
  Layer(const co_simd_variant* variant, const co_simd_layer_source& source)
      : packed_(co_simd_pack_layer(variant, &source, memory_.reserve(co_simd_layer_bytes(variant, &source)))) {}

  const co_simd_layer* packed() const { return packed_; }

 private:
  AlignedMemory memory_;
  const co_simd_layer* packed_;
};

}  // namespace circleopt::simd
