// A model's recurrent layers, in whatever form.
#pragma once

#include "ir/model.h"

namespace circleopt {

struct RecurrentLayer {
  std::string kind;    // GRU, LSTM or other
  std::string form;    // loop, operator or unrolled
  std::string reason;  // why it cannot be fused, if it is neither a GRU nor an LSTM
  const Op* op = nullptr;
  int64_t steps = kUnknown, batch = kUnknown, inputs = kUnknown, units = kUnknown;  // negative if not known
};

// Shapes must have been inferred.
std::vector<RecurrentLayer> find_recurrent_layers(Model& model);

}  // namespace circleopt
