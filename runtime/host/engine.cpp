#include "host/engine.h"

#include <new>
#include <stdexcept>

namespace circleopt::simd {
namespace {

const co_simd_variant* find_variant(const std::string& name) {
  if (name.empty()) return co_simd_variant_at(0);
  const co_simd_variant* variant = co_simd_find_variant(name.c_str());
  if (variant && name == co_simd_variant_name(variant)) return variant;
  std::string names;
  for (const std::string& known : available_variants()) names.append(names.empty() ? "" : ", ").append(known);
  throw std::invalid_argument("no kernel variant '" + name + "' on this processor, which has " + names);
}

void run_on_pool(void* pool, int64_t tasks, void (*task)(void*, int64_t), void* argument) {
  static_cast<ThreadPool*>(pool)->run(tasks, [=](int64_t index) { task(argument, index); });
}

}  // namespace

std::vector<std::string> available_variants() {
  std::vector<std::string> names;
  for (int i = 0; co_simd_variant_at(i); ++i) names.emplace_back(co_simd_variant_name(co_simd_variant_at(i)));
  return names;
}

void* AlignedMemory::reserve(size_t bytes) {
  if (bytes <= capacity_) return data_.get();
  capacity_ = 0;
  data_.reset();
  data_.reset(std::aligned_alloc(CO_SIMD_ALIGNMENT, bytes));
  if (!data_) throw std::bad_alloc();
  capacity_ = bytes;
  return data_.get();
}

Engine::Engine(const std::string& variant, int threads)
    : kernels_(find_variant(variant)), pool_(threads), threads_{threads, run_on_pool, &pool_} {
  if (threads < 1) throw std::invalid_argument("threads must be at least 1, not " + std::to_string(threads));
}

void Engine::run(const co_simd_layer* layer, const co_simd_call& call) {
  void* scratch = scratch_.reserve(co_simd_scratch_bytes(layer, call.steps, call.batch, &threads_));
  co_simd_run(layer, &call, scratch, &threads_);
}

Matrix::Matrix(Engine& engine, const float* weights, int64_t outputs, int64_t depth, int64_t output_stride,
               int64_t depth_stride)
    : engine_(engine) {
  void* memory = memory_.reserve(co_simd_matrix_bytes(engine.kernels(), outputs, depth));
  packed_ = co_simd_pack_matrix(engine.kernels(), weights, outputs, depth, output_stride, depth_stride, memory);
}

}  // namespace circleopt::simd
