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
  int32_t is_pointwise; /* One tap, and strides of 1. */
} co_window;

/* Where the filter's first tap lies at one output pixel, and whether all its taps are inside the image. */
typedef struct {
  int32_t top;
  int32_t left;
  int is_inside;
} co_place;

CO_INLINE co_place co_place_of(const co_window* window, int32_t pixel) {
  const co_window_axis y = window->y, x = window->x;
  co_place place;
  place.top = pixel / window->output_width * y.stride - y.padding;
  place.left = pixel % window->output_width * x.stride - x.padding;
  place.is_inside = place.top >= 0 && place.top + (y.taps - 1) * y.dilation < y.size && place.left >= 0 &&
                    place.left + (x.taps - 1) * x.dilation < x.size;
  return place;
}

/* Writes where in the image each tap of the filter lies, or `outside` for a tap in the padding. */
CO_INLINE void co_list_taps(const co_window* window, const void* image, int32_t element_bytes, co_place place,
                            const void* outside, const void** taps) {
  const co_window_axis y = window->y, x = window->x;
  const int32_t top = place.top, left = place.left;
  const int32_t pixel_bytes = window->channels * element_bytes;
  for (int32_t i = 0, row = top; i < y.taps; ++i, row += y.dilation) {
    const uint32_t width = (uint32_t)row < (uint32_t)y.size ? (uint32_t)x.size : 0;
    for (int32_t j = 0, column = left; j < x.taps; ++j, column += x.dilation)
      *taps++ = (uint32_t)column < width ? (const char*)image + (row * x.size + column) * pixel_bytes : outside;
  }
}

/* Narrows the taps from `first` up to `end` to those inside the image, where tap 0 is at `origin`. */
CO_INLINE void co_clip_taps(const co_window_axis* axis, int32_t origin, int32_t* first, int32_t* end) {
  while (*first < *end && origin + *first * axis->dilation < 0) ++*first;
  while (*first < *end && origin + (*end - 1) * axis->dilation >= axis->size) --*end;
}

/* A filter's row is often a few bytes, which take less time to copy than memcpy takes to start. */
CO_INLINE void co_copy_run(char* to, const char* from, int32_t bytes) {
  if (bytes > 32) {
    memcpy(to, from, (size_t)bytes);
  } else if (bytes >= 4) {
    for (int32_t i = 0; i < bytes - 4; i += 4) memcpy(to + i, from + i, 4);
    memcpy(to + bytes - 4, from + bytes - 4, 4);
  } else {
    to[0] = from[0];
    to[bytes / 2] = from[bytes / 2];
    to[bytes - 1] = from[bytes - 1];
  }
}

/* What the filter covers of one group's channels at one output pixel, as a vector. That is a part of the image where it
 * lies in one piece there, as in a pointwise or a 1-D convolution. Else it is copied to `patch`, and each byte of the
 * padding is `fill`. */
CO_INLINE const void* co_patch(const co_window* window, const void* image, int32_t element_bytes, int32_t pixel,
                               int32_t group, int32_t fill, void* patch) {
  const co_window_axis* const y = &window->y;
  const co_window_axis* const x = &window->x;
  const int32_t pixel_bytes = window->channels * element_bytes, tap_bytes = pixel_bytes / window->groups;
  const char* const source = (const char*)image + group * tap_bytes;
  if (window->is_pointwise) return source + pixel * pixel_bytes;

  const co_place place = co_place_of(window, pixel);
  const int has_runs = x->taps == 1 || (x->dilation == 1 && window->groups == 1);
  const int rows_adjoin = y->taps == 1 || (y->dilation == 1 && x->taps == x->size && window->groups == 1);
  if (place.is_inside && has_runs && rows_adjoin) return source + (place.top * x->size + place.left) * pixel_bytes;

  /* The taps from `first` up to `end` are inside the image, on each axis. */
  int32_t first_row = 0, end_row = y->taps, first = 0, end = x->taps;
  if (!place.is_inside) {
    co_clip_taps(y, place.top, &first_row, &end_row);
    co_clip_taps(x, place.left, &first, &end);
    memset(patch, fill, (size_t)(y->taps * x->taps * tap_bytes));
  }
  const int32_t run = has_runs ? end - first : 1, run_bytes = run * tap_bytes;
  const int32_t row_bytes = x->taps * tap_bytes, line_bytes = x->size * pixel_bytes, dilation = y->dilation;
  for (int32_t j = first; j < end; j += run) {
    const char* const column = source + (place.left + j * x->dilation) * pixel_bytes;
    for (int32_t i = first_row; i < end_row; ++i)
      co_copy_run((char*)patch + j * tap_bytes + i * row_bytes, column + (place.top + i * dilation) * line_bytes,
                  run_bytes);
  }
  return patch;
}

#endif
