/* The last stage of every quantized kernel: from a sum to a stored value of the output. */
#ifndef CIRCLEOPT_RESCALE_H
#define CIRCLEOPT_RESCALE_H

#include "fixed_point.h"

typedef struct {
  int32_t zero_point;
  int32_t low, high; /* The output's type, narrowed by a fused activation. */
} co_output_range;

CO_INLINE int32_t co_scale(int32_t value, co_multiplier multiplier) {
  return co_requantize(value, multiplier.mantissa, multiplier.shift);
}

/* Adds the zero point and clamps. */
CO_INLINE int32_t co_to_output(int32_t value, const co_output_range* range) {
  return co_clamp(co_saturate32((int64_t)value + range->zero_point), range->low, range->high);
}

/* QUANTIZE between integer types, and the end of MEAN and SUM. */
typedef struct {
  int64_t input_offset; /* What a real zero gives: the zero point, times the number of terms. */
  co_multiplier multiplier;
  co_output_range output;
} co_rescale_params;

CO_INLINE int32_t co_rescale(const co_rescale_params* p, int64_t value) {
  return co_to_output(co_scale(co_saturate32(value - p->input_offset), p->multiplier), &p->output);
}

#endif
