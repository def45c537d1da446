/* A filter that slides over an NHWC image. Output pixels are counted row by row. */
#ifndef CIRCLEOPT_WINDOW_H
#define CIRCLEOPT_WINDOW_H

#include "paths.h"

typedef struct {
  int32_t size; /* Of the image. */
  int32_t taps; /* Of the filter. */
  int32_t stride;
  int32_t dilation;
  int32_t padding; /* Before the first element. */
} co_window_axis;

typedef struct {
  co_window_axis y;
  co_window_axis x;
  int32_t channels; /* Of the image. */
  int32_t groups;
  int32_t output_width;
} co_window;

/* Writes where in the image each tap of the filter lies at one output pixel, or `outside` for a tap in the padding. */
CO_INLINE void co_list_taps(const co_window* window, const void* image, int32_t element_bytes, int32_t pixel,
                            const void* outside, const void** taps) {
  const co_window_axis y = window->y, x = window->x;
  const int32_t top = pixel / window->output_width * y.stride - y.padding;
  const int32_t left = pixel % window->output_width * x.stride - x.padding;
  const int32_t pixel_bytes = window->channels * element_bytes;
  for (int32_t i = 0, row = top; i < y.taps; ++i, row += y.dilation) {
    const uint32_t width = (uint32_t)row < (uint32_t)y.size ? (uint32_t)x.size : 0;
    for (int32_t j = 0, column = left; j < x.taps; ++j, column += x.dilation)
      *taps++ = (uint32_t)column < width ? (const char*)image + (row * x.size + column) * pixel_bytes : outside;
  }
}

/* What the filter covers of one group's channels at one output pixel, as a vector. That is a part of the image where it
 * lies in one piece there, as in a pointwise or a 1-D convolution. Else it is copied to `patch`, and each byte of the
 * padding is `fill`. */
CO_INLINE const void* co_patch(const co_window* window, const void* image, int32_t element_bytes, int32_t pixel,
                               int32_t group, int32_t fill, void* patch) {
  const co_window_axis y = window->y, x = window->x;
  const int32_t top = pixel / window->output_width * y.stride - y.padding;
  const int32_t left = pixel % window->output_width * x.stride - x.padding;
  const int32_t pixel_bytes = window->channels * element_bytes, tap_bytes = pixel_bytes / window->groups;
  const char* const source = (const char*)image + group * tap_bytes;
  const int is_inside =
      top >= 0 && top + (y.taps - 1) * y.dilation < y.size && left >= 0 && left + (x.taps - 1) * x.dilation < x.size;
  const int has_runs = x.taps == 1 || (x.dilation == 1 && window->groups == 1);
  const int rows_adjoin = y.taps == 1 || (y.dilation == 1 && x.taps == x.size && window->groups == 1);
  if (is_inside && has_runs && rows_adjoin) return source + (top * x.size + left) * pixel_bytes;

  /* The taps from `first` up to `end` are inside a row. */
  int32_t first = 0, end = x.taps;
  while (first < end && left + first * x.dilation < 0) ++first;
  while (first < end && left + (end - 1) * x.dilation >= x.size) --end;
  const int32_t run = has_runs ? end - first : 1;
  if (!is_inside) memset(patch, fill, (size_t)(y.taps * x.taps * tap_bytes));
  for (int32_t i = 0, row = top; i < y.taps; ++i, row += y.dilation) {
    if ((uint32_t)row >= (uint32_t)y.size) continue;
    for (int32_t j = first; j < end; j += run) {
      memcpy((char*)patch + (i * x.taps + j) * tap_bytes, source + (row * x.size + left + j * x.dilation) * pixel_bytes,
             (size_t)(run * tap_bytes));
    }
  }
  return patch;
}

#endif
