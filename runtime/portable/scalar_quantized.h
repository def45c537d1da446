/* Elementwise operators on quantized values of 8 or 16 bits, in TFLite's arithmetic. */
#ifndef CIRCLEOPT_SCALAR_QUANTIZED_H
#define CIRCLEOPT_SCALAR_QUANTIZED_H

#include "rescale.h"

typedef struct {
  int32_t a_zero_point, b_zero_point;
  /* A sum or a difference first widens its operands by `headroom` and brings them to one scale. */
  int32_t headroom;
  co_multiplier from_a, from_b;
  co_multiplier to_output;
  co_output_range output;
} co_binary_params;

CO_INLINE int32_t co_common_sum(const co_binary_params* p, int32_t a, int32_t b, int32_t sign) {
  return co_scale((a - p->a_zero_point) * p->headroom, p->from_a) +
         sign * co_scale((b - p->b_zero_point) * p->headroom, p->from_b);
}

static inline int32_t co_quantized_add(const co_binary_params* p, int32_t a, int32_t b) {
  return co_to_output(co_scale(co_common_sum(p, a, b, 1), p->to_output), &p->output);
}

static inline int32_t co_quantized_sub(const co_binary_params* p, int32_t a, int32_t b) {
  return co_to_output(co_scale(co_common_sum(p, a, b, -1), p->to_output), &p->output);
}

static inline int32_t co_quantized_squared_difference(const co_binary_params* p, int32_t a, int32_t b) {
  const int64_t difference = co_common_sum(p, a, b, -1);
  return co_to_output(co_scale(co_saturate32(difference * difference), p->to_output), &p->output);
}

static inline int32_t co_quantized_mul(const co_binary_params* p, int32_t a, int32_t b) {
  const int64_t product = (int64_t)(a - p->a_zero_point) * (b - p->b_zero_point);
  return co_to_output(co_scale(co_saturate32(product), p->to_output), &p->output);
}

/* The family of ReLU: x from zero up, and slope * x below. */
typedef struct {
  int32_t input_zero_point, slope_zero_point;
  co_multiplier above, below;
  co_output_range output;
} co_slopes_params;

static inline int32_t co_quantized_prelu(const co_slopes_params* p, int32_t x, int32_t slope) {
  x -= p->input_zero_point;
  if (x >= 0) return co_to_output(co_scale(x, p->above), &p->output);
  return co_to_output(co_scale(co_saturate32(x * ((int64_t)slope - p->slope_zero_point)), p->below), &p->output);
}

/* What a comparison compares: the real value, with 8 bits of fraction. */
typedef struct {
  int32_t zero_point;
  co_multiplier multiplier;
} co_comparable_params;

CO_INLINE int32_t co_comparable(const co_comparable_params* p, int32_t x) {
  return co_scale((x - p->zero_point) * 256, p->multiplier);
}

#endif
