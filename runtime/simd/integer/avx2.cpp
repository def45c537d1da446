// The integer kernels for AVX2.
#include "portable/recurrent_cell.h"
#include "simd/integer/integer.h"
#include "simd/target.h"

#if defined(__x86_64__)

#include <cstring>

namespace circleopt::simd {
constexpr int kLanes = 8;
}

CIRCLEOPT_BEGIN_TARGET("avx2,fma")
#include "simd/vectors.h"

namespace circleopt::simd {
namespace {

constexpr int kPanelVectors = 2, kTileRows = 5;
using Wide = uint64_t __attribute__((vector_size(kVectorBytes)));

CIRCLEOPT_INLINE Ints add_pairs(Ints sum, Ints a, Ints b) {
  return sum + Ints(_mm256_madd_epi16(__m256i(a), __m256i(b)));
}
CIRCLEOPT_INLINE Wide multiply_even(Bits a, Bits b) { return Wide(_mm256_mul_epu32(__m256i(a), __m256i(b))); }

CIRCLEOPT_INLINE Ints widen(const int8_t* from) { return Ints(_mm256_cvtepi8_epi32(_mm_loadu_si64(from))); }
CIRCLEOPT_INLINE Ints widen(const uint8_t* from) { return Ints(_mm256_cvtepu8_epi32(_mm_loadu_si64(from))); }
CIRCLEOPT_INLINE Ints widen(const int16_t* from) { return Ints(_mm256_cvtepi16_epi32(load_as<__m128i>(from))); }
CIRCLEOPT_INLINE Ints widen(const uint16_t* from) { return Ints(_mm256_cvtepu16_epi32(load_as<__m128i>(from))); }

template <class T>
CIRCLEOPT_INLINE void narrow(T* to, Ints x) {
  __m128i packed = _mm_packs_epi32(_mm256_castsi256_si128(__m256i(x)), _mm256_extracti128_si256(__m256i(x), 1));
  if constexpr (sizeof(T) == 1) packed = _mm_packus_epi16(packed & _mm_set1_epi16(255), packed);
  __builtin_memcpy(to, &packed, kLanes * sizeof(T));
}

}  // namespace
}  // namespace circleopt::simd

#include "simd/integer/kernels.h"
CIRCLEOPT_END_TARGET

namespace circleopt::simd {
constinit const IntegerKernels kAvx2Integer = kIntegerKernels;
}

#endif
