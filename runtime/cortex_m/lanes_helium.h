/* The operations of portable/lanes.h on Helium's vectors. */
#ifndef CIRCLEOPT_LANES_HELIUM_H
#define CIRCLEOPT_LANES_HELIUM_H

#include <arm_mve.h>

#include "../portable/tanh_table.h"

enum { CO_LANES = 4 };
typedef int32x4_t co_lanes;

CO_INLINE co_lanes co_lanes_of(int32_t value) { return vdupq_n_s32(value); }
CO_INLINE co_lanes co_lanes_load(const int32_t* from) { return vldrwq_s32(from); }
CO_INLINE co_lanes co_lanes_load_s8(const int8_t* padded) { return vldrbq_s32(padded); }
CO_INLINE void co_lanes_store(int32_t* to, co_lanes x) { vstrwq_s32(to, x); }

CO_INLINE co_lanes co_lanes_load_s16(const int16_t* from, int32_t left) {
  return vldrhq_z_s32(from, vctp32q((uint32_t)left));
}

CO_INLINE co_lanes co_lanes_clamp(co_lanes x, int32_t low, int32_t high) {
  return vminq_s32(vmaxq_s32(x, vdupq_n_s32(low)), vdupq_n_s32(high));
}

/* The narrowing moves saturate into the low part of each lane, which is what a narrowing store takes. */
CO_INLINE void co_lanes_store_s16(int16_t* to, co_lanes x, int32_t left) {
  const int16x8_t narrow = vqmovnbq_s32(vreinterpretq_s16_s32(x), x);
  vstrhq_p_s32(to, vreinterpretq_s32_s16(narrow), vctp32q((uint32_t)left));
}

CO_INLINE void co_lanes_store_s8(int8_t* to, co_lanes x, int32_t left) {
  const int16x8_t half = vqmovnbq_s32(vreinterpretq_s16_s32(x), x);
  const int8x16_t narrow = vqmovnbq_s16(vreinterpretq_s8_s16(half), half);
  vstrbq_p_s32(to, vreinterpretq_s32_s8(narrow), vctp32q((uint32_t)left));
}

CO_INLINE co_lanes co_lanes_high_mul(co_lanes a, co_lanes b) { return vrmulhq_s32(a, b); }
CO_INLINE co_lanes co_lanes_high_mul_add(co_lanes a, co_lanes b, co_lanes addend) { return vrmulhq_s32(a, b) + addend; }

CO_INLINE co_lanes co_lanes_shift_left(co_lanes x, int32_t bits) { return vshlq_r_s32(x, bits); }
CO_INLINE co_lanes co_lanes_shift_right(co_lanes x, int32_t bits) { return vshlq_r_s32(x, -bits); }
CO_INLINE co_lanes co_lanes_saturating_shift_left(co_lanes x, int32_t bits) { return vqshlq_r_s32(x, bits); }
CO_INLINE co_lanes co_lanes_rounding_shift_right(co_lanes x, int32_t bits) { return vrshlq_n_s32(x, -bits); }

CO_INLINE co_lanes co_lanes_requantize(co_lanes x, co_lanes mantissa, co_lanes shift) {
  const co_lanes right = vminq_s32(shift, vdupq_n_s32(0));
  const co_lanes product = vqrdmulhq_s32(vshlq_s32(x, shift - right), mantissa);
  /* The instruction rounds ties upward, so a negative value that will be shifted is first made one less. */
  return vrshlq_s32(vqaddq_s32(product, vshrq_n_s32(vandq_s32(product, right), 31)), right);
}

/* A truncated product, and then a rounding shift of at least one bit, round as the exact product would. */
CO_INLINE co_lanes co_lanes_requantize_once(co_lanes x, co_lanes mantissa, co_lanes shift) {
  const co_lanes right = vminq_s32(shift, vdupq_n_s32(-1));
  const co_lanes magnitude = vrshlq_s32(vqdmulhq_s32(vqshlq_s32(vqabsq_s32(x), shift - right), mantissa), right);
  const co_lanes sign = vshrq_n_s32(x, 31);
  return veorq_s32(magnitude, sign) - sign;
}

CO_INLINE co_lanes co_lanes_requantize_wide(co_lanes x, co_lanes mantissa, co_lanes shift) {
  return vrshlq_s32(vqdmulhq_s32(x, mantissa), shift);
}

CO_INLINE co_lanes co_lanes_tanh(co_lanes x, int32_t shift) {
  const co_lanes position = vshrq_n_s32(vqshlq_r_s32(x, shift), 10);
  const co_lanes entry =
      vldrwq_gather_shifted_offset_s32(co_tanh_table(), vreinterpretq_u32_s32(vshrq_n_s32(position, 13)));
  const co_lanes low_bits = vdupq_n_s32(0x1fff);
  return entry + vmulq_s32(vandq_s32(entry, low_bits), vandq_s32(position, low_bits));
}

#endif
