// Vectors of kLanes elements, for the one source of every tuned variant.
//
// A variant's file defines kLanes, and includes this under its target pragma. It then adds the few operations that
// need intrinsics, and includes float_kernels.h, int8_kernels.h or both. All of these have internal linkage and call no
// library template: the linker could otherwise pick an AVX copy of a shared inline function for the whole program.
#pragma once

#define CIRCLEOPT_INLINE [[gnu::always_inline]] inline
#define CIRCLEOPT_UNROLL _Pragma("GCC unroll 16")

namespace circleopt::simd {
namespace {

constexpr int kVectorBytes = kLanes * sizeof(float);

using Floats = float __attribute__((vector_size(kVectorBytes)));
using Ints = int32_t __attribute__((vector_size(kVectorBytes)));
using Bits = uint32_t __attribute__((vector_size(kVectorBytes)));

template <class T>
CIRCLEOPT_INLINE T load_as(const void* from) {
  T value;
  __builtin_memcpy(&value, from, sizeof(value));
  return value;
}

CIRCLEOPT_INLINE Floats splat(float value) { return value - Floats{}; }
CIRCLEOPT_INLINE Floats load(const void* from) { return load_as<Floats>(from); }
CIRCLEOPT_INLINE void store(float* to, Floats value) { __builtin_memcpy(to, &value, sizeof(value)); }

// Else the compiler loads the value again for each use, and the loads are what is scarce.
CIRCLEOPT_INLINE void keep_in_register([[maybe_unused]] Floats& value) {
#if defined(__x86_64__)
  asm("" : "+v"(value));
#endif
}

// If either is NaN, these give `x`.
CIRCLEOPT_INLINE Floats at_least(Floats x, Floats low) { return low > x ? low : x; }
CIRCLEOPT_INLINE Floats at_most(Floats x, Floats high) { return high < x ? high : x; }

// Copies fewer than kLanes floats in pieces of fixed sizes, which costs far less than a call of memcpy.
CIRCLEOPT_INLINE void copy_part(float* to, const float* from, int64_t count) {
  CIRCLEOPT_UNROLL
  for (int piece = kLanes / 2; piece > 0; piece /= 2) {
    if (count & piece) {
      __builtin_memcpy(to, from, piece * sizeof(float));
      to += piece;
      from += piece;
    }
  }
}

}  // namespace
}  // namespace circleopt::simd
