// Cuts a product among threads.
#include "simd/internal.h"

namespace circleopt::simd {

void multiply(const co_simd_variant& variant, const Product& product, const co_simd_threads* threads) {
  const Panels& panels = product.panels;
  const Multiply kernel = panels.type == CO_WEIGHTS_INT8 ? variant.int8->multiply : variant.floats->multiply;
  if (!threads || threads->count == 1) return kernel(product);

  // Cut the longer side, so that each thread reads only its share of the larger operand.
  const bool by_rows = product.rows >= panels.outputs;
  const int64_t length = by_rows ? product.rows : panels.outputs;
  const int64_t grain = by_rows ? variant.floats->tile_rows : panels.vectors * variant.floats->lanes;
  const int64_t parts =
      parts_for(threads, divide_up(length, grain), 1.0 * product.rows * panels.outputs * panels.depth);
  const int64_t share = round_up(divide_up(length, parts), grain);
  run_parts(threads, divide_up(length, share), [&](int64_t index) {
    const int64_t first = index * share, count = std::min(share, length - first);
    Product part = product;
    if (by_rows) {
      part.x += first * part.x_stride_bytes;
      part.y += first * part.y_stride;
      part.rows = count;
    } else {
      part.panels.data += first / grain * panels.panel_bytes;
      part.panels.outputs = count;
      part.y += first;
    }
    kernel(part);
  });
}

}  // namespace circleopt::simd

void co_simd_multiply(const co_simd_matrix* matrix, const float* x, int64_t rows, int64_t x_stride, float* y,
                      int64_t y_stride, const co_simd_threads* threads) {
  using namespace circleopt::simd;
  if (rows == 0 || matrix->panels.outputs == 0) return;
  const Product product = {matrix->panels, reinterpret_cast<const char*>(x), x_stride * 4, rows, y, y_stride};
  if (!matrix->variant->floats) return reference_multiply(product);
  multiply(*matrix->variant, product, threads);
}
