/* Elementwise operators on plain integers, such as indices. They wrap around, and dividing by zero gives zero. */
#ifndef CIRCLEOPT_SCALAR_INTEGER_H
#define CIRCLEOPT_SCALAR_INTEGER_H

#include "paths.h"

CO_INLINE int64_t co_int_add(int64_t a, int64_t b) { return (int64_t)((uint64_t)a + (uint64_t)b); }
CO_INLINE int64_t co_int_sub(int64_t a, int64_t b) { return (int64_t)((uint64_t)a - (uint64_t)b); }
CO_INLINE int64_t co_int_mul(int64_t a, int64_t b) { return (int64_t)((uint64_t)a * (uint64_t)b); }
CO_INLINE int64_t co_int_maximum(int64_t a, int64_t b) { return a > b ? a : b; }
CO_INLINE int64_t co_int_minimum(int64_t a, int64_t b) { return a < b ? a : b; }
CO_INLINE int64_t co_int_neg(int64_t x) { return co_int_sub(0, x); }
CO_INLINE int64_t co_int_abs(int64_t x) { return x < 0 ? co_int_neg(x) : x; }
CO_INLINE int64_t co_int_sign(int64_t x) { return (x > 0) - (x < 0); }
CO_INLINE int64_t co_int_square(int64_t x) { return co_int_mul(x, x); }
CO_INLINE int64_t co_int_squared_difference(int64_t a, int64_t b) { return co_int_square(co_int_sub(a, b)); }
CO_INLINE int64_t co_int_div(int64_t a, int64_t b) { return b == 0 ? 0 : b == -1 ? co_int_neg(a) : a / b; }

/* The remainder has the sign of the divisor. */
CO_INLINE int64_t co_int_floor_mod(int64_t a, int64_t b) {
  const int64_t rest = b == 0 || b == -1 ? 0 : a % b;
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

CO_INLINE int64_t co_int_floor_div(int64_t a, int64_t b) {
  return co_int_div(a, b) - (co_int_floor_mod(a, b) != 0 && (a < 0) != (b < 0));
}

/* Also for an index that comes from data: generated code cannot fail, so it takes the nearest that exists. */
CO_INLINE int64_t co_int_clip(int64_t x, int64_t low, int64_t high) { return x < low ? low : x > high ? high : x; }

/* CAST of a float: it saturates, and a NaN gives `high`. */
CO_INLINE int64_t co_int_from_float(float x, int64_t low, int64_t high) {
  if (x <= (float)low) return low;
  if (!(x < (float)high)) return high;
  return high <= INT32_MAX ? (int32_t)x : (int64_t)x;
}

#endif
