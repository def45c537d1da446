// The one source of the kernels of integer.h. It follows the rules of simd/vectors.h.
//
// A variant's file first defines kPanelVectors and kTileRows, whose product is the sums that stay in registers, and:
//   add_pairs(sum, a, b)     adds to each lane the two products of the int16 halves of a's and b's
//   multiply_even(a, b)      the 64-bit products of the unsigned lanes 0, 2, ...
//   widen<T>(from)           loads kLanes elements of an integer type
//   narrow<T>(to, x)         stores them; they fit
#pragma once

#include "portable/recurrent_int.h"

namespace circleopt::simd {
namespace {

constexpr int kPanel = kPanelVectors * kLanes;
static_assert(kLanes <= kIntegerSlack);

CIRCLEOPT_INLINE Ints all(int32_t value) { return Ints{} + value; }
CIRCLEOPT_INLINE Ints smaller(Ints a, Ints b) { return a < b ? a : b; }
CIRCLEOPT_INLINE Ints larger(Ints a, Ints b) { return a > b ? a : b; }

// Copies fewer than kLanes elements in pieces of fixed sizes, which costs far less than a call of memcpy.
template <class T>
CIRCLEOPT_INLINE void copy_few(T* to, const T* from, int64_t count) {
  CIRCLEOPT_UNROLL
  for (int piece = kLanes / 2; piece > 0; piece /= 2) {
    if (!(count & piece)) continue;
    __builtin_memcpy(to, from, piece * sizeof(T));
    to += piece;
    from += piece;
  }
}

// These two touch no more than the elements that are `left`.
template <class T>
CIRCLEOPT_INLINE Ints read(const T* from, int64_t left) {
  T part[kLanes];
  if (left < kLanes) [[unlikely]] {
    __builtin_memset(part, 0, sizeof part);
    copy_few(part, from, left);
    from = part;
  }
  if constexpr (sizeof(T) == 4) {
    return load_as<Ints>(from);
  } else {
    return widen(from);
  }
}

template <class T>
CIRCLEOPT_INLINE void write(T* to, Ints x, int64_t left) {
  T part[kLanes];
  T* const whole = left < kLanes ? part : to;
  if constexpr (sizeof(T) == 4) {
    __builtin_memcpy(whole, &x, sizeof x);
  } else {
    narrow(whole, x);
  }
  if (left < kLanes) copy_few(to, part, left);
}

// Calls Kernel<T>::run for the C++ type of `type`.
template <template <class> class Kernel, class... Arguments>
void with_type(Stored type, const Arguments&... arguments) {
  if (type == Stored::kInt8) return Kernel<int8_t>::run(arguments...);
  if (type == Stored::kUint8) return Kernel<uint8_t>::run(arguments...);
  Kernel<int16_t>::run(arguments...);
}

CIRCLEOPT_INLINE Ints to_output(Ints x, const StoredOutput& output) {
  return smaller(larger(x, all(output.low - output.zero_point)), all(output.high - output.zero_point)) +
         output.zero_point;
}

// (a * b + addend) >> 31. No instruction set has that for signed lanes, so the callers work on magnitudes.
CIRCLEOPT_INLINE Bits doubling_high_mul(Bits a, Bits b, Bits addend) {
  constexpr uint64_t kLow = 0xffffffff;
  const Wide even = multiply_even(a, b) + (Wide(addend) & kLow);
  const Wide odd = multiply_even(Bits(Wide(a) >> 32), Bits(Wide(b) >> 32)) + (Wide(addend) >> 32);
  return Bits((even >> 31 & kLow) | (odd << 1 & ~kLow));
}

// co_requantize, or co_requantize_once for results within +-2^29.
template <bool kOnce>
CIRCLEOPT_INLINE Ints scale(Ints x, Ints mantissa, Ints shift) {
  // A truncated product, and then a rounding shift of at least one bit, round as the exact product would.
  const Bits right = Bits(-smaller(shift, all(kOnce ? -1 : 0))), left = Bits(shift) + right;
  if constexpr (!kOnce) x = Ints(Bits(x) << left);
  const Bits sign = Bits(x >> 31);
  Bits magnitude = (Bits(x) ^ sign) - sign;
  if constexpr (kOnce) {
    const Bits limit = Bits(all(INT32_MIN)) >> left;
    magnitude = doubling_high_mul((magnitude < limit ? magnitude : limit) << left, Bits(mantissa), Bits{});
  } else {
    magnitude = doubling_high_mul(magnitude, Bits(mantissa), sign + (1u << 30));  // ties go upward
  }
  magnitude = (magnitude + (Bits(all(1)) << right >> 1)) >> right;
  return Ints((magnitude ^ sign) - sign);
}

// co_requantize for a negative shift. A negative x, taken as unsigned, makes the product too large by 2^32 mantissas.
// The last step rounds ties upward, so a negative product is first made one less.
CIRCLEOPT_INLINE Ints scale_down(Ints x, Ints mantissa, Ints shift) {
  const Bits excess = Bits(x >> 31) & (2 * Bits(mantissa) + 1);
  const Ints product = Ints(doubling_high_mul(Bits(x), Bits(mantissa), Bits(all(1 << 30))) - excess);
  return ((product >> (-1 - shift)) + 1) >> 1;
}

CIRCLEOPT_INLINE Ints scale(Ints x, Binary::Multiplier by) { return scale<false>(x, all(by.mantissa), all(by.shift)); }

CIRCLEOPT_INLINE Ints saturating_add(Ints a, Ints b) {
  const Ints sum = Ints(Bits(a) + Bits(b));
  return ((a ^ sum) & (b ^ sum)) < 0 ? (a >> 31) ^ INT32_MAX : sum;
}

template <class T>
struct Center {
  static void run(const void* from, int32_t zero_point, int64_t count, int16_t* __restrict to) {
    for (int64_t i = 0; i < count; ++i) to[i] = static_cast<int16_t>(static_cast<const T*>(from)[i] - zero_point);
  }
};

void center(Stored type, const void* from, int32_t zero_point, int64_t count, int16_t* to) {
  with_type<Center>(type, from, zero_point, count, to);
}

template <int kRows, int kVectors>
CIRCLEOPT_INLINE void multiply_tile(const IntegerProduct& p, const int16_t* weights, const int16_t* x, int32_t* y,
                                    int64_t outputs) {
  Ints sums[kRows][kVectors] = {};
  for (int64_t k = 0; k < p.depth; k += 2, weights += 2 * kVectors * kLanes) {
    CIRCLEOPT_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const Ints pair = all(load_as<int32_t>(x + row * p.x_stride + k));
      CIRCLEOPT_UNROLL
      for (int v = 0; v < kVectors; ++v)
        sums[row][v] = add_pairs(sums[row][v], pair, load_as<Ints>(weights + 2 * v * kLanes));
    }
  }
  CIRCLEOPT_UNROLL
  for (int row = 0; row < kRows; ++row) {
    CIRCLEOPT_UNROLL
    for (int v = 0; v < kVectors; ++v)
      write(y + row * p.y_stride + v * kLanes, sums[row][v], v + 1 < kVectors ? kLanes : outputs - v * kLanes);
  }
}

// The outputs of one panel, from `first` on.
template <int kVectors>
void multiply_panel(const IntegerProduct& product, int64_t first) {
  const IntegerProduct p = product;
  const int64_t outputs = p.outputs - first;
  if constexpr (kVectors > 1) {
    if (outputs <= (kVectors - 1) * kLanes) return multiply_panel<kVectors - 1>(p, first);
  }
  const int16_t* weights = p.weights + first * (p.depth + p.depth % 2);
  // A narrow panel takes more rows, so that enough sums are independent to hide the latency.
  constexpr int kRows = kVectors == 1 ? 2 * kTileRows : kTileRows;
  int64_t row = 0;
  for (; row + kRows <= p.rows; row += kRows)
    multiply_tile<kRows, kVectors>(p, weights, p.x + row * p.x_stride, p.y + row * p.y_stride + first, outputs);
  for (; row + 2 <= p.rows; row += 2)
    multiply_tile<2, kVectors>(p, weights, p.x + row * p.x_stride, p.y + row * p.y_stride + first, outputs);
  if (row < p.rows)
    multiply_tile<1, kVectors>(p, weights, p.x + row * p.x_stride, p.y + row * p.y_stride + first, outputs);
}

void multiply(const IntegerProduct& product) {
  for (int64_t first = 0; first < product.outputs; first += kPanel) multiply_panel<kPanelVectors>(product, first);
}

template <int kPixels>
CIRCLEOPT_INLINE void depthwise_pixels(const DepthwiseRun& run, const int16_t* image, const int16_t* filter,
                                       int32_t* to) {
  for (int64_t channel = 0; channel < run.channels; channel += kLanes) {
    Ints sums[kPixels] = {};
    for (const Tap* tap = run.taps; tap != run.taps + run.tap_count; ++tap) {
      // With the weights' high halves zero, a pair is one product.
      const Ints weights = widen(reinterpret_cast<const uint16_t*>(filter + (tap->filter + channel)));
      CIRCLEOPT_UNROLL
      for (int i = 0; i < kPixels; ++i)
        sums[i] = add_pairs(sums[i], weights, widen(image + (tap->input + i * run.pixel_step + channel)));
    }
    CIRCLEOPT_UNROLL
    for (int i = 0; i < kPixels; ++i) write(to + i * run.channels + channel, sums[i], run.channels - channel);
  }
}

void depthwise(const DepthwiseRun& given, const int16_t* image, const int16_t* filter, int32_t* sums) {
  constexpr int kPixels = 4;
  const DepthwiseRun run = given;
  int64_t i = 0;
  for (; i + kPixels <= run.pixels; i += kPixels)
    depthwise_pixels<kPixels>(run, image + i * run.pixel_step, filter, sums + i * run.channels);
  for (; i < run.pixels; ++i) depthwise_pixels<1>(run, image + i * run.pixel_step, filter, sums + i * run.channels);
}

template <class T>
struct Requantize {
  template <bool kOnce, bool kPlain>
  static void run(const Requantization r, const int32_t* sums, int64_t count, T* to) {
    const int64_t step = kLanes % r.channels;
    for (int64_t i = 0, channel = 0; i < count; i += kLanes) {
      const Ints sum = read(sums + i, count - i), bias = load_as<Ints>(r.bias + channel);
      const Ints mantissa = load_as<Ints>(r.mantissas + channel), shift = load_as<Ints>(r.shifts + channel);
      const Ints scaled =
          kPlain ? scale_down(sum + bias, mantissa, shift) : scale<kOnce>(saturating_add(sum, bias), mantissa, shift);
      write(to + i, to_output(scaled, r.output), count - i);
      channel += channel + step < r.channels ? step : step - r.channels;
    }
  }
  static void run(const Requantization& r, const int32_t* sums, int64_t count, void* to) {
    (r.is_plain      ? run<false, true>
     : r.rounds_once ? run<true, false>
                     : run<false, false>)(r, sums, count, static_cast<T*>(to));
  }
};

void requantize(const Requantization& r, const int32_t* sums, int64_t count, void* to) {
  with_type<Requantize>(r.output.type, r, sums, count, to);
}

template <class T>
struct Combine {
  static void run(const Binary p, const void* first, bool a_is_whole, const void* second, bool b_is_whole,
                  int64_t count, void* to) {
    const T *a = static_cast<const T*>(first), *b = static_cast<const T*>(second);
    for (int64_t i = 0; i < count; i += kLanes) {
      Ints x = (a_is_whole ? read(a + i, count - i) : all(*a)) - p.a_zero_point;
      Ints y = (b_is_whole ? read(b + i, count - i) : all(*b)) - p.b_zero_point;
      if (p.kind == Binary::kMultiply) {
        x *= y;
      } else {
        x = scale(x * p.headroom, p.from_a);
        y = scale(y * p.headroom, p.from_b);
        x = p.kind == Binary::kAdd ? x + y : x - y;
      }
      write(static_cast<T*>(to) + i, to_output(scale(x, p.to_output), p.output), count - i);
    }
  }
};

void binary(const Binary& p, const void* a, bool a_is_whole, const void* b, bool b_is_whole, int64_t count, void* to) {
  with_type<Combine>(p.type, p, a, a_is_whole, b, b_is_whole, count, to);
}

template <class T>
struct Quantize {
  static void run(const float* from, float step, const StoredOutput output, int64_t count, void* to) {
    for (int64_t i = 0; i < count; i += kLanes) {
      Floats x = Floats(read(from + i, count - i)) / step;
      x = x == x ? at_most(at_least(x, splat(-0x1p20f)), splat(0x1p20f)) : Floats{};
      const Ints twice = __builtin_convertvector(x + x, Ints);
      write(static_cast<T*>(to) + i, to_output(twice - twice / 2, output), count - i);
    }
  }
};

void quantize(const float* from, float step, const StoredOutput& output, int64_t count, void* to) {
  with_type<Quantize>(output.type, from, step, output, count, to);
}

void recurrent_step(int kind, const void* layer, const void* input, int16_t* state, int16_t* cell, void* scratch) {
  const auto step = kind == CO_CELL_GRU    ? co_gru_step_int
                    : kind == CO_CELL_LSTM ? co_lstm_step_int
                                           : co_simple_step_int;
  step(static_cast<const co_recurrent_int_layer*>(layer), input, state, cell, scratch);
}

void recurrent_output(const void* layer, const int16_t* state, Stored type, void* output) {
  const auto* descriptor = static_cast<const co_recurrent_int_layer*>(layer);
  if (type == Stored::kInt8) return co_recurrent_output_s8(descriptor, state, static_cast<int8_t*>(output));
  co_recurrent_output_s16(descriptor, state, static_cast<int16_t*>(output));
}

constexpr IntegerKernels kIntegerKernels = {kLanes,     kPanel, center,   multiply,       depthwise,
                                            requantize, binary, quantize, recurrent_step, recurrent_output};

}  // namespace
}  // namespace circleopt::simd
