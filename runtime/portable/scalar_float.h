/* The elementwise functions of floats that math.h lacks. */
#ifndef CIRCLEOPT_SCALAR_FLOAT_H
#define CIRCLEOPT_SCALAR_FLOAT_H

#include <math.h>

#include "paths.h"

/* A NaN stays one, in all three. */
CO_INLINE float co_maximum(float a, float b) { return a > b || a != a ? a : b; }
CO_INLINE float co_minimum(float a, float b) { return a < b || a != a ? a : b; }
CO_INLINE float co_clip(float x, float low, float high) {
  x = low > x ? low : x;
  return high < x ? high : x;
}

CO_INLINE float co_prelu(float x, float slope) { return x >= 0 ? x : x * slope; }
CO_INLINE float co_square(float x) { return x * x; }
CO_INLINE float co_sign(float x) { return (float)((x > 0) - (x < 0)); }
CO_INLINE float co_rsqrt(float x) { return 1 / sqrtf(x); }
CO_INLINE float co_logistic(float x) { return 1 / (1 + expf(-x)); }
CO_INLINE float co_elu(float x) { return x < 0 ? expm1f(x) : x; }
CO_INLINE float co_hard_swish(float x) { return x * co_clip(x + 3, 0, 6) / 6; }
CO_INLINE float co_gelu(float x) { return 0.5f * x * erfcf(x * -0.70710678f); }
CO_INLINE float co_tanh_gelu(float x) { return 0.5f * x * (1 + tanhf(0.79788456f * (x + 0.044715f * x * x * x))); }

/* In float, a quotient just below a whole number could round up to it. */
static inline float co_floor_div(float a, float b) { return (float)floor((double)a / (double)b); }

/* The remainder has the sign of the divisor. */
static inline float co_floor_mod(float a, float b) {
  const float rest = fmodf(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

/* Rounds to the grid of steps of `scale` from `low` to `high`. */
static inline float co_fake_quant(float x, float low, float high, float scale) {
  return roundf((co_clip(x, low, high) - low) * (1 / scale)) * scale + low;
}

#endif
