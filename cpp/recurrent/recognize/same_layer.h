// Whether two unrolled steps belong to one layer. The first may be folded, and then its biases hold the constant state:
//
//   x0 -> FULLY_CONNECTED(W, b + U h0) -> TANH -> h1,  x1, h1 -> cell(W, U, b) -> h2    =>    x, h0 -> layer(W, U, b)
//   -> h2
#pragma once

#include "recurrent/recognize/cell.h"

namespace circleopt {

// If `next` computes what `first` does, the constant hidden state on which a folded `first` does so. That is empty for
// zeros, and for a step that is not folded.
std::optional<Floats> match_steps(const Cell& first, const Cell& next);

}  // namespace circleopt
