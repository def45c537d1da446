/* One step of a recurrent layer in integers: an int8 or int16 input, int8 weights with a scale for each row, and int16
 * states whose scales are powers of two. recurrent_cell.h has the equations. Qn means n fractional bits.
 *
 *   matmuls          Exact sums, each rescaled once by its row's multiplier.
 *   pre-activations  32 bits. The packer picks the finest format in which no input can overflow them.
 *   gates            Q30, or Q24 up to 32 where the activation is ReLU or linear.
 *   candidates       CO_GUARD_BITS finer than the state that they join, up to 16 times its range.
 *   states           Rounded once in a step, to nearest, and saturated.
 *
 * That one rounding is all that a step adds to a state which its gates hold, so errors do not build up. */
#ifndef CIRCLEOPT_RECURRENT_INT_H
#define CIRCLEOPT_RECURRENT_INT_H

#include "lanes.h"
#include "matvec_int.h"

enum { CO_GUARD_BITS = 10 };

/* Rows of a layer's weights, with each gate padded to a multiple of four rows. It adds to a pre-activation
 * high_mul((weights * (x >> dropped_bits)) << shift, multipliers). */
typedef struct {
  int32_t rows;
  int32_t depth;
  const int8_t* weights;
  const int32_t* multipliers;
  int32_t shift;
  int32_t dropped_bits; /* 0, unless rows of many hundred weights could overflow with an int16 vector. */
} co_int_projection;

/* Between two fixed-point formats, either (tanh(x << shift_in) >> shift_out) + offset, which is also the sigmoid, or
 * clamp((high_mul(x << shift_in, slope) >> shift_out) + offset, low, high). The left shifts saturate. */
typedef struct {
  int32_t slope; /* 0 for the first form. */
  int32_t shift_in;
  int32_t shift_out;
  int32_t offset;
  int32_t low;
  int32_t high;
} co_int_activation;

typedef struct {
  int32_t units;
  int32_t input_bytes; /* Of an element: 1 or 2. */
  /* An LSTM's gates are in the order i, f, o, g here, so that the three with one activation lie together. */
  co_int_projection input;       /* With the reset after the matmul, a candidate's rows give `lost_bits` fewer. */
  co_int_projection recurrent;   /* All gates but a GRU's candidate. */
  co_int_projection candidate;   /* A GRU's. */
  const int32_t* bias;           /* Both biases and the input's zero point, but for `candidate_bias`. */
  const int32_t* candidate_bias; /* Of a GRU with the reset after the matmul; else null. */
  co_int_activation gate_activation;
  co_int_activation candidate_activation;
  co_int_activation output_activation;
  int32_t lost_bits;   /* high_mul by a gate gives this many fewer fractional bits: 2, or 8. */
  int32_t reset_shift; /* From r * h to the int16 vector, when the reset is before the matmul. */
  int32_t cell_limit;  /* Of an LSTM's cell before it is rounded. */
  /* The step's output is (high_mul(h << 16, multiplier) >> shift, rounded) + zero point. */
  int32_t output_multiplier;
  int32_t output_shift;
  int32_t output_zero_point;
} co_recurrent_int_layer;

CO_INLINE co_lanes co_load_state(const int16_t* state, int32_t left) {
  return co_lanes_shift_left(co_lanes_load_s16(state, left), CO_GUARD_BITS);
}

/* Each tuned file replaces some of the loops that follow. */
#if defined(CO_HELIUM)
#include "../cortex_m/recurrent_helium.h"
#elif defined(CO_DSP)
#include "../cortex_m/recurrent_dsp.h"
#else
/* sums = initial + high_mul(products << shift, multipliers). The count is a positive multiple of four. */
CO_INLINE void co_add_scaled(const int32_t* products, int32_t shift, const int32_t* multipliers, const int32_t* initial,
                             int32_t* sums, int32_t count) {
  for (int32_t i = 0; i < count; i += CO_LANES) {
    const co_lanes shifted = co_lanes_shift_left(co_lanes_load(products + i), shift);
    co_lanes_store(sums + i,
                   co_lanes_high_mul_add(shifted, co_lanes_load(multipliers + i), co_lanes_load(initial + i)));
  }
}
#endif

