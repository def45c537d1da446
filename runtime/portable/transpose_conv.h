/* TRANSPOSE_CONV of NHWC images with an OHWI filter. Each output element gathers its own terms, so no sums are stored.
 * A call computes `pixels` output pixels, counted through the whole batch from `first`. `y` points at the first. */
#ifndef CIRCLEOPT_TRANSPOSE_CONV_H
#define CIRCLEOPT_TRANSPOSE_CONV_H

#include "product.h"
#include "sliding.h"

typedef struct {
  co_product product;
  co_sliding rows, columns; /* Input position i and tap t reach output position i * stride + t - padding. */
  int32_t input_channels, output_channels;
} co_transpose_conv_params;

/* The input positions from `first` up to `end` that reach an output position. Position i does by tap `reach` - i *
 * stride. */
typedef struct {
  int32_t reach, first, end;
} co_sources;

CO_INLINE co_sources co_sources_of(const co_sliding* axis, int32_t position) {
  co_sources sources;
  sources.reach = position + axis->padding;
  sources.first = sources.reach < axis->size ? 0 : (sources.reach - axis->size) / axis->stride + 1;
  sources.end = co_clamp(sources.reach / axis->stride + 1, 0, axis->input);
  return sources;
}

static inline void co_transpose_conv(const co_transpose_conv_params* p, const void* x, const void* filter,
                                     const float* bias, void* y, int32_t first, int32_t pixels) {
  const int32_t depth = p->input_channels;
  for (int32_t pixel = 0; pixel < pixels; ++pixel) {
    const int32_t line = (first + pixel) / p->columns.output;
    const int32_t image_top = line / p->rows.output * p->rows.input;
    const co_sources rows = co_sources_of(&p->rows, line % p->rows.output);
    const co_sources columns = co_sources_of(&p->columns, (first + pixel) % p->columns.output);
    for (int32_t channel = 0; channel < p->output_channels; ++channel) {
      co_product_sum sum = {0, 0};
      for (int32_t row = rows.first; row < rows.end; ++row) {
        const int32_t taps = (channel * p->rows.size + rows.reach - row * p->rows.stride) * p->columns.size;
        for (int32_t column = columns.first; column < columns.end; ++column) {
          const co_strided input = {x, ((image_top + row) * p->columns.input + column) * depth, 1};
          const co_strided weights = {filter, (taps + columns.reach - column * p->columns.stride) * depth, 1};
          co_product_add(&p->product, &sum, input, weights, depth);
        }
      }
      co_product_store(&p->product, sum, channel, bias, y, pixel * p->output_channels + channel);
    }
  }
}

#endif
