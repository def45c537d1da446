/* Pools over NHWC images. Padding never counts, and a quantized result keeps the input's scale.
 * A call computes `pixels` output pixels, counted through the whole batch from `first`. `y` points at the first. */
#ifndef CIRCLEOPT_POOL_H
#define CIRCLEOPT_POOL_H

#include <float.h>

#include "element.h"
#include "fixed_point.h"
#include "scalar_float.h"
#include "sliding.h"

typedef enum { CO_POOL_AVERAGE, CO_POOL_MAXIMUM, CO_POOL_L2 } co_pool_kind;

typedef struct {
  co_pool_kind kind;
  co_type type;
  co_sliding rows, columns;
  int32_t channels;
  float low, high; /* The fused activation, in stored values. */
} co_pool_params;

/* The part of a window that is inside the image. */
typedef struct {
  int32_t start; /* The element of its first pixel and channel. */
  int32_t rows, columns;
} co_pool_window;

static inline co_pool_window co_pool_window_at(const co_pool_params* p, int32_t pixel) {
  const int32_t line = pixel / p->columns.output;
  const int32_t top = line % p->rows.output * p->rows.stride - p->rows.padding;
  const int32_t left = pixel % p->columns.output * p->columns.stride - p->columns.padding;
  const int32_t row = top < 0 ? 0 : top;
  const int32_t column = left < 0 ? 0 : left;
  co_pool_window window;
  window.start = ((line / p->rows.output * p->rows.input + row) * p->columns.input + column) * p->channels;
  window.rows = co_clamp(top + p->rows.size, 0, p->rows.input) - row;
  window.columns = co_clamp(left + p->columns.size, 0, p->columns.input) - column;
  return window;
}

/* Ties go away from zero. */
CO_INLINE int32_t co_rounded_average(int32_t sum, int32_t count) {
  return (sum > 0 ? sum + count / 2 : sum - count / 2) / count;
}

static inline void co_pool_float(const co_pool_params* p, const float* x, float* y, int32_t first, int32_t pixels) {
  for (int32_t pixel = first; pixel < first + pixels; ++pixel) {
    const co_pool_window window = co_pool_window_at(p, pixel);
    for (int32_t channel = 0; channel < p->channels; ++channel) {
      float total = p->kind == CO_POOL_MAXIMUM ? -FLT_MAX : 0;
      for (int32_t row = 0; row < window.rows; ++row) {
        const float* line = x + window.start + row * p->columns.input * p->channels + channel;
        for (int32_t column = 0; column < window.columns; ++column) {
          const float value = line[column * p->channels];
          if (p->kind == CO_POOL_MAXIMUM) {
            total = value > total ? value : total;
          } else {
            total += p->kind == CO_POOL_L2 ? value * value : value;
          }
        }
      }
      if (p->kind != CO_POOL_MAXIMUM) total /= (float)(window.rows * window.columns);
      *y++ = co_clip(p->kind == CO_POOL_L2 ? sqrtf(total) : total, p->low, p->high);
    }
  }
}

/* The sum of a window must fit in 32 bits. */
static inline void co_pool_quantized(const co_pool_params* p, const void* x, void* y, int32_t first, int32_t pixels) {
  for (int32_t pixel = 0; pixel < pixels; ++pixel) {
    const co_pool_window window = co_pool_window_at(p, first + pixel);
    for (int32_t channel = 0; channel < p->channels; ++channel) {
      int32_t total = p->kind == CO_POOL_MAXIMUM ? INT32_MIN : 0;
      for (int32_t row = 0; row < window.rows; ++row) {
        const int32_t line = window.start + row * p->columns.input * p->channels + channel;
        for (int32_t column = 0; column < window.columns; ++column) {
          const int32_t value = co_load_int(p->type, x, line + column * p->channels);
          total = p->kind == CO_POOL_AVERAGE ? total + value : value > total ? value : total;
        }
      }
      if (p->kind == CO_POOL_AVERAGE) total = co_rounded_average(total, window.rows * window.columns);
      co_store_int(p->type, y, pixel * p->channels + channel, co_clamp(total, (int32_t)p->low, (int32_t)p->high));
    }
  }
}

#endif
