// Adds the internal recurrent operator (ops/recurrent/layer.h) to a graph.
#pragma once

#include "ops/recurrent/layer.h"
#include "rewrite/builder.h"

namespace circleopt {

// Returns the view of the new operator. If `layer` has outputs, as the view of another operator does, the new outputs
// take their types and scales. Operands that do not fit are an Error.
RecurrentLayer add_recurrent_layer(Builder& builder, const RecurrentLayer& layer);

// The same, with the type and the scale of each output given: the sequence, then the final states.
RecurrentLayer add_recurrent_layer(Builder& builder, const RecurrentLayer& layer, std::vector<TensorInfo> outputs);

}  // namespace circleopt
