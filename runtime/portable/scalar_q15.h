/* The sigmoid and tanh of TFLite's integer LSTM, in 16-bit fixed point and equal to its own bit for bit. An argument
 * has `fraction` fractional bits, from 9 to 15, and a result has 15. */
#ifndef CIRCLEOPT_SCALAR_Q15_H
#define CIRCLEOPT_SCALAR_Q15_H

#include "fixed_point.h"

#define CO_FIXED(real, fraction) ((int32_t)((real) * (1 << (fraction)) + ((real) < 0 ? -0.5 : 0.5)))

CO_INLINE int32_t co_saturate16(int32_t x) { return co_clamp(x, INT16_MIN, INT16_MAX); }
CO_INLINE int32_t co_q15_mul(int32_t a, int32_t b) { return co_saturate16((a * b + (1 << 14)) >> 15); }
CO_INLINE int32_t co_q15_shift_left(int32_t x, int32_t bits) { return co_saturate16(x * (1 << bits)); }

/* e^x for x from -1/4 up to 0, by its series around -1/8. */
CO_INLINE int32_t co_q15_exp_near_zero(int32_t x) {
  const int32_t at_center = CO_FIXED(0.8824969026, 15);
  const int32_t d = x + CO_FIXED(0.125, 15), d2 = co_q15_mul(d, d), d3 = co_q15_mul(d2, d), d4 = co_q15_mul(d2, d2);
  const int32_t thirds = co_q15_mul(co_rounding_shift_right(d4, 2) + d3, CO_FIXED(1.0 / 3, 15));
  return co_saturate16(at_center + co_q15_mul(at_center, d + co_rounding_shift_right(thirds + d2, 1)));
}

/* e^x for x below 0: each bit of its whole quarters gives one more factor, e^-1/4, e^-1/2, e^-1 and so on. */
CO_INLINE int32_t co_q15_exp_of_negative(int32_t x, int32_t fraction) {
  static const int16_t factors[6] = {CO_FIXED(0.7788007831, 15), CO_FIXED(0.6065306597, 15),
                                     CO_FIXED(0.3678794412, 15), CO_FIXED(0.1353352832, 15),
                                     CO_FIXED(0.0183156389, 15), CO_FIXED(0.0003354626, 15)};
  const int32_t quarter = 1 << (fraction - 2), rest = (x & (quarter - 1)) - quarter;
  const int32_t quarters = (rest - x) >> (fraction - 2);
  int32_t result = co_q15_exp_near_zero(co_q15_shift_left(rest, 15 - fraction));
  for (int32_t bit = 0; bit < 6; ++bit)
    if (quarters >> bit & 1) result = co_q15_mul(result, factors[bit]);
  return quarters >> 6 ? 0 : result;
}

/* 2 / (1 + e^-|x|) with 13 fractional bits, by Newton's method. */
static inline int32_t co_q15_twice_logistic(int32_t x, int32_t fraction) {
  const int32_t half = (co_q15_exp_of_negative(x < 0 ? x : -x, fraction) + (1 << 15)) / 2;
  int32_t guess = CO_FIXED(48.0 / 17, 13) + co_q15_mul(half, CO_FIXED(-32.0 / 17, 13));
  for (int32_t round = 0; round < 3; ++round)
    guess += co_q15_shift_left(co_q15_mul(guess, (1 << 13) - co_q15_mul(half, guess)), 2);
  return guess;
}

static inline int32_t co_q15_logistic(int32_t x, int32_t fraction) {
  if (x == 0) return 1 << 14;
  const int32_t above = co_q15_shift_left(co_q15_twice_logistic(x, fraction), 1);
  return x > 0 ? above : INT16_MAX - above;
}

static inline int32_t co_q15_tanh(int32_t x, int32_t fraction) {
  if (x == 0) return 0;
  const int32_t above = co_q15_shift_left(co_q15_twice_logistic(x, fraction - 1) - (1 << 13), 2);
  return x > 0 ? above : -above;
}

#endif
