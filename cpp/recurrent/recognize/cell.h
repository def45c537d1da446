// What a cell computes: the skeleton of a GRU or an LSTM, with each gate's weights read off its affine map.
#pragma once

#include "recurrent/recognize/affine.h"

namespace circleopt {

// input_weights * x + input_bias, and state_weights * h + state_bias.
struct Gate {
  Matrix input_weights;
  std::optional<Matrix> state_weights;  // none where the converter folded a constant state away
  Floats input_bias, state_bias;

  Floats bias() const;  // their sum
  bool operator==(const Gate&) const = default;
};

struct GruCell {
  Region input;
  Tensor* state = nullptr;  // null if it was a constant and is folded away
  Floats folded_state;
  Gate update, candidate;
  std::optional<Gate> reset;  // none only in a folded step, where it multiplied zeros
};

struct LstmCell {
  Region input;
  Gate in, forget, candidate, out;
};

// These throw an Error that tells the user how the cell differs.

// The step that computes `next` from `state`.
GruCell read_gru(Follower& follower, Tensor* next, Tensor* state);
// The step that computes `next` with `tanh` as its candidate, from whatever state.
GruCell read_gru_around(Follower& follower, Tensor* next, const Op& tanh);

LstmCell read_lstm(Follower& follower, Tensor* next_output, Tensor* output, Tensor* next_cell, Tensor* cell);

}  // namespace circleopt
