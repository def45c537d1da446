/* SOFTMAX of one row in TFLite's fixed-point arithmetic. The output may be at the input's address.
 * Qm.n is a 32-bit number with m bits before the point and n after it. */
#ifndef CIRCLEOPT_SOFTMAX_INTEGER_H
#define CIRCLEOPT_SOFTMAX_INTEGER_H

#include "element.h"
#include "rescale.h"

/* How far a positive number must be shifted left for its top bit to be bit 31. */
static inline int32_t co_leading_zeros(uint32_t x) {
  int32_t zeros = 0;
  for (; x < 0x80000000u; x <<= 1) ++zeros;
  return zeros;
}

static inline int32_t co_row_maximum(co_type type, const void* x, int32_t size) {
  int32_t top = co_lowest(type);
  for (int32_t i = 0; i < size; ++i) top = co_load_int(type, x, i) > top ? co_load_int(type, x, i) : top;
  return top;
}

/* e^x in Q0.31, for x <= 0 in Q5.26. The part above -1/4 goes through the series around -1/8, and each bit of the
 * whole quarters gives one more factor. */
static inline int32_t co_exp_of_negative(int32_t x) {
  static const int32_t factors[7] = {1672461947, 1302514674, 790015084, 290630308, 39332535, 720401, 242};
  const int32_t at_center = 1895147668; /* e^(-1/8) */
  const int32_t one_third = 715827883;
  const int32_t quarter = 1 << 24;
  if (x == 0) return INT32_MAX;
  const int32_t rest = (x & (quarter - 1)) - quarter;
  const int32_t d = rest * 32 + (1 << 28);
  const int32_t d2 = co_doubling_high_mul(d, d);
  const int32_t d3 = co_doubling_high_mul(d2, d);
  const int32_t d4 = co_doubling_high_mul(d2, d2);
  const int32_t tail = co_doubling_high_mul(co_rounding_shift_right(d4, 2) + d3, one_third) + d2;
  int32_t result = at_center + co_doubling_high_mul(at_center, d + co_rounding_shift_right(tail, 1));
  for (int32_t bit = 0; bit < 7; ++bit)
    if ((rest - x) & (quarter << bit)) result = co_doubling_high_mul(result, factors[bit]);
  return result;
}

/* 1 / (1 + x) for x from 0 to 1, both in Q0.31, by Newton's method in Q2.29. */
static inline int32_t co_reciprocal_of_one_plus(int32_t x) {
  const int32_t half = (int32_t)(((int64_t)x + INT32_MAX + 1) / 2);
  int32_t guess = 1515870810 + co_doubling_high_mul(half, -1010580540); /* 48/17 - 32/17 * half */
  for (int32_t round = 0; round < 3; ++round)
    guess += co_saturating_shift_left(co_doubling_high_mul(guess, (1 << 29) - co_doubling_high_mul(half, guess)), 2);
  return co_saturating_shift_left(guess, 1);
}

/* An 8-bit input. The output spans its whole type for 0 to 1. A row has fewer than 4096 elements. */
typedef struct {
  co_type input, output;
  int32_t size;
  co_multiplier to_exponent; /* From a difference of inputs to Q5.26. */
  int32_t least_difference;  /* Below it, the exponent does not fit, and the result is 0. */
} co_softmax_8_params;

static inline int32_t co_softmax_8_term(const co_softmax_8_params* p, int32_t difference) {
  return difference < p->least_difference ? 0 : co_exp_of_negative(co_scale(difference, p->to_exponent));
}

static inline void co_softmax_8(const co_softmax_8_params* p, const void* x, void* y) {
  const int32_t top = co_row_maximum(p->input, x, p->size);
  uint32_t sum = 0; /* Q12.19 */
  for (int32_t i = 0; i < p->size; ++i)
    sum += (uint32_t)co_rounding_shift_right(co_softmax_8_term(p, co_load_int(p->input, x, i) - top), 12);
  const int32_t zeros = co_leading_zeros(sum);
  const int32_t reciprocal = co_reciprocal_of_one_plus((int32_t)((sum << zeros) - 0x80000000u));
  const int32_t shift = 12 - zeros + 31 - (p->output == CO_INT16 ? 16 : 8);
  const co_output_range range = {co_lowest(p->output), co_lowest(p->output), co_highest(p->output)};
  for (int32_t i = 0; i < p->size; ++i) {
    const int32_t share = co_doubling_high_mul(reciprocal, co_softmax_8_term(p, co_load_int(p->input, x, i) - top));
    co_store_int(p->output, y, i, co_to_output(shift > 31 ? 0 : co_rounding_shift_right(share, shift), &range));
  }
}

/* A 16-bit input, and an output with 15 bits of fraction. A row has fewer than 65536 elements. */
typedef struct {
  int32_t size;
  co_multiplier to_exponent;       /* From a difference of inputs to 65535 steps for -10 to 0. */
  const int16_t* exp_table;        /* 513 entries, for -10 to 0. */
  const int16_t* reciprocal_table; /* 513 entries of 1 / (1 + x), for 0 to 1. */
} co_softmax_16_params;

/* The table spans the range of int16_t. */
CO_INLINE int32_t co_interpolate_513(const int16_t* table, int32_t x) {
  x = co_clamp(x, INT16_MIN, INT16_MAX);
  const int16_t* entry = table + 256 + (x >> 7);
  return entry[0] + (((entry[1] - entry[0]) * (x & 127) + 64) >> 7);
}

static inline void co_softmax_16(const co_softmax_16_params* p, const int16_t* x, int16_t* y) {
  const int32_t top = co_row_maximum(CO_INT16, x, p->size);
  int32_t sum = 0;
  for (int32_t i = 0; i < p->size; ++i) {
    y[i] = (int16_t)co_interpolate_513(p->exp_table, co_scale(x[i] - top, p->to_exponent) + INT16_MAX);
    sum += y[i];
  }
  const int32_t zeros = co_leading_zeros((uint32_t)sum);
  const int32_t normalized = (int32_t)((((int64_t)sum << (zeros - 1)) + (1 << 13)) >> 14); /* 1 to 2, in Q15.16 */
  const int32_t reciprocal = co_interpolate_513(p->reciprocal_table, normalized - (1 << 16) + INT16_MIN);
  for (int32_t i = 0; i < p->size; ++i)
    y[i] = (int16_t)co_clamp(co_rounding_shift_right(y[i] * reciprocal, 31 - zeros), 0, INT16_MAX);
}

#endif
