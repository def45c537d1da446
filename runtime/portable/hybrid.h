/* Float activations with int8 weights: the activations are rounded to integers on the way in, with a scale of their
 * own, so that the products are those of the integer kernels. */
#ifndef CIRCLEOPT_HYBRID_H
#define CIRCLEOPT_HYBRID_H

#include <float.h>

#include "float_lanes.h"
#include "matvec_int.h"

typedef enum { CO_SYMMETRIC, CO_ASYMMETRIC } co_hybrid_rounding;

/* Sums of products as real numbers, from the scales of their weights and the scale of the vector. */
CO_INLINE co_floats co_dequantize_sums(const int32_t* sums, const float* scales, float scale, const float* bias) {
  return co_floats_load_s32(sums) * (co_floats_load(scales) * scale) + co_floats_load(bias);
}

/* To nearest, with ties away from zero, and within the limits. A NaN gives `low`. */
CO_INLINE int32_t co_round_within(float x, float low, float high) {
  x = x > low ? x : low;
  x = x < high ? x : high;
  return co_round_away(x);
}

/* These two write x as integers with the zero point 0, and return their scale. It is not finite if an element is not.
 */
static inline float co_round_symmetric(const float* x, int32_t count, int16_t* to) {
  const float peak = 127;
  const float largest = co_largest_magnitude(x, count);
  if (largest > 1e-30f && largest <= FLT_MAX) {
    const float inverse = peak / largest;
    for (int32_t i = 0; i < count; i += CO_FLOATS)
      co_floats_store_rounded(to + i, co_floats_load_part(x + i, count - i) * inverse, count - i);
  } else {
    memset(to, 0, (size_t)count * sizeof *to);
  }
  return largest / peak;
}

/* LiteRT's 256 levels from the minimum to the maximum. */
static inline float co_round_asymmetric(const float* x, int32_t count, int16_t* to) {
  float low = 0, high = 0, poison = 0;
  for (int32_t i = 0; i < count; ++i) {
    low = x[i] < low ? x[i] : low;
    high = x[i] > high ? x[i] : high;
    poison += x[i] * 0;
  }
  const float scale = high - low > 1e-30f ? (high - low) / 255 : 1, inverse = 1 / scale;
  const int32_t zero_point = co_round_within(-128 - low / scale, -128, 127);
  for (int32_t i = 0; i < count; ++i)
    to[i] = (int16_t)(co_round_within((float)zero_point + x[i] * inverse, -128, 127) - zero_point);
  return scale + poison;
}

/* As LiteRT rounds the input of a hybrid operator. */
static inline float co_round_to_8_bits(co_hybrid_rounding rounding, const float* x, int32_t count, int16_t* to) {
  return rounding == CO_SYMMETRIC ? co_round_symmetric(x, count, to) : co_round_asymmetric(x, count, to);
}

#endif
