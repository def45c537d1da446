/* Sums of products on operands as they are stored, then a bias and an activation. Matmuls of two computed tensors and
 * transposed convolutions are made of these. Dense layers and convolutions have tuned kernels of their own. */
#ifndef CIRCLEOPT_PRODUCT_H
#define CIRCLEOPT_PRODUCT_H

#include "element.h"
#include "rescale.h"
#include "scalar_float.h"

typedef enum {
  CO_ROUND_TWICE, /* co_requantize */
  CO_ROUND_WIDE,  /* co_requantize_wide */
  CO_ROUND_ONCE   /* co_requantize_once */
} co_product_rounding;

typedef struct {
  co_type input, weights, output;
  int32_t input_zero_point, weights_zero_point;
  int32_t channel_step; /* 1 if there is a scale for each output channel, and 0 if there is one for all. */

  /* With a float input. */
  const float* scales; /* Of integer weights. */
  float low, high;

  /* With a quantized input. */
  co_product_rounding rounding;
  const int32_t* multipliers; /* A mantissa and a shift for each scale. */
  const int64_t* bias;        /* May be null. */
  co_output_range range;
} co_product;

typedef struct {
  float real;
  int64_t integer;
} co_product_sum;

/* Where the elements of a vector lie in its array. */
typedef struct {
  const void* array;
  int32_t start, step;
} co_strided;

CO_INLINE void co_product_add(const co_product* p, co_product_sum* sum, co_strided x, co_strided w, int32_t depth) {
  if (p->input != CO_FLOAT32) {
    for (int32_t k = 0; k < depth; ++k) {
      sum->integer += (int64_t)(co_load_int(p->input, x.array, x.start + k * x.step) - p->input_zero_point) *
                      (co_load_int(p->weights, w.array, w.start + k * w.step) - p->weights_zero_point);
    }
    return;
  }
  const float* input = (const float*)x.array + x.start;
  if (p->weights == CO_FLOAT32) {
    for (int32_t k = 0; k < depth; ++k) sum->real += input[k * x.step] * ((const float*)w.array)[w.start + k * w.step];
    return;
  }
  for (int32_t k = 0; k < depth; ++k)
    sum->real += input[k * x.step] * (float)(((const int8_t*)w.array)[w.start + k * w.step] - p->weights_zero_point);
}

/* `bias` is that of a float input, and may be null. */
CO_INLINE void co_product_store(const co_product* p, co_product_sum sum, int32_t channel, const float* bias, void* y,
                                int32_t index) {
  if (p->input == CO_FLOAT32) {
    const float real = p->weights == CO_FLOAT32 ? sum.real : sum.real * p->scales[channel * p->channel_step];
    ((float*)y)[index] = co_clip(bias ? real + bias[channel] : real, p->low, p->high);
    return;
  }
  const int64_t total = p->bias ? sum.integer + p->bias[channel] : sum.integer;
  const int32_t mantissa = p->multipliers[2 * channel * p->channel_step];
  const int32_t shift = p->multipliers[2 * channel * p->channel_step + 1];
  const int32_t scaled = p->rounding == CO_ROUND_WIDE   ? co_requantize_wide(total, mantissa, shift)
                         : p->rounding == CO_ROUND_ONCE ? co_requantize_once(total, mantissa, shift)
                                                        : co_requantize(co_saturate32(total), mantissa, shift);
  co_store_int(p->output, y, index, co_to_output(scaled, &p->range));
}

#endif
