/* The operations of portable/float_lanes.h on Helium's vectors. */
#ifndef CIRCLEOPT_FLOAT_LANES_HELIUM_H
#define CIRCLEOPT_FLOAT_LANES_HELIUM_H

#include <arm_mve.h>

#include "../portable/paths.h"

enum { CO_FLOATS = 4 };
typedef float32x4_t co_floats;

CO_INLINE co_floats co_floats_of(float value) { return vdupq_n_f32(value); }
CO_INLINE co_floats co_floats_load(const float* from) { return vldrwq_f32(from); }
CO_INLINE void co_floats_store(float* to, co_floats x) { vstrwq_f32(to, x); }

CO_INLINE co_floats co_floats_load_part(const float* from, int32_t left) {
  return vldrwq_z_f32(from, vctp32q((uint32_t)left));
}

CO_INLINE void co_floats_store_part(float* to, co_floats x, int32_t left) {
  vstrwq_p_f32(to, x, vctp32q((uint32_t)left));
}

CO_INLINE co_floats co_floats_load_s32(const int32_t* from) { return vcvtq_f32_s32(vldrwq_s32(from)); }

CO_INLINE void co_floats_store_level(int16_t* to, co_floats x, int32_t zero_point, int32_t left) {
  const int32x4_t level = vminq_s32(vmaxq_s32(vcvtaq_s32_f32(x), vdupq_n_s32(INT8_MIN)), vdupq_n_s32(INT8_MAX));
  vstrhq_p_s32(to, vsubq_n_s32(level, zero_point), vctp32q((uint32_t)left));
}

CO_INLINE void co_extremes(const float* x, int32_t count, float* low, float* high) {
  int32_t positive = 0;
  uint32_t negative = 0x80000000u;
  for (int32_t i = 0; i < count; i += 4) {
    const co_floats part = co_floats_load_part(x + i, count - i);
    positive = vmaxvq_s32(positive, vreinterpretq_s32_f32(part));
    negative = vmaxvq_u32(negative, vreinterpretq_u32_f32(part));
  }
  memcpy(low, &negative, sizeof *low);
  memcpy(high, &positive, sizeof *high);
}

CO_INLINE co_floats co_floats_mul_add(co_floats a, co_floats b, float c) { return vfmasq_n_f32(a, b, c); }

/* Helium has no division. Subtracting the bits from a constant gives a reciprocal that is short by a share e, within
 * 6%. Then 1 / (1 - e) = (1 + e) (1 + e^2) (1 + e^4), but for e^8. */
CO_INLINE co_floats co_floats_divide(co_floats a, co_floats positive) {
  const co_floats inverse = vreinterpretq_f32_s32(vdupq_n_s32(0x7ef311c7) - vreinterpretq_s32_f32(positive));
  co_floats error = vfmasq_n_f32(vnegq_f32(positive), inverse, 1.0f);
  co_floats quotient = a * inverse;
  quotient = vfmaq_f32(quotient, quotient, error);
  error *= error;
  quotient = vfmaq_f32(quotient, quotient, error);
  return vfmaq_f32(quotient, quotient, error * error);
}

CO_INLINE co_floats co_floats_or_limit(co_floats value, co_floats size, float threshold, float limit, co_floats x) {
  const uint32x4_t sign = vshrq_n_u32(vreinterpretq_u32_f32(x), 31);
  const uint32x4_t signed_limit = vsliq_n_u32(vreinterpretq_u32_f32(vdupq_n_f32(limit)), sign, 31);
  return vpselq_f32(vreinterpretq_f32_u32(signed_limit), value, vcmpgtq_n_f32(size, threshold));
}

CO_INLINE co_floats co_floats_clamp(co_floats x, float low, float high) {
  const co_floats lows = vdupq_n_f32(low), highs = vdupq_n_f32(high);
  x = vpselq_f32(lows, x, vcmpgtq_f32(lows, x));
  return vpselq_f32(highs, x, vcmpgtq_f32(x, highs));
}

#endif
