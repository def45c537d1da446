/* One step of a recurrent layer in float. recurrent_cell.h has the equations. */
#ifndef CIRCLEOPT_RECURRENT_F32_H
#define CIRCLEOPT_RECURRENT_F32_H

#include <math.h>

#include "float_lanes.h"
#include "matvec_f32.h"
#include "recurrent_cell.h"

/* Rows of a layer's weights, with each gate padded to a multiple of four rows. */
typedef struct co_projection {
  /* sums = initial + weights * x. It is co_project_f32, or co_project_hybrid of recurrent_hybrid.h. */
  void (*apply)(const struct co_projection* self, const float* x, const float* initial, float* sums, void* scratch);
  int32_t rows;
  int32_t depth;
  const float* weights;
  const int8_t* quantized; /* These three are for int8 weights. */
  const float* scales;
  int32_t is_asymmetric;
} co_projection;

typedef struct {
  int32_t units;
  co_activation gate_activation;
  co_activation candidate_activation;
  co_activation output_activation;
  int32_t reset_after;
  float cell_clip;
  /* An LSTM's gates are in the order i, f, o, g here, so that the three with one activation lie together. */
  co_projection input;
  co_projection recurrent; /* All gates but a GRU's candidate. */
  co_projection candidate; /* A GRU's. */
  const float* bias;       /* Both biases added, but for that of a candidate with the reset after the matmul. */
  const float* candidate_bias;
} co_recurrent_f32_layer;

static inline void co_project_f32(const co_projection* self, const float* x, const float* initial, float* sums,
                                  void* scratch) {
  (void)scratch;
  co_matvec_f32(self->weights, self->rows, self->depth, x, initial, sums);
}

/* In place. The count is a multiple of four. */
CO_OUTLINE void co_activate_f32(co_activation activation, float* x, int32_t count) {
  const float* const end = x + count;
  if (activation == CO_ACT_TANH) {
    for (; x != end; x += CO_FLOATS) co_floats_store(x, co_floats_tanh(co_floats_load(x), 1));
  } else if (activation == CO_ACT_SIGMOID) {
    for (; x != end; x += CO_FLOATS) co_floats_store(x, co_floats_tanh(co_floats_load(x), 2) + 0.5f);
  } else if (activation == CO_ACT_RELU) {
    for (; x != end; x += CO_FLOATS) co_floats_store(x, co_floats_clamp(co_floats_load(x), 0, INFINITY));
  } else if (activation != CO_ACT_LINEAR) {
    const co_floats slope = co_floats_of(activation == CO_ACT_HARD_SIGMOID_KERAS2 ? 0.2f : 1.0f / 6);
    for (; x != end; x += CO_FLOATS)
      co_floats_store(x, co_floats_clamp(co_floats_mul_add(co_floats_load(x), slope, 0.5f), 0, 1));
  }
}

CO_INLINE void co_gru_f32(const co_recurrent_f32_layer* layer, float* sums, float* state, void* scratch) {
  const int32_t units = layer->units, padded = co_padded(units);
  float *const z = sums, *const r = z + padded, *const n = r + padded, *const spare = n + padded;
  co_activate_f32(layer->gate_activation, z, 2 * padded);
  if (layer->reset_after) {
    layer->candidate.apply(&layer->candidate, state, layer->candidate_bias, spare, scratch);
    for (int32_t i = 0; i < units; i += CO_FLOATS)
      co_floats_store(n + i, co_floats_load(n + i) + co_floats_load(r + i) * co_floats_load(spare + i));
  } else {
    for (int32_t i = 0; i < units; i += CO_FLOATS)
      co_floats_store(r + i, co_floats_load(r + i) * co_floats_load_part(state + i, units - i));
    layer->candidate.apply(&layer->candidate, r, n, n, scratch);
  }
  co_activate_f32(layer->candidate_activation, n, padded);
  for (int32_t i = 0; i < units; i += CO_FLOATS) {
    const co_floats keep = co_floats_load(z + i), old = co_floats_load_part(state + i, units - i);
    co_floats_store_part(state + i, keep * old + (co_floats_of(1) - keep) * co_floats_load(n + i), units - i);
  }
}

CO_INLINE void co_lstm_f32(const co_recurrent_f32_layer* layer, float* sums, float* state, float* cell) {
  const int32_t units = layer->units, padded = co_padded(units);
  float *const input = sums, *const forget = input + padded, *const output = forget + padded,
               *const g = output + padded;
  co_activate_f32(layer->gate_activation, input, 3 * padded);
  co_activate_f32(layer->candidate_activation, g, padded);
  for (int32_t i = 0; i < units; i += CO_FLOATS) {
    co_floats c = co_floats_load(forget + i) * co_floats_load_part(cell + i, units - i) +
                  co_floats_load(input + i) * co_floats_load(g + i);
    if (layer->cell_clip > 0) c = co_floats_clamp(c, -layer->cell_clip, layer->cell_clip);
    co_floats_store_part(cell + i, c, units - i);
    co_floats_store(g + i, c);
  }
  co_activate_f32(layer->output_activation, g, padded);
  for (int32_t i = 0; i < units; i += CO_FLOATS)
    co_floats_store_part(state + i, co_floats_load(output + i) * co_floats_load(g + i), units - i);
}

/* The scratch memory holds the gates, a GRU's Un h, and then what the projections need. */
CO_INLINE float* co_gates_f32(const co_recurrent_f32_layer* layer, const float* input, const float* state,
                              void* scratch, void* rest) {
  float* const sums = (float*)scratch;
  layer->input.apply(&layer->input, input, layer->bias, sums, rest);
  layer->recurrent.apply(&layer->recurrent, state, sums, sums, rest);
  return sums;
}

static inline void co_simple_step_f32(const co_recurrent_f32_layer* layer, const float* input, float* state,
                                      float* cell, void* scratch) {
  float* const sums = co_gates_f32(layer, input, state, scratch, (float*)scratch + layer->input.rows);
  (void)cell;
  co_activate_f32(layer->candidate_activation, sums, layer->input.rows);
  for (int32_t i = 0; i < layer->units; i += CO_FLOATS)
    co_floats_store_part(state + i, co_floats_load(sums + i), layer->units - i);
}

static inline void co_gru_step_f32(const co_recurrent_f32_layer* layer, const float* input, float* state, float* cell,
                                   void* scratch) {
  void* const rest = (float*)scratch + layer->input.rows + layer->candidate.rows;
  (void)cell;
  co_gru_f32(layer, co_gates_f32(layer, input, state, scratch, rest), state, rest);
}

static inline void co_lstm_step_f32(const co_recurrent_f32_layer* layer, const float* input, float* state, float* cell,
                                    void* scratch) {
  co_lstm_f32(layer, co_gates_f32(layer, input, state, scratch, (float*)scratch + layer->input.rows), state, cell);
}

#endif
