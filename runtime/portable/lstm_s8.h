/* One step of TFLite's own integer LSTM, in its arithmetic: int8 activations and weights, with 16-bit gates and cell.
 * It serves files that others quantized. recurrent_int.h is both faster and more exact. */
#ifndef CIRCLEOPT_LSTM_S8_H
#define CIRCLEOPT_LSTM_S8_H

#include "matvec_int.h"
#include "rescale.h"
#include "scalar_q15.h"

/* The gates i, f, g, o in turn, each padded to a multiple of four rows. */
typedef struct {
  int32_t depth;
  const int8_t* weights;
  const int32_t* bias;        /* Less the vector's zero point times the sum of the weights. */
  const int32_t* multipliers; /* A mantissa and a shift for each gate, which give 12 fractional bits. */
} co_lstm_s8_projection;

typedef struct {
  int32_t units;
  co_lstm_s8_projection input, recurrent;
  int32_t cell_bits; /* Fractional. */
  int32_t cell_low, cell_high;
  co_multiplier to_state;
  int32_t state_zero_point;
} co_lstm_s8_layer;

CO_INLINE int32_t co_lstm_s8_gate(const co_lstm_s8_layer* layer, const int32_t* sums, int32_t gate, int32_t unit) {
  const int32_t padded = co_padded(layer->units), row = gate * padded + unit;
  const int32_t *a = layer->input.multipliers + 2 * gate, *b = layer->recurrent.multipliers + 2 * gate;
  const int32_t from_input = co_saturate16(co_requantize(sums[row], a[0], a[1]));
  return co_saturate16(co_saturate32((int64_t)from_input + co_requantize(sums[4 * padded + row], b[0], b[1])));
}

/* The scratch memory holds the sums of both projections, and then what a matvec needs. */
static inline void co_lstm_step_s8(const co_lstm_s8_layer* layer, const int8_t* input, int8_t* state, int16_t* cell,
                                   void* scratch) {
  const co_lstm_s8_projection *w = &layer->input, *u = &layer->recurrent;
  const int32_t rows = 4 * co_padded(layer->units), bits = layer->cell_bits;
  const co_output_range range = {layer->state_zero_point, INT8_MIN, INT8_MAX};
  int32_t* const sums = (int32_t*)scratch;
  co_matvec_s8(w->weights, rows, w->depth, input, w->bias, sums, sums + 2 * rows);
  co_matvec_s8(u->weights, rows, u->depth, state, u->bias, sums + rows, sums + 2 * rows);
  for (int32_t i = 0; i < layer->units; ++i) {
    const int32_t admit = co_q15_logistic(co_lstm_s8_gate(layer, sums, 0, i), 12);
    const int32_t keep = co_q15_logistic(co_lstm_s8_gate(layer, sums, 1, i), 12);
    const int32_t candidate = co_q15_tanh(co_lstm_s8_gate(layer, sums, 2, i), 12);
    const int32_t reveal = co_q15_logistic(co_lstm_s8_gate(layer, sums, 3, i), 12);
    const int32_t sum =
        co_rounding_shift_right(keep * cell[i], 15) + co_rounding_shift_right(admit * candidate, 30 - bits);
    cell[i] = (int16_t)co_clamp(sum, layer->cell_low, layer->cell_high);
    state[i] = (int8_t)co_to_output(co_scale(reveal * co_q15_tanh(cell[i], bits), layer->to_state), &range);
  }
}

#endif
