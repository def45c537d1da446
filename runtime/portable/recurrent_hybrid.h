/* Int8 weights in a float recurrent layer. As in LiteRT, each vector is rounded to 8 bits. */
#ifndef CIRCLEOPT_RECURRENT_HYBRID_H
#define CIRCLEOPT_RECURRENT_HYBRID_H

#include "hybrid.h"
#include "recurrent_f32.h"

static inline void co_project_hybrid(const co_projection* self, const float* x, const float* initial, float* sums,
                                     void* scratch) {
  int32_t* const products = (int32_t*)scratch;
  int16_t* const rounded = (int16_t*)(products + self->rows);
  const float scale = co_round_to_8_bits(self->is_asymmetric ? CO_ASYMMETRIC : CO_SYMMETRIC, x, self->depth, rounded);
  co_matvec_s16(self->quantized, self->rows, self->depth, rounded, NULL, products, rounded + co_padded(self->depth));
  const int32_t rows = self->rows;
  const float* const scales = self->scales;
  for (int32_t i = 0; i < rows; i += CO_FLOATS)
    co_floats_store(sums + i, co_dequantize_sums(products + i, scales + i, scale, initial + i));
}

#endif
