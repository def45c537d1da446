// The rules that fuse_recurrent, fuse_gru and fuse_lstm share. They find the same layers, and differ only in the
// operator that they build.
#pragma once

#include "recurrent/recognize/found_layer.h"

namespace circleopt {

// Builds the operator for `layer`, which is the view of `found`, or declines.
using BuildLayer = std::function<LayerResults(Rewriter&, const RecurrentLayer& layer, const FoundLayer& found)>;

// For loops, unrolled steps and single steps, and for tidying up after them.
std::vector<Rule> recognition_rules(BuildLayer build);
// For TFLite's own LSTM and RNN operators.
Rule tflite_layer_rule(BuildLayer build);

// fuse_recurrent without its guards, for whoever needs every layer as the internal operator. It takes Circle's GRU too.
Pass forced_recognition();

}  // namespace circleopt
