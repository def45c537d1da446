// The kernels for AVX2 with FMA: 16 registers of 8 floats.
#include "simd/target.h"

#if defined(__x86_64__)

namespace circleopt::simd {
constexpr int kLanes = 8;
}

CIRCLEOPT_BEGIN_TARGET("avx2,fma,f16c")
#include "simd/vectors.h"

namespace circleopt::simd {
namespace {

constexpr int kFloatSums = 12;

#define CIRCLEOPT_CONVERTS_FLOAT16 true
CIRCLEOPT_INLINE Floats load_float16(const char* from) {
  return _mm256_cvtph_ps(_mm_load_si128(reinterpret_cast<const __m128i*>(from)));
}

// `maddubs` multiplies unsigned bytes by signed ones, and adds pairs in 16 bits with saturation. With the input's sign
// moved to the weight, its factors are at most 128 and -128, and it never saturates.
struct Dot {
  static constexpr int kSums = 9;
  static constexpr int kOffset = 0;
  static constexpr bool kComplementsWeights = true;
  struct Factor {
    __m256i magnitude, is_negative;
  };

  CIRCLEOPT_INLINE static Factor factor(Ints x) {
    return {_mm256_abs_epi8(__m256i(x)), _mm256_cmpgt_epi8(_mm256_setzero_si256(), __m256i(x))};
  }
  CIRCLEOPT_INLINE static Ints weights(Ints w) { return w; }
  CIRCLEOPT_INLINE static Ints add_product(Ints sum, Factor x, Ints w) {
    const __m256i pairs = _mm256_maddubs_epi16(x.magnitude, __m256i(w) ^ x.is_negative);
    return sum + Ints(_mm256_madd_epi16(pairs, _mm256_set1_epi16(1)));
  }
  CIRCLEOPT_INLINE static void store_bytes(char* to, Ints x) {
    const __m128i shorts = _mm_packs_epi32(_mm256_castsi256_si128(__m256i(x)), _mm256_extracti128_si256(__m256i(x), 1));
    _mm_storel_epi64(reinterpret_cast<__m128i*>(to), _mm_packs_epi16(shorts, shorts));
  }
};

}  // namespace
}  // namespace circleopt::simd

#include "simd/float_kernels.h"
#include "simd/int8_kernels.h"
CIRCLEOPT_END_TARGET

namespace circleopt::simd {
constinit const FloatKernels kAvx2Float = kFloatKernels;
constinit const Int8Kernels kAvx2Int8 = {multiply_int8, quantize};
}  // namespace circleopt::simd

#endif
