// The matmul with int8 weights, and the rounding of its input. All sums are exact, so every variant gives the same.
//
// The variant's file supplies `Dot`, the instruction set's dot product of four bytes in each lane:
//
//   kSums                  as in product.h
//   kOffset                what is added to a byte of the input before it is stored
//   kComplementsWeights    for a negative x, add_product gives |x| * ~w. That is x * w - |x|, and unlike |x| * -w it
//                          is exact for w = -128
//   factor(four bytes in every lane), weights(a vector), add_product(sum, factor, weights)
//   store_bytes(address, Ints), which saturates
#pragma once

#include "simd/product.h"

namespace circleopt::simd {
namespace {

struct Int8Format {
  using Sum = Ints;
  using Factor = decltype(Dot::factor(Ints{}));
  using Weights = decltype(Dot::weights(Ints{}));
  static constexpr int kSums = Dot::kSums;
  static constexpr int kHeaderVectors = 3;
  static constexpr int kWeightBytes = kVectorBytes;

  CIRCLEOPT_INLINE static int64_t iterations(uint64_t depth) { return (depth + kDotDepth - 1) / kDotDepth; }
  CIRCLEOPT_INLINE static Ints start(const char*) { return Ints{}; }
  CIRCLEOPT_INLINE static Weights weights(const char* address) { return Dot::weights(load_as<Ints>(address)); }

  CIRCLEOPT_INLINE static Factor factor(const char* row, int64_t k) {
    return Dot::factor(Ints{} + load_as<int32_t>(row + sizeof(QuantizedRow) + k * kDotDepth));
  }

  CIRCLEOPT_INLINE static Ints add_product(Ints sum, Factor x, Weights w) { return Dot::add_product(sum, x, w); }

  CIRCLEOPT_INLINE static Floats finish(Ints sum, const char* header, int stride, const char* row) {
    const auto& x = *reinterpret_cast<const QuantizedRow*>(row);
    sum -= load_as<Ints>(header + 2 * stride) * x.zero_point;
    if constexpr (Dot::kComplementsWeights) sum += x.correction;
    return __builtin_convertvector(sum, Floats) * (load(header + stride) * x.scale) + load(header);
  }
};

void multiply_int8(const Product& p) {
  if (p.panels.vectors == 4) return Multiplier<Int8Format, 4>::multiply(p);
  Multiplier<Int8Format, 3>::multiply(p);
}

// Swaps the lanes that are Distance apart.
template <int Distance, class Vector, int... Lane>
CIRCLEOPT_INLINE Vector swap_lanes(Vector v, std::integer_sequence<int, Lane...>) {
  return __builtin_shufflevector(v, v, (Lane ^ Distance)...);
}

using AllLanes = std::make_integer_sequence<int, kLanes>;

template <int Distance = kLanes / 2>
CIRCLEOPT_INLINE Floats maximum_of_lanes(Floats v) {
  v = at_least(v, swap_lanes<Distance>(v, AllLanes{}));
  if constexpr (Distance > 1) return maximum_of_lanes<Distance / 2>(v);
  return v;
}

template <int Distance = kLanes / 2>
CIRCLEOPT_INLINE Ints sum_of_lanes(Ints v) {
  v += swap_lanes<Distance>(v, AllLanes{});
  if constexpr (Distance > 1) return sum_of_lanes<Distance / 2>(v);
  return v;
}

template <int... Lane>
CIRCLEOPT_INLINE Ints lane_numbers(std::integer_sequence<int, Lane...>) {
  return Ints{Lane...};
}

// Adding 1.5 * 2^23 rounds to an integer, which lands in the low bits.
CIRCLEOPT_INLINE Ints round_product(Floats x, Floats factor) {
  constexpr float kRound = 12582912.0f;
  return reinterpret_cast<Ints>(reinterpret_cast<Bits>(x * factor + kRound) - reinterpret_cast<Bits>(splat(kRound)));
}

void quantize(const float* x, int64_t count, bool asymmetric, char* to) {
  const int64_t whole = count & -kLanes;
  float tail[kLanes];
  if (whole < count) {
    store(tail, Floats{});
    copy_part(tail, x + whole, count - whole);
  }

  // How far the row reaches on either side of zero. NaN counts as infinity.
  const Floats infinity = splat(__builtin_inff());
  Floats below{}, above{};
  for (int64_t i = 0; i < count; i += kLanes) {
    const Floats value = load(i < whole ? x + i : tail);
    below = at_least(below, -value);
    above = at_least(above, at_most(infinity, value));
  }
  below = maximum_of_lanes(below);
  above = maximum_of_lanes(above);
  // The lower bound keeps the inverse finite for a row of zeros.
  const Floats range = at_least(asymmetric ? below + above : at_least(below, above), splat(1e-35f));
  const float levels = asymmetric ? 255.0f : 127.0f;
  const Floats inverse = levels / range;
  const Bits zero_point = asymmetric ? reinterpret_cast<Bits>(round_product(below, inverse)) - 128 : Bits{};

  Bits correction{};
  for (int64_t i = 0; i < count; i += kLanes) {
    const Floats value = load(i < whole ? x + i : tail);
    const Bits sum = reinterpret_cast<Bits>(round_product(value, inverse)) + zero_point;
    const Ints rounded = reinterpret_cast<Ints>(sum);
    Dot::store_bytes(to + sizeof(QuantizedRow) + i, rounded);
    if constexpr (Dot::kComplementsWeights) {
      // The padding counts as far as the dot product reads it.
      const auto read = static_cast<int32_t>(Int8Format::iterations(count) * kDotDepth - i);
      const Ints saturated = rounded < -128 ? Ints{} - 128 : rounded;
      correction -= reinterpret_cast<Bits>(saturated & (saturated < 0) & (lane_numbers(AllLanes{}) < read));
    }
  }
  auto& row = *reinterpret_cast<QuantizedRow*>(to);
  row.scale = range[0] / levels + (range[0] - range[0]);  // An infinite range gives NaN, in every output.
  row.zero_point = static_cast<int8_t>(zero_point[0]) + Dot::kOffset;
  if constexpr (Dot::kComplementsWeights) row.correction = sum_of_lanes(reinterpret_cast<Ints>(correction))[0];
}

}  // namespace
}  // namespace circleopt::simd
