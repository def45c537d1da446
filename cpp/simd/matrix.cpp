#include <limits>

#include "simd/engine.h"
#include "simd/reference.h"

namespace circleopt::simd {

struct Matrix::Impl {
  Engine::Impl* engine;
  PackedWeights packed;
  ReferenceMatrix reference;
};

Matrix::Matrix(Engine& engine, const float* weights, int64_t outputs, int64_t depth, int64_t output_stride,
               int64_t depth_stride, const float* bias)
    : impl_(std::make_unique<Impl>()) {
  impl_->engine = &engine.impl();
  const StridedWeights source{weights, outputs, depth, output_stride, depth_stride, bias};
  if (const Variant* variant = engine.impl().variant) {
    impl_->packed = PackedWeights(source, variant->lanes);
  } else {
    impl_->reference = ReferenceMatrix(source);
  }
}

Matrix::~Matrix() = default;

void Matrix::multiply(const float* x, int64_t rows, int64_t x_stride, float* y, int64_t y_stride, float low,
                      float high) const {
  const Panels& panels = impl_->packed.panels();
  if (rows == 0 || (panels.outputs == 0 && impl_->reference.outputs() == 0)) return;
  if (!impl_->engine->variant) return impl_->reference.multiply(x, rows, x_stride, y, y_stride, low, high);
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  const bool clamped = low != -kInfinity || high != kInfinity;
  impl_->engine->multiply({panels, x, rows, x_stride, y, y_stride, clamped, low, high});
}

}  // namespace circleopt::simd
