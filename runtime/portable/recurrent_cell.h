/* What a recurrent layer computes. The optimizer's internal operator, the LiteRT delegate and generated C share this
 * descriptor. The numbers of the enums are stored in files, so they never change.
 *
 * W [gates * units, inputs] and U [gates * units, units] hold the rows of one gate after another, in the order below.
 * With a = W x + bw and b = U h + bu cut into gates, and G, C and O the gate, candidate and output activations:
 *
 *   simple   h' = C(a + b)
 *
 *   GRU      gates z, r, n:  z = G(az + bz),  r = G(ar + br),  h' = z * h + (1 - z) * n
 *              reset after:   n = C(an + r * bn)
 *              reset before:  n = C(an + Un (r * h) + bun)
 *
 *   LSTM     gates i, f, g, o:  i = G(ai + bi),  f = G(af + bf),  g = C(ag + bg),  o = G(ao + bo)
 *              c' = clip(f * c + i * g),  h' = o * O(c')
 */
#ifndef CIRCLEOPT_RECURRENT_CELL_H
#define CIRCLEOPT_RECURRENT_CELL_H

#include <stdbool.h>
#include <stdint.h>

typedef enum { CO_CELL_SIMPLE = 0, CO_CELL_GRU = 1, CO_CELL_LSTM = 2 } co_cell_kind;

typedef enum {
  CO_ACT_LINEAR = 0,
  CO_ACT_RELU = 1,
  CO_ACT_TANH = 2,
  CO_ACT_SIGMOID = 3,
  CO_ACT_HARD_SIGMOID_KERAS2 = 4, /* clip(x / 5 + 1 / 2, 0, 1) */
  CO_ACT_HARD_SIGMOID_KERAS3 = 5  /* clip(x / 6 + 1 / 2, 0, 1) */
} co_activation;

/* A step whose mask is false leaves the states as they are. These say what it writes to the sequence. */
typedef enum {
  CO_MASK_NONE = 0,   /* The layer has no mask. */
  CO_MASK_REPEAT = 1, /* The last unmasked step's output. Before the first, zeros, whatever the initial state. */
  CO_MASK_ZERO = 2    /* Zeros. */
} co_mask_mode;

typedef struct {
  co_cell_kind kind;
  int32_t inputs;
  int32_t units;
  co_activation gate_activation;      /* GRU and LSTM. */
  co_activation candidate_activation; /* Every cell. */
  co_activation output_activation;    /* LSTM. */
  bool reset_after;                   /* GRU. */
  float cell_clip;                    /* LSTM: c is clipped to +-cell_clip. 0 is no clipping. */
  bool
      backward; /* Runs from the last step to the first. Step t of the sequence still belongs to step t of the input. */
  bool time_major; /* The input, the mask and the sequence are [steps, batch, ...], not [batch, steps, ...]. */
  co_mask_mode mask;
} co_recurrent_cell;

static inline int32_t co_cell_gates(co_cell_kind kind) {
  return kind == CO_CELL_LSTM ? 4 : kind == CO_CELL_GRU ? 3 : 1;
}

#endif
