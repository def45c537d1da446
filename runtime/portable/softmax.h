/* SOFTMAX and LOG_SOFTMAX of one row, computed in float. The output may be at the input's address. */
#ifndef CIRCLEOPT_SOFTMAX_H
#define CIRCLEOPT_SOFTMAX_H

#include "real.h"

typedef struct {
  co_format input, output;
  int32_t size;
  float beta;
} co_softmax_params;

/* The element that gives the largest exponent. It is taken off all, so that none overflows. */
static inline float co_softmax_top(const co_softmax_params* p, const void* x) {
  float top = co_load_real(&p->input, x, 0);
  for (int32_t i = 1; i < p->size; ++i) {
    const float value = co_load_real(&p->input, x, i);
    if (p->beta < 0 ? value < top : value > top) top = value;
  }
  return top;
}

CO_INLINE float co_softmax_exponent(const co_softmax_params* p, const void* x, int32_t i, float top) {
  return (co_load_real(&p->input, x, i) - top) * p->beta;
}

static inline void co_softmax(const co_softmax_params* p, const void* x, void* y) {
  const int keeps_terms = p->output.type == CO_FLOAT32;
  const float top = co_softmax_top(p, x);
  float sum = 0;
  for (int32_t i = 0; i < p->size; ++i) {
    const float term = expf(co_softmax_exponent(p, x, i, top));
    if (keeps_terms) ((float*)y)[i] = term;
    sum += term;
  }
  for (int32_t i = 0; i < p->size; ++i) {
    const float term = keeps_terms ? ((float*)y)[i] : expf(co_softmax_exponent(p, x, i, top));
    co_store_real(&p->output, y, i, term / sum);
  }
}

static inline void co_log_softmax(const co_softmax_params* p, const void* x, void* y) {
  const float top = co_softmax_top(p, x);
  float sum = 0;
  for (int32_t i = 0; i < p->size; ++i) sum += expf(co_softmax_exponent(p, x, i, top));
  const float log_sum = logf(sum);
  for (int32_t i = 0; i < p->size; ++i) co_store_real(&p->output, y, i, co_softmax_exponent(p, x, i, top) - log_sum);
}

#endif
