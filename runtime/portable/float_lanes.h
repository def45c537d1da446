/* Operations on `co_floats`, which is four floats with Helium and one elsewhere, so that the float loops around the
 * matmuls are written once. The operators +, - and * work on both.
 *
 * The kernels' own arrays are padded to whole vectors. The caller's are not, so the loads and stores of a part are told
 * how many elements are `left`. */
#ifndef CIRCLEOPT_FLOAT_LANES_H
#define CIRCLEOPT_FLOAT_LANES_H

#include "fixed_point.h"

/* To nearest, with ties away from zero. The magnitude is below 2^30. */
CO_INLINE int32_t co_round_away(float x) {
  const int32_t twice = (int32_t)(x + x);
  return twice - twice / 2;
}

#if defined(CO_HELIUM_FLOAT)
#include "../cortex_m/float_lanes_helium.h"
#else

enum { CO_FLOATS = 1 };
typedef float co_floats;

CO_INLINE co_floats co_floats_of(float value) { return value; }
CO_INLINE co_floats co_floats_load(const float* from) { return *from; }
CO_INLINE void co_floats_store(float* to, co_floats x) { *to = x; }

CO_INLINE co_floats co_floats_load_part(const float* from, int32_t left) {
  (void)left;
  return *from;
}

CO_INLINE void co_floats_store_part(float* to, co_floats x, int32_t left) {
  (void)left;
  *to = x;
}

CO_INLINE co_floats co_floats_load_s32(const int32_t* from) { return (float)*from; }

/* Stores x as co_round_away rounds it, within the range of int8, less the zero point. */
CO_INLINE void co_floats_store_level(int16_t* to, co_floats x, int32_t zero_point, int32_t left) {
  (void)left;
  *to = (int16_t)(co_clamp(co_round_away(x), INT8_MIN, INT8_MAX) - zero_point);
}

/* The least and the greatest of x and 0. If x holds a NaN, one of them is a NaN. The bits of positive floats are in
 * the order of signed integers, and those of negative ones, by magnitude, in the order of unsigned ones. */
CO_INLINE void co_extremes(const float* x, int32_t count, float* low, float* high) {
  int32_t positive = 0;
  uint32_t negative = 0x80000000u;
  for (int32_t i = 0; i < count; ++i) {
    int32_t bits;
    memcpy(&bits, x + i, sizeof bits);
    positive = bits > positive ? bits : positive;
    negative = (uint32_t)bits > negative ? (uint32_t)bits : negative;
  }
  memcpy(low, &negative, sizeof *low);
  memcpy(high, &positive, sizeof *high);
}

/* a * b + c */
CO_INLINE co_floats co_floats_mul_add(co_floats a, co_floats b, float c) { return a * b + c; }

CO_INLINE co_floats co_floats_divide(co_floats a, co_floats positive) { return a / positive; }

/* `value`, but `limit` with the sign of x wherever `size` is above `threshold`. */
CO_INLINE co_floats co_floats_or_limit(co_floats value, co_floats size, float threshold, float limit, co_floats x) {
  return size > threshold ? (x < 0 ? -limit : limit) : value;
}

/* A NaN stays one. */
CO_INLINE co_floats co_floats_clamp(co_floats x, float low, float high) {
  x = x < low ? low : x;
  return x > high ? high : x;
}

#endif

/* x^4 + a * x^3 + b * x^2 + c * x + d */
CO_INLINE co_floats co_floats_quartic(co_floats x, float a, float b, float c, float d) {
  return co_floats_mul_add(co_floats_mul_add(co_floats_mul_add(x + a, x, b), x, c), x, d);
}

/* tanh(x / n) / n, for a constant n that is folded into the coefficients: with 2, it is the sigmoid less 1/2.
 * It is a minimax quotient of polynomials, within 5e-7 of tanh. Beyond 9, tanh rounds to 1. */
CO_INLINE co_floats co_floats_tanh(co_floats x, float n) {
  const float n2 = n * n, n4 = n2 * n2, n6 = n4 * n2, n8 = n4 * n4;
  const co_floats square = x * x;
  const co_floats above =
      co_floats_quartic(square, 1539.60762f * n2, 260733.372f * n4, 9973289.89f * n6, 74516620.6f * n8);
  const co_floats below =
      co_floats_quartic(square, 421.672285f * n2, 33172.4542f * n4, 598576.74f * n6, 1281274.21f * n8);
  const co_floats quotient = co_floats_divide(above * x * (0.0171944755f / n2), below);
  return co_floats_or_limit(quotient, square, 81 * n2, 1 / n, x);
}

#endif
