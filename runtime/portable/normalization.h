/* Normalizations of `size` elements that lie `step` apart, computed in float. The output may be at the input's address.
 */
#ifndef CIRCLEOPT_NORMALIZATION_H
#define CIRCLEOPT_NORMALIZATION_H

#include "real.h"
#include "scalar_float.h"

typedef struct {
  co_format input, output;
  int32_t size, step;
  float epsilon;
  float low, high; /* The fused activation. */
} co_normalization_params;

static inline float co_squared_distance(const co_normalization_params* p, const void* x, float center) {
  float sum = 0;
  for (int32_t i = 0; i < p->size; ++i) sum += co_square(co_load_real(&p->input, x, i * p->step) - center);
  return sum;
}

static inline void co_l2_normalization(const co_normalization_params* p, const void* x, void* y) {
  const float norm = co_maximum(sqrtf(co_squared_distance(p, x, 0)), p->epsilon);
  for (int32_t i = 0; i < p->size * p->step; i += p->step)
    co_store_real(&p->output, y, i, co_clip(co_load_real(&p->input, x, i) / norm, p->low, p->high));
}

/* `gamma` has an element for each of the row's. */
static inline void co_rms_norm(const co_normalization_params* p, const void* x, const float* gamma, void* y) {
  const float root = sqrtf(co_squared_distance(p, x, 0) / (float)p->size + p->epsilon);
  for (int32_t i = 0; i < p->size; ++i)
    co_store_real(&p->output, y, i * p->step, gamma[i] * (co_load_real(&p->input, x, i * p->step) / root));
}

/* One channel of one sample. */
static inline void co_instance_norm(const co_normalization_params* p, const void* x, float gamma, float beta, void* y) {
  float mean = 0;
  for (int32_t i = 0; i < p->size; ++i) mean += co_load_real(&p->input, x, i * p->step);
  mean /= (float)p->size;
  const float factor = gamma / sqrtf(co_squared_distance(p, x, mean) / (float)p->size + p->epsilon);
  for (int32_t i = 0; i < p->size * p->step; i += p->step)
    co_store_real(&p->output, y, i, co_clip((co_load_real(&p->input, x, i) - mean) * factor + beta, p->low, p->high));
}

#endif
