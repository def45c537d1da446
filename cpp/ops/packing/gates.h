// How the C kernels arrange a recurrent layer's gates, in float and in integers.
#pragma once

#include "ops/packing/descriptor.h"
#include "ops/recurrent/layer.h"

namespace circleopt {

struct PackedGates {
  explicit PackedGates(const RecurrentLayer& layer);

  // The gates whose rows each projection has, in its order. Only a GRU has a `candidate`.
  std::vector<int64_t> input, recurrent, candidate;
  // Padded. The first has the rows of `input`. The second is empty unless the reset multiplies it.
  std::vector<float> bias, candidate_bias;
  int64_t padded_units;
  std::string step_name;  // "co_gru_step_"

  // Of the gates and a GRU's Un h, with which the scratch memory starts.
  int64_t sum_bytes() const { return 4 * padded_units * (std::ssize(input) + std::ssize(candidate)); }
};

PackedLayer pack_integer_recurrent(const RecurrentLayer& layer);

}  // namespace circleopt
