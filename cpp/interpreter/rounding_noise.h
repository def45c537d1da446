// Runs a kernel as another correct runtime might, with random errors of the size of its rounding (Monte Carlo
// arithmetic). How far a model's outputs then move is the rounding noise against which verification judges them.
//
//   operator                          float                                  quantized
//   moves, selects or compares data   exact                                  exact
//   elementwise arithmetic            a relative error in the result         now and then one step up or down
//   tanh, log and the like            also an absolute error                 more steps in int16, which uses tables
//   sums of many terms                also an error in each term, which      as elementwise arithmetic
//                                     shows where the terms cancel
//   int8 weights on float data        each term is rounded to 8 bits
#pragma once

#include <random>

#include "ops/core/op.h"

namespace circleopt {

class RoundingNoise {
 public:
  // A runtime that computes the sigmoid as (1 + tanh(x / 2)) / 2 has the absolute error of tanh in it, even near 0.
  RoundingNoise(uint64_t seed, bool sigmoid_from_tanh) : random_(seed), sigmoid_from_tanh_(sigmoid_from_tanh) {}

  void run(const OpDef& def, Call& call);

 private:
  float uniform();  // from -1 to 1
  void perturb(Value& value, float relative, float absolute);
  void perturb_sigmoid_tail(Value& value);
  template <class T>
  void dither(Value& value, float steps);

  std::mt19937 random_;
  bool sigmoid_from_tanh_;
};

}  // namespace circleopt
