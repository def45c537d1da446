// The activations of a cell, in whatever operators a converter spells them.
//
//   a -> MUL(0.2) -> ADD(0.5) -> MINIMUM(1) -> RELU -> y    =>    y = hard_sigmoid(a), as in Keras 2
//   a -> ADD(3) with a fused RELU6 -> MUL(1 / 6) -> y       =>    y = hard_sigmoid(a), as in Keras 3
#pragma once

#include "portable/recurrent_cell.h"
#include "recurrent/recognize/affine.h"

namespace circleopt {

// clip(argument, low, high), from any nest of MINIMUM, MAXIMUM, ReLU operators and fused activations.
struct Clamp {
  Region argument;
  float low;
  float high;
};
std::optional<Clamp> as_clamp(AffineTracer& tracer, const Region& region);

// low + range * function(gain * argument + offset). Only a clamp that is read as a hard sigmoid needs the four numbers.
struct Activated {
  co_activation function;
  Region argument;
  float gain = 1;
  float offset = 0;
  float low = 0;
  float range = 1;

  AffineMap with_gain(AffineMap traced_argument) const;
};

// The activation that directly computes `region`. It is never the linear one.
std::optional<Activated> as_scaled_activation(AffineTracer& tracer, const Region& region);
// The same if `region` is the function's own value, perhaps through the scaling that brings a clamp to [0, 1].
std::optional<Activated> as_activation(AffineTracer& tracer, const Region& region);
// It is that, or would be if the scaling were not rounded to float16, where 6 * (1 / 6) is 0.99976.
bool is_nearly_activation(AffineTracer& tracer, const Region& region);

// 1 - f(a) is f(-a).
bool is_sigmoid_like(co_activation function);

// What computes a value that could not be looked through, in a user's words.
std::string describe(const Region& region);

}  // namespace circleopt
