/* The sums of a depthwise convolution of an int8 or int16 image with int8 weights, which are [taps, padded outputs].
 * The packer proves that no sum overflows.
 *
 * The scratch memory holds a pointer for each tap, in 8 bytes on any machine, then the sums, and then a pixel of zero
 * points, at which the taps in the padding point. */
#ifndef CIRCLEOPT_DEPTHWISE_INT_H
#define CIRCLEOPT_DEPTHWISE_INT_H

#include "window.h"

CO_INLINE int32_t co_tap_element(const void* tap, int32_t element_bytes, int32_t channel) {
  return element_bytes == 1 ? ((const int8_t*)tap)[channel] : ((const int16_t*)tap)[channel];
}

/* co_depthwise_block gives the sums of CO_DEPTHWISE_BLOCK channels from `channel` on. The weights, the bias and the
 * sums are given from that channel on, and the weights of the next tap are `stride` further. */
#if defined(CO_HELIUM)
#include "../cortex_m/depthwise_helium.h"
#elif defined(CO_DSP)
#include "../cortex_m/depthwise_dsp.h"
#else
enum { CO_DEPTHWISE_BLOCK = 8 };

CO_INLINE void co_depthwise_block(const void* const* taps, int32_t count, int32_t element_bytes, int32_t channel,
                                  const int8_t* weights, int32_t stride, const int32_t* bias, int32_t* sums) {
  int32_t block[CO_DEPTHWISE_BLOCK];
  for (int32_t i = 0; i < CO_DEPTHWISE_BLOCK; ++i) block[i] = bias[i];
  for (int32_t tap = 0; tap < count; ++tap, weights += stride) {
    for (int32_t i = 0; i < CO_DEPTHWISE_BLOCK; ++i)
      block[i] += co_tap_element(taps[tap], element_bytes, channel + i) * weights[i];
  }
  for (int32_t i = 0; i < CO_DEPTHWISE_BLOCK; ++i) sums[i] = block[i];
}
#endif

typedef struct {
  const co_window* window;
  const void* image;
  int32_t element_bytes;
  int32_t outputs;
  const int8_t* weights;
  const int32_t* bias; /* May be null. */
  const void** taps;
  int32_t* sums;
  int32_t listed; /* The element at which the listed taps start, if all are inside the image. Else -1. */
} co_depthwise_int;

/* The zero point of an int16 image is 0. */
CO_INLINE co_depthwise_int co_start_depthwise(const co_window* window, const void* image, int32_t element_bytes,
                                              int32_t zero_point, int32_t outputs, const int8_t* weights,
                                              const int32_t* bias, void* scratch) {
  int32_t* const sums = (int32_t*)scratch + 2 * window->y.taps * window->x.taps;
  const co_depthwise_int self = {window, image, element_bytes, outputs, weights, bias, (const void**)scratch, sums, -1};
  memset(sums + co_padded(outputs), zero_point, (size_t)(window->channels * element_bytes));
  return self;
}

/* Leaves the sums of one output pixel in self->sums. */
CO_INLINE void co_depthwise_pixel(co_depthwise_int* self, int32_t pixel) {
  static const int32_t zeros[CO_DEPTHWISE_BLOCK] = {0};
  const co_window* const window = self->window;
  const int32_t outputs = self->outputs, padded = co_padded(outputs), count = window->y.taps * window->x.taps;
  const int32_t copies = outputs / window->channels;
  /* Inside the image, one list of taps serves every pixel, with an offset. */
  const co_place place = co_place_of(window, pixel);
  const int32_t start = place.is_inside ? (place.top * window->x.size + place.left) * window->channels : -1;
  if (start < 0 || self->listed < 0) {
    co_list_taps(window, self->image, self->element_bytes, place, self->sums + padded, self->taps);
    self->listed = start;
  }
  const int32_t offset = start - self->listed;
  if (copies == 1 && outputs >= CO_DEPTHWISE_BLOCK) {
    for (int32_t next = 0; next < outputs; next += CO_DEPTHWISE_BLOCK) {
      /* The last block overlaps the one before it, so that none is partial. */
      const int32_t i = next < outputs - CO_DEPTHWISE_BLOCK ? next : outputs - CO_DEPTHWISE_BLOCK;
      co_depthwise_block(self->taps, count, self->element_bytes, offset + i, self->weights + i, padded,
                         self->bias ? self->bias + i : zeros, self->sums + i);
    }
    return;
  }
  for (int32_t i = 0; i < outputs; ++i) {
    int32_t sum = self->bias ? self->bias[i] : 0;
    for (int32_t tap = 0; tap < count; ++tap)
      sum +=
          co_tap_element(self->taps[tap], self->element_bytes, offset + i / copies) * self->weights[tap * padded + i];
    self->sums[i] = sum;
  }
}

#endif
