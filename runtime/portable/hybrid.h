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

/* Writes x less its zero point, rounded as LiteRT rounds the input of a hybrid operator: to 255 levels around zero, or
 * to 256 from the minimum to the maximum. Returns the scale, which is not finite if an element is not. */
static inline float co_round_to_8_bits(co_hybrid_rounding rounding, const float* x, int32_t count, int16_t* to) {
  float low, high;
  co_extremes(x, count, &low, &high);
  const float extent = rounding == CO_ASYMMETRIC ? high - low : high > -low ? high : -low;
  if (!(extent > 1e-30f && high <= FLT_MAX && low >= -FLT_MAX)) {
    memset(to, 0, (size_t)count * sizeof *to);
    return high - low;
  }
  const float scale = extent / (rounding == CO_ASYMMETRIC ? 255 : 127);
  const co_floats inverse = co_floats_of(rounding == CO_ASYMMETRIC ? 1 / scale : 127 / extent);
  const int32_t zero_point = rounding == CO_ASYMMETRIC ? co_clamp(co_round_away(-128 - low / scale), -128, 127) : 0;
  for (int32_t i = 0; i < count; i += CO_FLOATS) {
    const co_floats level = co_floats_mul_add(co_floats_load_part(x + i, count - i), inverse, (float)zero_point);
    co_floats_store_level(to + i, level, zero_point, count - i);
  }
  return scale;
}

#endif
