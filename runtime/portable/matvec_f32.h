/* A float matrix times a vector: sums[r] = initial[r] + sum over k of weight(r, k) * x[k].
 *
 * The matrix is packed in panels of 16 rows, and the rows that are left in panels of 4. A panel holds one column after
 * another, so its sums stay in registers and the columns need no padding.
 *
 * `rows` is a multiple of four. `initial` may be `sums`. */
#ifndef CIRCLEOPT_MATVEC_F32_H
#define CIRCLEOPT_MATVEC_F32_H

#include "paths.h"

enum { CO_WIDE_PANEL = 16, CO_NARROW_PANEL = 4 };

#if defined(CO_HELIUM_FLOAT)
#include "../cortex_m/matvec_f32_helium.h"
#elif defined(CO_FPU)
#include "../cortex_m/matvec_f32_fpu.h"
#else

CO_INLINE void co_panel(int32_t width, const float* weights, int32_t depth, const float* x, const float* initial,
                        float* sums) {
  float panel[CO_WIDE_PANEL];
  for (int32_t i = 0; i < width; ++i) panel[i] = initial[i];
  for (int32_t k = 0; k < depth; ++k, weights += width)
    for (int32_t i = 0; i < width; ++i) panel[i] += weights[i] * x[k];
  for (int32_t i = 0; i < width; ++i) sums[i] = panel[i];
}

CO_INLINE void co_wide_panel(const float* weights, int32_t depth, const float* x, const float* initial, float* sums) {
  co_panel(CO_WIDE_PANEL, weights, depth, x, initial, sums);
}

CO_INLINE void co_narrow_panel(const float* weights, int32_t depth, const float* x, const float* initial, float* sums) {
  co_panel(CO_NARROW_PANEL, weights, depth, x, initial, sums);
}

#endif

CO_OUTLINE void co_matvec_f32(const float* weights, int32_t rows, int32_t depth, const float* x, const float* initial,
                              float* sums) {
  int32_t row = 0;
  for (; row + CO_WIDE_PANEL <= rows; row += CO_WIDE_PANEL)
    co_wide_panel(weights + row * depth, depth, x, initial + row, sums + row);
  for (; row < rows; row += CO_NARROW_PANEL)
    co_narrow_panel(weights + row * depth, depth, x, initial + row, sums + row);
}

#endif
