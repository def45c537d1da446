/* Operations on `co_lanes`, which is four int32 values with Helium and one elsewhere, so that the integer loops around
 * the matmuls are written once. These definitions are the specification of the tuned ones.
 *
 * Arrays of int32 are padded to whole vectors. Narrower arrays are not, so their loads and stores are told how many
 * elements are `left`. */
#ifndef CIRCLEOPT_LANES_H
#define CIRCLEOPT_LANES_H

#include "fixed_point.h"
#include "tanh_table.h"

/* The largest shift that co_lanes_tanh takes. */
enum { CO_TANH_MAX_SHIFT = 10 };

#if defined(CO_HELIUM)
#include "../cortex_m/lanes_helium.h"
#else

#if defined(CO_DSP)
#include "../cortex_m/scalar_dsp.h"
#else
#define CO_SATURATE(value, bits) co_clamp(value, -(1 << ((bits) - 1)), (1 << ((bits) - 1)) - 1)
CO_INLINE int32_t co_high_mul(int32_t a, int32_t b) { return (int32_t)(((int64_t)a * b + 0x80000000) >> 32); }
CO_INLINE int32_t co_high_mul_add(int32_t a, int32_t b, int32_t addend) { return co_high_mul(a, b) + addend; }
#endif

enum { CO_LANES = 1 };
typedef int32_t co_lanes;

CO_INLINE co_lanes co_lanes_of(int32_t value) { return value; }
CO_INLINE co_lanes co_lanes_load(const int32_t* from) { return *from; }
CO_INLINE co_lanes co_lanes_load_s8(const int8_t* padded) { return *padded; }
CO_INLINE void co_lanes_store(int32_t* to, co_lanes x) { *to = x; }

CO_INLINE co_lanes co_lanes_load_s16(const int16_t* from, int32_t left) {
  (void)left;
  return *from;
}

/* These two saturate. */
CO_INLINE void co_lanes_store_s16(int16_t* to, co_lanes x, int32_t left) {
  (void)left;
  *to = (int16_t)CO_SATURATE(x, 16);
}

CO_INLINE void co_lanes_store_s8(int8_t* to, co_lanes x, int32_t left) {
  (void)left;
  *to = (int8_t)CO_SATURATE(x, 8);
}

CO_INLINE co_lanes co_lanes_clamp(co_lanes x, int32_t low, int32_t high) { return co_clamp(x, low, high); }

/* a * b / 2^32, rounded to nearest. */
CO_INLINE co_lanes co_lanes_high_mul(co_lanes a, co_lanes b) { return co_high_mul(a, b); }
CO_INLINE co_lanes co_lanes_high_mul_add(co_lanes a, co_lanes b, co_lanes addend) {
  return co_high_mul_add(a, b, addend);
}

/* Shifts are by 0 to 31 bits. The rounding one has ties upward, and takes values within +-2^30. */
CO_INLINE co_lanes co_lanes_shift_left(co_lanes x, int32_t bits) { return (int32_t)((uint32_t)x << bits); }
CO_INLINE co_lanes co_lanes_shift_right(co_lanes x, int32_t bits) { return x >> bits; }
CO_INLINE co_lanes co_lanes_saturating_shift_left(co_lanes x, int32_t bits) {
  return co_saturating_shift_left(x, bits);
}
CO_INLINE co_lanes co_lanes_rounding_shift_right(co_lanes x, int32_t bits) {
  return (x + (int32_t)(((uint32_t)1 << bits) >> 1)) >> bits;
}

/* As co_requantize and co_requantize_once, for results within +-2^29. Larger ones stay at least that large. */
CO_INLINE co_lanes co_lanes_requantize(co_lanes x, co_lanes mantissa, co_lanes shift) {
  return co_requantize(x, mantissa, shift);
}
CO_INLINE co_lanes co_lanes_requantize_once(co_lanes x, co_lanes mantissa, co_lanes shift) {
  return co_requantize_once(x, mantissa, shift);
}

/* As co_requantize_wide, for a negative shift and a mantissa whose low 16 bits are zero. */
CO_INLINE co_lanes co_lanes_requantize_wide(co_lanes x, co_lanes mantissa, co_lanes shift) {
  return (((int32_t)((int64_t)x * mantissa >> 31) >> (-1 - shift)) + 1) >> 1;
}

/* tanh in Q31, of x in Q(28 - shift). */
CO_INLINE co_lanes co_lanes_tanh(co_lanes x, int32_t shift) {
  const int32_t position = CO_SATURATE(x >> (CO_TANH_MAX_SHIFT - shift), 22);
  const int32_t entry = co_tanh_table()[position >> 13];
  return entry + (entry & 0x1fff) * (position & 0x1fff);
}

#endif

#endif
