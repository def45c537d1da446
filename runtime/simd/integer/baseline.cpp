// The integer kernels for any processor: SSE2 on x86-64, and NEON on 64-bit Arm.
#include "portable/recurrent_cell.h"
#include "simd/integer/integer.h"
#include "simd/target.h"

namespace circleopt::simd {
constexpr int kLanes = 4;
}

#include "simd/vectors.h"

namespace circleopt::simd {
namespace {

constexpr int kPanelVectors = 2, kTileRows = 4;
using Wide = uint64_t __attribute__((vector_size(kVectorBytes)));

#if defined(__x86_64__)
CIRCLEOPT_INLINE Ints add_pairs(Ints sum, Ints a, Ints b) { return sum + Ints(_mm_madd_epi16(__m128i(a), __m128i(b))); }
CIRCLEOPT_INLINE Wide multiply_even(Bits a, Bits b) { return Wide(_mm_mul_epu32(__m128i(a), __m128i(b))); }
#else
CIRCLEOPT_INLINE Ints low_half(Ints x) { return Ints(Bits(x) << 16) >> 16; }
CIRCLEOPT_INLINE Ints add_pairs(Ints sum, Ints a, Ints b) {
  return sum + low_half(a) * low_half(b) + (a >> 16) * (b >> 16);
}
CIRCLEOPT_INLINE Wide multiply_even(Bits a, Bits b) { return Wide{uint64_t{a[0]} * b[0], uint64_t{a[2]} * b[2]}; }
#endif

template <class T>
CIRCLEOPT_INLINE Ints widen(const T* from) {
  typedef T Narrow __attribute__((vector_size(kLanes * sizeof(T))));
  return __builtin_convertvector(load_as<Narrow>(from), Ints);
}

template <class T>
CIRCLEOPT_INLINE void narrow(T* to, Ints x) {
  typedef T Narrow __attribute__((vector_size(kLanes * sizeof(T))));
  const Narrow narrowed = __builtin_convertvector(x, Narrow);
  __builtin_memcpy(to, &narrowed, sizeof narrowed);
}

}  // namespace
}  // namespace circleopt::simd

#include "simd/integer/kernels.h"

namespace circleopt::simd {
constinit const IntegerKernels kBaselineInteger = kIntegerKernels;
}
