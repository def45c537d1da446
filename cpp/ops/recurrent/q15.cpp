#include "ops/recurrent/q15.h"

#include "ops/core/fixed_point.h"

namespace circleopt::q15 {
namespace {

constexpr int32_t kOne = 32767;
constexpr int32_t kOneIn13 = 1 << 13;

constexpr int32_t fixed(double real, int fraction = 15) {
  return static_cast<int32_t>(real * (1 << fraction) + (real < 0 ? -0.5 : 0.5));
}

int32_t times(int32_t a, int32_t b) { return saturate<int16_t>((a * b + (1 << 14)) >> 15); }
int32_t scaled_up(int32_t x, int bits) { return saturate<int16_t>(x * (1 << bits)); }

// e^x for x from -1/4 up to 0, by its series around -1/8.
int32_t exp_near_zero(int32_t x) {
  constexpr int32_t kAtCenter = fixed(0.8824969026);
  const int32_t d = x + fixed(0.125), d2 = times(d, d), d3 = times(d2, d), d4 = times(d2, d2);
  const int32_t tail = rounding_shift_right(times(rounding_shift_right(d4, 2) + d3, fixed(1.0 / 3)) + d2, 1);
  return saturate<int16_t>(kAtCenter + times(kAtCenter, d + tail));
}

// e^x for x below 0: each bit of its whole quarters gives one more factor.
int32_t exp_of_negative(int32_t x, int fraction) {
  constexpr int32_t kFactors[] = {fixed(0.7788007831),
                                  fixed(0.6065306597),
                                  fixed(0.3678794412),
                                  fixed(0.1353352832),
                                  fixed(0.0183156389),
                                  fixed(0.0003354626),
                                  0};  // e^-1/4, e^-1/2, e^-1, ...
  const int32_t quarter = 1 << (fraction - 2), rest = (x & (quarter - 1)) - quarter;
  int32_t result = exp_near_zero(scaled_up(rest, 15 - fraction)), quarters = (rest - x) / quarter;
  for (int32_t factor : kFactors) {
    if (quarters % 2) result = times(result, factor);
    quarters /= 2;
  }
  return quarters > 0 ? 0 : result;
}

// 2 / (1 + x) with 13 fractional bits, for x from 0 to 1, by Newton's method.
int32_t two_over_one_plus(int32_t x) {
  const int32_t half = (x + kOne + 1) / 2;
  int32_t guess = fixed(48.0 / 17, 13) + times(half, fixed(-32.0 / 17, 13));
  for (int round = 0; round < 3; ++round) guess += scaled_up(times(guess, kOneIn13 - times(half, guess)), 2);
  return guess;
}

}  // namespace

int32_t logistic(int32_t x, int fraction) {
  if (x == 0) return fixed(0.5);
  const int32_t above = scaled_up(two_over_one_plus(exp_of_negative(-std::abs(x), fraction)), 1);
  return x > 0 ? above : kOne - above;
}

int32_t tanh(int32_t x, int fraction) {
  if (x == 0) return 0;
  const int32_t above = scaled_up(two_over_one_plus(exp_of_negative(-std::abs(x), fraction - 1)) - kOneIn13, 2);
  return x > 0 ? above : -above;
}

}  // namespace circleopt::q15
