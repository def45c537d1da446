/* An int8 matrix times an int8 or int16 vector: sums[r] = initial[r] + sum over k of weight(r, k) * x[k].
 *
 * The matrix is packed in strips of as many columns as 64 bytes of the vector hold, which is four of Helium's
 * registers. A strip holds its part of each row in turn, and the last strip is padded with zeros to a multiple of four
 * columns. For an int16 vector of 38 elements:
 *
 *   row 0 [0, 32)  row 1 [0, 32)  ...  row 0 [32, 40)  row 1 [32, 40)  ...
 *
 * CO_MATVEC_SLACK more bytes must be readable after the matrix. Where CO_PAIRED_ROWS is defined, the matrix has the
 * layout of cortex_m/matvec_int_dsp.h instead, which is of the same size.
 *
 * `rows` is a positive multiple of four. `initial` may be `sums`, or null for zeros. The packer proves that no sum
 * overflows. `scratch` takes co_padded(depth) int16 values, and is aligned to 4 bytes. */
#ifndef CIRCLEOPT_MATVEC_INT_H
#define CIRCLEOPT_MATVEC_INT_H

#include "paths.h"

enum { CO_STRIP_BYTES = 64, CO_MATVEC_SLACK = 12 };

#if defined(CO_HELIUM)
#include "../cortex_m/matvec_int_helium.h"
#elif defined(CO_PAIRED_ROWS)
#include "../cortex_m/matvec_int_dsp.h"
#else

/* Adds the products of one strip, four rows at a time so that each element is loaded once for all four. */
CO_INLINE void co_add_strip(const int8_t* weights, int32_t rows, int32_t columns, const int16_t* x, int32_t* sums) {
  const int32_t stride = co_padded(columns);
  for (int32_t row = 0; row < rows; row += 4, weights += 4 * stride, sums += 4) {
    int32_t sum0 = sums[0], sum1 = sums[1], sum2 = sums[2], sum3 = sums[3];
    for (int32_t k = 0; k < columns; ++k) {
      sum0 += weights[k] * (int32_t)x[k];
      sum1 += weights[stride + k] * (int32_t)x[k];
      sum2 += weights[2 * stride + k] * (int32_t)x[k];
      sum3 += weights[3 * stride + k] * (int32_t)x[k];
    }
    sums[0] = sum0;
    sums[1] = sum1;
    sums[2] = sum2;
    sums[3] = sum3;
  }
}

CO_INLINE void co_matvec_strips(int32_t width, const int8_t* weights, int32_t rows, int32_t depth, const int16_t* x,
                                const int32_t* initial, int32_t* sums) {
  for (int32_t row = 0; row < rows; ++row) sums[row] = initial ? initial[row] : 0;
  for (; depth >= width; depth -= width, x += width, weights += rows * width)
    co_add_strip(weights, rows, width, x, sums);
  if (depth > 0) co_add_strip(weights, rows, depth, x, sums);
}

CO_OUTLINE void co_matvec_s16(const int8_t* weights, int32_t rows, int32_t depth, const int16_t* x,
                              const int32_t* initial, int32_t* sums, void* scratch) {
  (void)scratch;
  co_matvec_strips(CO_STRIP_BYTES / 2, weights, rows, depth, x, initial, sums);
}

CO_OUTLINE void co_matvec_s8(const int8_t* weights, int32_t rows, int32_t depth, const int8_t* x,
                             const int32_t* initial, int32_t* sums, void* scratch) {
  int16_t* wide = (int16_t*)scratch;
  for (int32_t k = 0; k < depth; ++k) wide[k] = x[k];
  co_matvec_strips(CO_STRIP_BYTES, weights, rows, depth, wide, initial, sums);
}

#endif

#endif
