#include "simd/engine.h"
#include "simd/reference.h"

namespace circleopt::simd {

struct Matrix::Impl {
  Engine::Impl* engine;
  PackedWeights packed;
  ReferenceMatrix reference;
};

Matrix::Matrix(Engine& engine, const float* weights, int64_t outputs, int64_t depth, int64_t output_stride,
               int64_t depth_stride)
    : impl_(std::make_unique<Impl>()) {
  impl_->engine = &engine.impl();
  const StridedWeights source{weights, outputs, depth, output_stride, depth_stride, nullptr};
  if (const Variant* variant = engine.impl().variant) {
    impl_->packed = PackedWeights(source, variant->lanes);
  } else {
    impl_->reference = ReferenceMatrix(source);
  }
}

Matrix::~Matrix() = default;

void Matrix::multiply(const float* x, int64_t rows, int64_t x_stride, float* y, int64_t y_stride) const {
  const Panels& panels = impl_->packed.panels();
  if (rows == 0 || (panels.outputs == 0 && impl_->reference.outputs() == 0)) return;
  if (!impl_->engine->variant) return impl_->reference.multiply(x, rows, x_stride, y, y_stride);
  impl_->engine->multiply({panels, x, rows, x_stride, y, y_stride});
}

}  // namespace circleopt::simd
