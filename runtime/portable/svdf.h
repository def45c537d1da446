/* SVDF, for one row of the batch. Each filter remembers its latest features and weighs them over time, and a unit is
 * the sum of `rank` filters. The state is [units * rank, memory], with the newest feature last. */
#ifndef CIRCLEOPT_SVDF_H
#define CIRCLEOPT_SVDF_H

#include "product.h"

typedef struct {
  co_product features; /* From the input to the state. */
  co_product filters;  /* From the state to the output. */
  int32_t depth, units, rank, memory;
} co_svdf_params;

/* `bias` is that of a float layer, and may be null. */
static inline void co_svdf(const co_svdf_params* p, const void* x, const void* feature_weights,
                           const void* time_weights, const float* bias, void* state, void* y) {
  const co_type type = p->features.output;
  const size_t element_bytes = type == CO_FLOAT32 ? 4 : type == CO_INT16 ? 2 : 1;
  const int32_t filters = p->units * p->rank, span = p->rank * p->memory;
  /* What moves into a filter's last place from the next filter is overwritten below. */
  memmove(state, (char*)state + element_bytes, (size_t)(filters * p->memory - 1) * element_bytes);
  for (int32_t filter = 0; filter < filters; ++filter) {
    const co_strided input = {x, 0, 1}, weights = {feature_weights, filter * p->depth, 1};
    co_product_sum sum = {0, 0};
    co_product_add(&p->features, &sum, input, weights, p->depth);
    co_product_store(&p->features, sum, filter, NULL, state, (filter + 1) * p->memory - 1);
  }
  for (int32_t unit = 0; unit < p->units; ++unit) {
    const co_strided past = {state, unit * span, 1}, weights = {time_weights, unit * span, 1};
    co_product_sum sum = {0, 0};
    co_product_add(&p->filters, &sum, past, weights, span);
    co_product_store(&p->filters, sum, unit, bias, y, unit);
  }
}

#endif
