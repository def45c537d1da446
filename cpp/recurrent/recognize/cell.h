// One step of a recurrent layer: a skeleton (skeleton.h), with each gate's activation and weights read off its affine
// map. All cells share this code, and differ only in their list of gates.
//
//   x -> FULLY_CONNECTED(W, bw) -+
//                                +-> ADD -> LOGISTIC -> z    =>    the gate z: sigmoid, W, bw, U, bu
//   h -> FULLY_CONNECTED(U, bu) -+
#pragma once

#include "recurrent/recognize/skeleton.h"

namespace circleopt {

// input_weights * x + input_bias, and state_weights * h + state_bias.
struct Gate {
  Matrix input_weights;
  std::optional<Matrix> state_weights = {};  // none in a folded step
  Floats input_bias = {};
  Floats state_bias = {};

  Floats bias() const { return plus(input_bias, state_bias); }
};

constexpr size_t kGruReset = 1;  // positions among the gates
constexpr size_t kGruCandidate = 2;

struct Cell {
  co_recurrent_cell descriptor;  // forward, time-major and without a mask
  Skeleton skeleton = {};
  Region input = {};
  // In the order of runtime/portable/recurrent_cell.h. Only a folded step lacks any.
  std::vector<std::optional<Gate>> gates = {};

  bool is_complete() const;  // no gate and no weights were folded away
  std::vector<Matrix> input_weights() const;
  std::vector<Matrix> state_weights() const;
};

// Declines, with what is wrong with which gate, unless all gates see the same input and the skeleton's hidden state.
Cell read_cell(AffineTracer& tracer, const Skeleton& skeleton);

// What a matmul of the skeleton's last gate reads and could be its hidden state.
std::vector<Region> possible_hidden_states(AffineTracer& tracer, const Skeleton& skeleton);

}  // namespace circleopt
