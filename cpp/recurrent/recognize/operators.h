// TFLite's own recurrent operators, whose weights are operands already: LSTM, RNN, and their UNIDIRECTIONAL_SEQUENCE_
// and BIDIRECTIONAL_SEQUENCE_ forms. Their state stays in its variable tensors.
//
//   x, Wi, Wf, ..., h, c -> UNIDIRECTIONAL_SEQUENCE_LSTM -> y    =>    x, [Wi; Wf; ...], h, c -> layer -> y
#pragma once

#include "recurrent/recognize/found_layer.h"

namespace circleopt {

const std::vector<OpCode>& tflite_layer_codes();
co_cell_kind kind_of_tflite_layer(const Op& op);

// One cell for each direction. The states are the skeleton's. Declines a variant that the internal operator lacks.
std::vector<Cell> cells_of_tflite_layer(const Op& op);

// The values of the operator's results.
std::vector<Tensor*> replace_tflite_layer(Builder& builder, const Op& op, const EmitLayer& emit);

}  // namespace circleopt
