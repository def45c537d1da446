/* An int8 matrix times an int8 or int16 vector: sums[r] = initial[r] + sum over k of weight(r, k) * x[k].
 *
 * The matrix is packed in blocks of four rows. A block holds 16 columns of each of its rows in turn, then the next 16,
 * and last the columns that are left, padded to a multiple of four:
 *
 *   row 0 [0, 16)  row 1 [0, 16)  row 2 [0, 16)  row 3 [0, 16)  row 0 [16, 20)  row 1 [16, 20) ...
 *
 * So a Helium load is 16 weights of one row, the DSP path reads them by words, and both walk memory in order.
 * CO_MATVEC_SLACK more bytes must be readable after the matrix.
 *
 * `rows` is a positive multiple of four. `initial` may be `sums`, or null for zeros. The packer proves that no sum
 * overflows. `scratch` takes co_padded(depth) int16 values, and is aligned to 4 bytes. */
#ifndef CIRCLEOPT_MATVEC_INT_H
#define CIRCLEOPT_MATVEC_INT_H

#include "paths.h"

enum { CO_MATVEC_COLUMNS = 16, CO_MATVEC_SLACK = 12 };

#if defined(CO_HELIUM)
#include "../cortex_m/matvec_int_helium.h"
#elif defined(CO_DSP)
#include "../cortex_m/matvec_int_dsp.h"
#else

/* One block, for `count` columns whose rows are `stride` apart. */
CO_INLINE void co_add_block(const int8_t* weights, int32_t stride, const int16_t* x, int32_t count, int32_t* sums) {
  int32_t sum0 = sums[0], sum1 = sums[1], sum2 = sums[2], sum3 = sums[3];
  for (int32_t k = 0; k < count; ++k) {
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

CO_OUTLINE void co_matvec_s16(const int8_t* weights, int32_t rows, int32_t depth, const int16_t* x,
                              const int32_t* initial, int32_t* sums, void* scratch) {
  const int32_t tail = depth % CO_MATVEC_COLUMNS;
  (void)scratch;
  for (int32_t row = 0; row < rows; row += 4) {
    int32_t block[4];
    for (int32_t i = 0; i < 4; ++i) block[i] = initial ? initial[row + i] : 0;
    for (int32_t k = 0; k < depth - tail; k += CO_MATVEC_COLUMNS, weights += 4 * CO_MATVEC_COLUMNS)
      co_add_block(weights, CO_MATVEC_COLUMNS, x + k, CO_MATVEC_COLUMNS, block);
    co_add_block(weights, co_padded(tail), x + depth - tail, tail, block);
    weights += 4 * co_padded(tail);
    for (int32_t i = 0; i < 4; ++i) sums[row + i] = block[i];
  }
}

static inline void co_matvec_s8(const int8_t* weights, int32_t rows, int32_t depth, const int8_t* x,
                                const int32_t* initial, int32_t* sums, void* scratch) {
  int16_t* wide = (int16_t*)scratch;
  for (int32_t k = 0; k < depth; ++k) wide[k] = x[k];
  co_matvec_s16(weights, rows, depth, wide, initial, sums, NULL);
}

#endif

#endif