#if defined(CO_HELIUM) || !defined(CO_DSP)
/* x = (tanh(x << shift_in) >> shift_out) + offset, for a shift_in that co_lanes_tanh takes. */
CO_INLINE void co_apply_tanh(int32_t* x, int32_t count, int32_t shift_in, int32_t shift_out, int32_t offset) {
  for (int32_t i = 0; i < count; i += CO_LANES) {
    const co_lanes curve = co_lanes_tanh(co_lanes_load(x + i), shift_in);
    co_lanes_store(x + i, co_lanes_shift_right(curve, shift_out) + co_lanes_of(offset));
  }
}
#endif

#if !defined(CO_HELIUM)
/* A GRU's h = n + z * (h - n). */
CO_INLINE void co_blend_state(const int32_t* z, const int32_t* n, int32_t lost_bits, int16_t* state, int32_t units) {
  for (int32_t i = 0; i < units; ++i) {
    const int32_t h = co_high_mul_add(co_load_state(state + i, 1) - n[i], z[i], n[i] >> lost_bits);
    co_lanes_store_s16(state + i, co_lanes_rounding_shift_right(h, CO_GUARD_BITS - lost_bits), 1);
  }
}

/* The step's output, in the scale of the sequence. */
#define CO_RECURRENT_OUTPUT(store)                                                            \
  const int32_t units = layer->units, shift = layer->output_shift;                            \
  const int32_t multiplier = layer->output_multiplier, zero_point = layer->output_zero_point; \
  for (int32_t i = 0; i < units; ++i)                                                         \
    store(output + i, co_lanes_rounding_shift_right(co_high_mul(state[i] * 65536, multiplier), shift) + zero_point, 1);
#define CO_STORE_S8 co_lanes_store_s8
#define CO_STORE_S16 co_lanes_store_s16
#endif

CO_OUTLINE void co_project_int(const co_int_projection* self, const void* x, int32_t element_bytes,
                               const int32_t* initial, int32_t* sums, int32_t* scratch) {
  int16_t* vector = (int16_t*)(scratch + self->rows);
  if (element_bytes == 1) {
    co_matvec_s8(self->weights, self->rows, self->depth, (const int8_t*)x, NULL, scratch, vector);
  } else {
    if (self->dropped_bits) {
      for (int32_t i = 0; i < self->depth; ++i)
        vector[i] = (int16_t)((((const int16_t*)x)[i] + (1 << (self->dropped_bits - 1))) >> self->dropped_bits);
      x = vector;
      vector += co_padded(self->depth);
    }
    co_matvec_s16(self->weights, self->rows, self->depth, (const int16_t*)x, NULL, scratch, vector);
  }
  co_add_scaled(scratch, self->shift, self->multipliers, initial, sums, self->rows);
}

/* In place. The count is a positive multiple of four. */
CO_OUTLINE void co_activate_int(const co_int_activation* activation, int32_t* x, int32_t count) {
  const co_int_activation a = *activation;
  if (a.slope != 0) {
    for (int32_t i = 0; i < count; i += CO_LANES) {
      const co_lanes wide = co_lanes_saturating_shift_left(co_lanes_load(x + i), a.shift_in);
      const co_lanes line = co_lanes_shift_right(co_lanes_high_mul(wide, co_lanes_of(a.slope)), a.shift_out);
      co_lanes_store(x + i, co_lanes_clamp(line + co_lanes_of(a.offset), a.low, a.high));
    }
    return;
  }
  const int32_t excess = a.shift_in > CO_TANH_MAX_SHIFT ? a.shift_in - CO_TANH_MAX_SHIFT : 0;
  if (excess) {
    for (int32_t i = 0; i < count; i += CO_LANES)
      co_lanes_store(x + i, co_lanes_saturating_shift_left(co_lanes_load(x + i), excess));
  }
  co_apply_tanh(x, count, a.shift_in - excess, a.shift_out, a.offset);
}

/* The scratch memory holds the gates, a GRU's Un h, and then what the projections need. */
CO_INLINE int32_t* co_gates_int(const co_recurrent_int_layer* layer, const void* input, const int16_t* state,
                                void* scratch, int32_t* rest) {
  int32_t* const sums = (int32_t*)scratch;
  co_project_int(&layer->input, input, layer->input_bytes, layer->bias, sums, rest);
  co_project_int(&layer->recurrent, state, 2, sums, sums, rest);
  return sums;
}

