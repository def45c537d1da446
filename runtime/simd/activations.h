// The activations of a cell. Sigmoid and tanh share one exponential. All saturate, and NaN passes through.
#pragma once

#include "simd/vectors.h"

namespace circleopt::simd {
namespace {

// Both activations are saturated long before this exponent. The product of two such exponentials is still finite.
constexpr float kMaxExponent = 40;

// Were these constants, GCC would compare and blend where a minimum and a maximum do.
struct Bounds {
  CIRCLEOPT_INLINE explicit Bounds(float maximum) : low(splat(-maximum)), high(splat(maximum)) {
    asm("" : "+m"(*this));
  }
  CIRCLEOPT_INLINE Floats clamp(Floats x) const { return at_most(at_least(x, low), high); }
  Floats low, high;
};

// exp(factor * x) + c is (scale + c) + slope * series, with scale a power of two. So c = -1 suffers no cancellation.
struct Exponential {
  Floats scale, slope, series;
  CIRCLEOPT_INLINE Floats plus(float c) const { return slope * series + (scale + c); }
};

CIRCLEOPT_INLINE Exponential exponential(float factor, Floats x) {
  // Adding 1.5 * 2^23 rounds to an integer, which lands in the low bits; 127 is the exponent's bias.
  constexpr float kRound = 12582912.0f + 127.0f, kLog2E = 1.44269504f;
  const Floats rounded = x * (factor * kLog2E) + kRound;
  const Floats f = x * (factor * kLog2E) - (rounded - kRound);
  const Floats scale = reinterpret_cast<Floats>(reinterpret_cast<Bits>(rounded) << 23);
  // A fit of (2^f - 1) / f for |f| <= 1/2, in pairs of terms for a short chain of latencies.
  const Floats f2 = f * f;
  const Floats upper = (0.0555035752f + 0.00961826322f * f) + f2 * (0.00133907002f + 0.000153952528f * f);
  return {scale, scale * f, (0.693147188f + 0.240226496f * f) + f2 * upper};
}

// Sigmoid gates and tanh, which nearly every layer has.
struct StandardActivations {
  CIRCLEOPT_INLINE explicit StandardActivations(const co_recurrent_cell&) {}

  CIRCLEOPT_INLINE Floats gate(Floats x) const { return 1.0f / exponential(-1, gate_bounds.clamp(x)).plus(1); }

  CIRCLEOPT_INLINE Floats candidate(Floats x) const {
    const Exponential e = exponential(2, tanh_bounds.clamp(x));
    return e.plus(-1) / e.plus(1);
  }

  CIRCLEOPT_INLINE Floats output(Floats x) const { return candidate(x); }

  Bounds gate_bounds{kMaxExponent}, tanh_bounds{kMaxExponent / 2};
};

struct AnyActivations {
  CIRCLEOPT_INLINE explicit AnyActivations(const co_recurrent_cell& cell) : cell(cell), standard(cell) {}

  CIRCLEOPT_INLINE Floats gate(Floats x) const { return apply(cell.gate_activation, x); }
  CIRCLEOPT_INLINE Floats candidate(Floats x) const { return apply(cell.candidate_activation, x); }
  CIRCLEOPT_INLINE Floats output(Floats x) const { return apply(cell.output_activation, x); }

  CIRCLEOPT_INLINE Floats apply(co_activation activation, Floats x) const {
    if (activation == CO_ACT_SIGMOID) return standard.gate(x);
    if (activation == CO_ACT_TANH) return standard.candidate(x);
    if (activation == CO_ACT_RELU) return at_least(x, Floats{});
    if (activation == CO_ACT_LINEAR) return x;
    const float slope = activation == CO_ACT_HARD_SIGMOID_KERAS2 ? 1.0f / 5 : 1.0f / 6;
    return at_most(at_least(x * slope + 0.5f, Floats{}), splat(1));
  }

  const co_recurrent_cell& cell;
  StandardActivations standard;
};

}  // namespace
}  // namespace circleopt::simd
