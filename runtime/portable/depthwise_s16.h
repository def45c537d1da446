/* The sums of a depthwise convolution of an int16 image with int8 weights, for layers_s16.h and layers_hybrid.h. */
#ifndef CIRCLEOPT_DEPTHWISE_S16_H
#define CIRCLEOPT_DEPTHWISE_S16_H

#include "window.h"

/* One output of one pixel. The weights are [count, padded outputs], and a tap in the padding is null. The packer proves
 * that the sum does not overflow. */
CO_INLINE int32_t co_depthwise_sum_s16(const void* const* taps, int32_t count, const int8_t* weights, int32_t outputs,
                                       int32_t output, int32_t channel) {
  int32_t sum = 0;
  for (int32_t tap = 0; tap < count; ++tap)
    if (taps[tap]) sum += ((const int16_t*)taps[tap])[channel] * (int32_t)weights[tap * co_padded(outputs) + output];
  return sum;
}

#endif
