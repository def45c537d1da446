// Shape inference, by the rules that the interpreter uses.
#pragma once

#include "ir/model.h"

namespace circleopt {

// Gives every tensor the shape that follows from the model's inputs, with a symbol for each unknown dimension, and
// follows shape arithmetic (TensorInfo::known_elements). Where no rule can tell, the file's word stands. An operator
// that breaks its rule is left as declared, with `is_checked` false.
void infer_shapes(Model& model);

// The same for one graph, from the shapes of its inputs as they are.
void infer_graph(Graph& graph);

// The same for one operator. Gives the reason if it breaks its rule, else nothing. The outputs of an operator that is
// `fresh` take their types from the rule too.
std::string infer_op(Op& op, bool fresh = false);

}  // namespace circleopt
