// The skeleton of a cell: how its gates and states are mixed, before anything is known of the gates themselves.
//
//   z, h -> MUL -----------+
//                          +-> ADD -> h'    =>    a GRU with the state h, the update gate z and the candidate n
//   z -> SUB(1), n -> MUL -+
//
// A converter that unrolls a layer folds the constant initial state into the first step. Such a step is *folded*: it
// has no state tensor, and may lack the gates that only multiplied zeros.
#pragma once

#include "portable/recurrent_cell.h"
#include "recurrent/recognize/affine.h"

namespace circleopt {

// Every region is an origin (rows.h), and one that the cell lacks has no tensor.
struct Skeleton {
  co_cell_kind kind = CO_CELL_SIMPLE;
  Region hidden = {};  // the states before the step
  Region memory = {};  // an LSTM's cell state
  Region next_hidden = {};
  Region next_memory = {};
  // After their activations: the candidate of a simple cell; z and n of a GRU; i, f, g and o of an LSTM, in which i
  // and g may be exchanged.
  std::vector<Region> gates = {};
  // The constants in place of the states of a folded step. Empty is zeros, or for `hidden` not known yet.
  Floats folded_hidden = {};
  Floats folded_memory = {};
  bool is_complemented = false;  // a GRU's z weighs the candidate, and 1 - z the state
  Region activated_memory = {};  // what an LSTM's output gate multiplies
  float cell_clip = 0;
};

// It is FLOAT32, and has a known number of units that a layer can have.
bool can_be_state(const Region& region);

// Each restarts the tracer, and gives nothing if the arithmetic is not that cell's. A state without a tensor asks for
// a folded step. The matches of a simple cell and of an LSTM do not depend on `hidden`, which the caller sets.
std::optional<Skeleton> match_simple(AffineTracer& tracer, const Region& next_hidden);
std::optional<Skeleton> match_gru(AffineTracer& tracer, const Region& next_hidden, const Region& hidden);
std::optional<Skeleton> match_lstm(AffineTracer& tracer, const Region& next_hidden, const Region& memory);

}  // namespace circleopt
