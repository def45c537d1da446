// The sigmoid and tanh of TFLite's integer LSTM, in 16-bit fixed point and equal to its own bit for bit.
#pragma once

#include <cstdint>

namespace circleopt::q15 {

// `x` is a 16-bit number with `fraction` fractional bits, from 9 to 15. The result has 15.
int32_t logistic(int32_t x, int fraction);
int32_t tanh(int32_t x, int fraction);

}  // namespace circleopt::q15
