/* co_finish_s8 of portable/layers_s8.h for a layer that `scales_down`. */
#ifndef CIRCLEOPT_FINISH_DSP_H
#define CIRCLEOPT_FINISH_DSP_H

#include "../portable/fixed_point.h"
#include "scalar_dsp.h"

/* co_requantize or co_requantize_once, plus the zero point. Twice the mantissa wraps to 2 * mantissa - 2^32, and adding
 * the sum makes up for that. The shift leaves the last bit that it drops in the carry, which rounds ties upward, so a
 * negative product is first made one less. */
CO_INLINE int32_t co_scale_down(int rounds_once, int32_t sum, int32_t mantissa, int32_t shift, int32_t zero_point) {
  const int32_t twice = (int32_t)((uint32_t)mantissa << 1);
  int32_t product;
  if (rounds_once) {
    int32_t low = sum >> 31;
    product = sum + low;
    __asm__("smlal %0, %1, %2, %3" : "+r"(low), "+r"(product) : "r"(sum), "r"(twice));
  } else {
    product = co_high_mul_add(sum, twice, sum);
    product += product >> 31;
  }
  __asm__("asrs %0, %0, %1\n adc %0, %0, %2" : "+&r"(product) : "r"(-shift), "r"(zero_point) : "cc");
  return product;
}

CO_INLINE void co_scale_down_s8(int rounds_once, const int32_t* sums, const int32_t* mantissas, const int8_t* shifts,
                                int32_t count, int32_t low, int32_t high, int32_t zero_point, int8_t* output) {
  const int8_t* const end = output + count;
  low += zero_point;
  high += zero_point;
  if (low == INT8_MIN && high == INT8_MAX) {
    do {
      *output = (int8_t)CO_SATURATE(co_scale_down(rounds_once, *sums++, *mantissas++, *shifts++, zero_point), 8);
    } while (++output != end);
    return;
  }
  do {
    *output = (int8_t)co_clamp(co_scale_down(rounds_once, *sums++, *mantissas++, *shifts++, zero_point), low, high);
  } while (++output != end);
}

#endif
