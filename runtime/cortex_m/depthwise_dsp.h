/* The block of portable/depthwise_int.h: four elements of the image times a word of weights. */
#ifndef CIRCLEOPT_DEPTHWISE_DSP_H
#define CIRCLEOPT_DEPTHWISE_DSP_H

#include "scalar_dsp.h"

enum { CO_DEPTHWISE_BLOCK = 4 };

CO_INLINE void co_depthwise_block(const void* const* taps, int32_t count, int32_t element_bytes, int32_t channel,
                                  const int8_t* weights, int32_t stride, const int32_t* bias, int32_t* sums) {
  int32_t sum0 = bias[0], sum1 = bias[1], sum2 = bias[2], sum3 = bias[3];
  const void* const* const end = taps + count;
  do {
    const char* const x = (const char*)*taps + channel * element_bytes;
    const uint32_t first = co_load_word(x), w = co_load_word(weights);
    const uint32_t second = element_bytes == 1 ? 0 : co_load_word(x + 4);
    const uint32_t even_x = element_bytes == 1 ? co_even_bytes(first) : co_low_halves(first, second);
    const uint32_t even_w = co_even_bytes(w);
    sum0 = co_mul_add_low(even_x, even_w, sum0);
    sum2 = co_mul_add_high(even_x, even_w, sum2);
    const uint32_t odd_x = element_bytes == 1 ? co_odd_bytes(first) : co_high_halves(first, second);
    const uint32_t odd_w = co_odd_bytes(w);
    sum1 = co_mul_add_low(odd_x, odd_w, sum1);
    sum3 = co_mul_add_high(odd_x, odd_w, sum3);
    weights += stride;
  } while (++taps != end);
  sums[0] = sum0;
  sums[1] = sum1;
  sums[2] = sum2;
  sums[3] = sum3;
}

#endif