static inline void co_simple_step_int(const co_recurrent_int_layer* layer, const void* input, int16_t* state,
                                      int16_t* cell, void* scratch) {
  const int32_t units = layer->units, padded = co_padded(units);
  int32_t* const sums = co_gates_int(layer, input, state, scratch, (int32_t*)scratch + padded);
  (void)cell;
  co_activate_int(&layer->candidate_activation, sums, padded);
  for (int32_t i = 0; i < units; i += CO_LANES)
    co_lanes_store_s16(state + i, co_lanes_rounding_shift_right(co_lanes_load(sums + i), CO_GUARD_BITS), units - i);
}

static inline void co_gru_step_int(const co_recurrent_int_layer* layer, const void* input, int16_t* state,
                                   int16_t* cell, void* scratch) {
  const int32_t units = layer->units, padded = co_padded(units);
  int32_t *const z = (int32_t*)scratch, *const r = z + padded, *const n = r + padded, *const spare = n + padded;
  int32_t* const rest = spare + padded;
  (void)cell;
  co_gates_int(layer, input, state, scratch, rest);
  co_activate_int(&layer->gate_activation, z, 2 * padded);
  if (layer->candidate_bias) {
    co_project_int(&layer->candidate, state, 2, layer->candidate_bias, spare, rest);
    co_add_scaled(spare, 0, r, n, n, padded);
  } else {
    int16_t* const reset_state = (int16_t*)spare;
    for (int32_t i = 0; i < units; i += CO_LANES) {
      const co_lanes product = co_lanes_high_mul(co_load_state(state + i, units - i), co_lanes_load(r + i));
      co_lanes_store_s16(reset_state + i, co_lanes_rounding_shift_right(product, layer->reset_shift), units - i);
    }
    co_project_int(&layer->candidate, reset_state, 2, n, n, rest);
  }
  co_activate_int(&layer->candidate_activation, n, padded);
  co_blend_state(z, n, layer->lost_bits, state, units);
}

static inline void co_lstm_step_int(const co_recurrent_int_layer* layer, const void* input, int16_t* state,
                                    int16_t* cell, void* scratch) {
  const int32_t units = layer->units, padded = co_padded(units), limit = layer->cell_limit;
  const int32_t guard = CO_GUARD_BITS - layer->lost_bits;
  int32_t *const in = (int32_t*)scratch, *const forget = in + padded, *const out = forget + padded;
  int32_t* const g = out + padded;
  co_gates_int(layer, input, state, scratch, g + padded);
  co_activate_int(&layer->gate_activation, in, 3 * padded);
  co_activate_int(&layer->candidate_activation, g, padded);
  for (int32_t i = 0; i < units; i += CO_LANES) {
    const co_lanes kept = co_lanes_high_mul(co_load_state(cell + i, units - i), co_lanes_load(forget + i));
    const co_lanes sum = co_lanes_high_mul_add(co_lanes_load(g + i), co_lanes_load(in + i), kept);
    const co_lanes c = co_lanes_clamp(sum, -limit, limit);
    co_lanes_store_s16(cell + i, co_lanes_rounding_shift_right(c, guard), units - i);
    co_lanes_store(g + i, c);
  }
  co_activate_int(&layer->output_activation, g, padded);
  for (int32_t i = 0; i < units; i += CO_LANES) {
    const co_lanes h = co_lanes_high_mul(co_lanes_load(g + i), co_lanes_load(out + i));
    co_lanes_store_s16(state + i, co_lanes_rounding_shift_right(h, guard), units - i);
  }
}

static inline void co_recurrent_output_s8(const co_recurrent_int_layer* layer, const int16_t* state, int8_t* output) {
  CO_RECURRENT_OUTPUT(CO_STORE_S8)
}

static inline void co_recurrent_output_s16(const co_recurrent_int_layer* layer, const int16_t* state, int16_t* output) {
  CO_RECURRENT_OUTPUT(CO_STORE_S16)
}

#endif
