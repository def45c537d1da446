/* One pixel of RESIZE_BILINEAR. A quantized result keeps the input's scale. */
#ifndef CIRCLEOPT_RESIZE_H
#define CIRCLEOPT_RESIZE_H

#include "element.h"

/* `rows` and `columns` each hold two offsets into the image, and `down` and `right` are the shares of the second. */
static inline void co_bilinear_pixel(co_type type, const void* image, const int32_t* rows, float down,
                                     const int32_t* columns, float right, int32_t channels, void* y) {
  for (int32_t channel = 0; channel < channels; ++channel) {
    float real = 0;
    int64_t fixed = 0; /* With 32 fractional bits, which is exact for TFLite's shares of 1024ths. */
    for (int32_t corner = 0; corner < 4; ++corner) {
      const int32_t index = rows[corner / 2] + columns[corner % 2] + channel;
      const float vertical = corner / 2 ? down : 1 - down, horizontal = corner % 2 ? right : 1 - right;
      if (type == CO_FLOAT32) {
        real += ((const float*)image)[index] * vertical * horizontal;
      } else {
        fixed += (int64_t)co_load_int(type, image, index) * (int32_t)(vertical * 65536) * (int32_t)(horizontal * 65536);
      }
    }
    if (type == CO_FLOAT32) {
      ((float*)y)[channel] = real;
    } else {
      const int64_t half = (int64_t)1 << 31;
      co_store_int(type, y, channel, (int32_t)((fixed + (fixed < 0 ? -half : half)) / (2 * half)));
    }
  }
}

#endif
