#include "simd/engine.h"

#include <limits>
#include <new>
#include <stdexcept>

namespace circleopt::simd {
namespace {

constexpr const char* kReference = "reference";

std::vector<const Variant*> detect_variants() {
  std::vector<const Variant*> variants;
#if defined(__x86_64__)
  // These also ask whether the operating system saves the wide registers.
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    if (__builtin_cpu_supports("avx512f")) variants.push_back(&kAvx512);
    variants.push_back(&kAvx2);
  }
#endif
  variants.push_back(&kBaseline);
  return variants;
}

const Variant* find_variant(const std::string& name) {
  if (name == kReference) return nullptr;
  std::string names;
  for (const Variant* variant : detect_variants()) {
    if (name.empty() || name == variant->name) return variant;
    names.append(variant->name).append(", ");
  }
  throw std::invalid_argument("no kernel variant '" + name + "' on this processor, which has " + names + kReference);
}

}  // namespace

std::vector<std::string> available_variants() {
  std::vector<std::string> names;
  for (const Variant* variant : detect_variants()) names.emplace_back(variant->name);
  names.emplace_back(kReference);
  return names;
}

Engine::Engine(const std::string& variant, int threads) {
  if (threads < 1) throw std::invalid_argument("threads must be at least 1, not " + std::to_string(threads));
  const Variant* found = find_variant(variant);
  impl_ = std::make_unique<Impl>(found, found ? found->name : kReference, threads);
}

Engine::~Engine() = default;

const std::string& Engine::variant() const { return impl_->name; }

int64_t Engine::Impl::parts_for(int64_t items, double multiply_adds) const {
  constexpr double kWorthAThread = 500'000;
  const int64_t maximum = std::min<int64_t>(pool.threads(), items);
  return std::max<int64_t>(1, static_cast<int64_t>(std::min<double>(maximum, multiply_adds / kWorthAThread)));
}

void Engine::Impl::multiply(const Product& product) {
  const Panels& panels = product.panels;
  // Cut the longer side, so that each thread reads only its share of the larger operand.
  const bool by_rows = product.rows >= panels.outputs;
  const int64_t length = by_rows ? product.rows : panels.outputs;
  const int64_t grain = by_rows ? variant->tile_rows : kPanelVectors * variant->lanes;
  const int64_t parts = parts_for(divide_up(length, grain), 1.0 * product.rows * panels.outputs * panels.depth);
  if (parts == 1) return variant->multiply(product);

  const int64_t share = round_up(divide_up(length, parts), grain);
  pool.run(divide_up(length, share), [&](int64_t index) {
    const int64_t first = index * share, count = std::min(share, length - first);
    Product part = product;
    if (by_rows) {
      part.x += first * part.x_stride;
      part.y += first * part.y_stride;
      part.rows = count;
    } else {
      part.panels = {panels.weights + first * panels.depth, panels.bias + first, count, panels.depth};
      part.y += first;
    }
    variant->multiply(part);
  });
}

float* AlignedFloats::reserve(int64_t count) {
  if (count <= capacity_) return data_.get();
  constexpr int64_t kCacheLine = 64;
  if (count > std::numeric_limits<int64_t>::max() / 8) throw std::bad_alloc();
  const int64_t bytes = count * sizeof(float);
  capacity_ = 0;
  data_.reset(static_cast<float*>(std::aligned_alloc(kCacheLine, round_up(bytes, kCacheLine))));
  if (!data_) throw std::bad_alloc();
  capacity_ = count;
  return data_.get();
}

PackedWeights::PackedWeights(const StridedWeights& source, int lanes, int groups) {
  const int64_t group = source.outputs / groups, depth = source.depth;
  const int64_t padded_group = groups > 1 ? round_up(group, lanes) : group;
  const int64_t width = kPanelVectors * lanes;
  const int64_t columns = round_up(groups * padded_group, width);
  float* bias = storage_.reserve(columns * (depth + 1));
  float* weights = bias + columns;
  std::fill_n(bias, columns * (depth + 1), 0.0f);
  for (int64_t n = 0; n < source.outputs; ++n) {
    const int64_t column = n / group * padded_group + n % group;
    if (source.bias) bias[column] = source.bias[n];
    const int64_t start = column / width * width * depth + column % width;
    for (int64_t k = 0; k < depth; ++k) {
      weights[start + k * width] = source.weights[n * source.output_stride + k * source.depth_stride];
    }
  }
  panels_ = {weights, bias, groups * padded_group, depth};
}

}  // namespace circleopt::simd
