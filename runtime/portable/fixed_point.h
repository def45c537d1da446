/* TFLite's integer arithmetic. */
#ifndef CIRCLEOPT_FIXED_POINT_H
#define CIRCLEOPT_FIXED_POINT_H

#include "paths.h"

/* A real factor as mantissa * 2^(shift - 31), with the shift from -31 to 30. */
typedef struct {
  int32_t mantissa;
  int32_t shift;
} co_multiplier;

CO_INLINE int32_t co_clamp(int32_t value, int32_t low, int32_t high) {
  value = value < low ? low : value;
  return value > high ? high : value;
}

CO_INLINE int32_t co_saturate32(int64_t value) {
  return value < INT32_MIN ? INT32_MIN : value > INT32_MAX ? INT32_MAX : (int32_t)value;
}

/* value * 2^exponent, saturated. The exponent is from 0 to 31. */
CO_INLINE int32_t co_saturating_shift_left(int32_t value, int32_t exponent) {
  const int32_t shifted = (int32_t)((uint32_t)value << exponent);
  return shifted >> exponent == value ? shifted : (value >> 31) ^ INT32_MAX;
}

/* a * b / 2^31, rounded to nearest. They must not both be INT32_MIN. */
CO_INLINE int32_t co_doubling_high_mul(int32_t a, int32_t b) { return (int32_t)(((int64_t)a * b + (1 << 30)) >> 31); }

/* value / 2^exponent, with ties away from zero. The exponent is from 0 to 31. */
CO_INLINE int32_t co_rounding_shift_right(int32_t value, int32_t exponent) {
  const uint32_t sign = (uint32_t)(value >> 31);
  const uint32_t magnitude = ((uint32_t)value ^ sign) - sign;
  const uint32_t rounded = (magnitude + (((uint32_t)1 << exponent) >> 1)) >> exponent;
  return (int32_t)((rounded ^ sign) - sign);
}

/* TFLite's MultiplyByQuantizedMultiplier, which rounds twice, and whose left shift wraps. */
CO_INLINE int32_t co_requantize(int32_t value, int32_t mantissa, int32_t shift) {
  if (shift > 0) return co_doubling_high_mul((int32_t)((uint32_t)value << shift), mantissa);
  return co_rounding_shift_right(co_doubling_high_mul(value, mantissa), -shift);
}

CO_INLINE int32_t co_reduced_mantissa(int32_t mantissa) {
  return mantissa < 0x7fff0000 ? (mantissa + (1 << 15)) >> 16 : 0x7fff;
}

/* The form of co_requantize for the 64-bit sums of 16-bit kernels, which keeps 16 bits of the mantissa. */
static inline int32_t co_requantize_wide(int64_t value, int32_t mantissa, int32_t shift) {
  const int64_t limit = (int64_t)1 << 47;
  const int64_t product = (value < -limit ? -limit : value > limit ? limit : value) * co_reduced_mantissa(mantissa);
  if (shift >= 15) return co_saturating_shift_left(co_saturate32(product), shift - 15);
  return co_saturate32((product + ((int64_t)1 << (14 - shift))) >> (15 - shift));
}

/* The product rounded once, with ties away from zero, as LiteRT's reference FULLY_CONNECTED has it. */
static inline int32_t co_requantize_once(int64_t value, int32_t mantissa, int32_t shift) {
  const uint64_t magnitude = value < 0 ? 0 - (uint64_t)value : (uint64_t)value;
  /* The product has up to 94 bits. `high` is all of it above the low 32. */
  const uint64_t low = (magnitude & UINT32_MAX) * (uint32_t)mantissa;
  const uint64_t high = (magnitude >> 32) * (uint32_t)mantissa + (low >> 32);
  uint64_t halves = UINT32_MAX;
  if (shift <= -2) {
    halves = high >> (-2 - shift);
  } else if (high >> 31 == 0) {
    halves = (high << 32 | (low & UINT32_MAX)) >> (30 - shift);
  }
  const int32_t rounded = halves >= UINT32_MAX ? INT32_MAX : (int32_t)((halves + 1) >> 1);
  return value < 0 ? -rounded : rounded;
}

#endif
