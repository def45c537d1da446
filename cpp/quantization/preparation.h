// Brings a float model into the form that the quantizer works on. Its values stay the same.
#pragma once

#include "rewrite/target.h"

namespace circleopt::quantization {

// Layers with float activations get FLOAT32 weights. A composite becomes the recurrent layer that it holds, and a
// recurrent layer's state moves from variable tensors to resource variables.
void expose_layers(Model& model, const Target& target);

// Operators with no integer form, or a poor one, get another spelling: x / 2 becomes x * 0.5.
void rewrite_for_integers(Model& model);

}  // namespace circleopt::quantization
