/* TFLite's 16-bit LOGISTIC and TANH. Both interpolate in one table of the sigmoid, and give 15 bits of fraction. */
#ifndef CIRCLEOPT_SCALAR_SIGMOID_S16_H
#define CIRCLEOPT_SCALAR_SIGMOID_S16_H

#include "paths.h"

typedef struct {
  const uint16_t* table; /* 256 entries, 24 to the unit, with 16 bits of fraction. */
  int32_t factor, shift; /* x * factor / 2^shift has 3 * 4096 steps to the unit. */
} co_sigmoid_s16_params;

CO_INLINE int32_t co_sigmoid_s16_argument(const co_sigmoid_s16_params* p, int32_t x) {
  return (int32_t)(((int64_t)x * p->factor + ((int64_t)1 << p->shift >> 1)) >> p->shift);
}

/* `x` has `bits` bits below the table's index. The result is the sigmoid of |x| times 2^(16 + bits). */
CO_INLINE int32_t co_sigmoid_s16_lookup(const uint16_t* table, int32_t x, int32_t bits, int32_t saturated) {
  const int32_t magnitude = x < 0 ? -x : x;
  const int32_t index = magnitude >> bits;
  if (index >= 255) return saturated;
  return ((int32_t)table[index] << bits) + (magnitude - (index << bits)) * (table[index + 1] - table[index]);
}

static inline int32_t co_logistic_s16(const co_sigmoid_s16_params* p, int32_t stored) {
  const int32_t x = co_sigmoid_s16_argument(p, stored);
  const int32_t y = co_sigmoid_s16_lookup(p->table, x, 9, 0x7fff << 10);
  const int32_t result = (x >= 0 ? y + 512 : (1 << 25) - y + 511) >> 10;
  return result > INT16_MAX ? INT16_MAX : result;
}

static inline int32_t co_tanh_s16(const co_sigmoid_s16_params* p, int32_t stored) {
  const int32_t x = co_sigmoid_s16_argument(p, stored);
  const int32_t y = co_sigmoid_s16_lookup(p->table, x, 8, 0xffff << 8) - (1 << 23);
  return (x >= 0 ? y + 128 : 127 - y) >> 8;
}

#endif
