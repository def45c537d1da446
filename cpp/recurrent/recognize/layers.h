// Lists a model's recurrent layers, in whatever form, and changes nothing.
//
//   x -> WHILE -> y    =>    "GRU, loop, 49 steps, batch 1, 10 inputs, 64 units, tanh and sigmoid, FLOAT32 weights"
#pragma once

#include "ir/model.h"
#include "portable/recurrent_cell.h"

namespace circleopt {

struct LayerSummary {
  std::string kind;  // RNN, GRU or LSTM; `other` for a loop that is none of them
  std::string form;  // loop, unrolled or operator
  const Op* op = nullptr;
  int64_t steps = kUnknown;  // a size that is not known is negative
  int64_t batch = kUnknown;
  int64_t inputs = kUnknown;
  int64_t units = kUnknown;
  // The cell and the types of its weights, or else why it cannot become the internal operator.
  std::optional<co_recurrent_cell> cell = {};
  TensorType input_weights = TensorType::FLOAT32;
  TensorType recurrent_weights = TensorType::FLOAT32;
  std::string reason = {};
};

// Shapes must have been inferred.
std::vector<LayerSummary> find_recurrent_layers(Model& model);

}  // namespace circleopt
