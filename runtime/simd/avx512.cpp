// The kernels for AVX-512: 32 registers of 16 floats.
#include "simd/target.h"

#if defined(__x86_64__)

namespace circleopt::simd {
constexpr int kLanes = 16;
}

CIRCLEOPT_BEGIN_TARGET("avx512f,avx512bw,avx2,fma")
#include "simd/vectors.h"

namespace circleopt::simd {
namespace {

constexpr int kFloatSums = 24;
// GCC 12 takes the unmasked forms of some intrinsics for reads of an uninitialized value.
constexpr __mmask16 kEveryLane = 0xFFFF;

#define CIRCLEOPT_CONVERTS_FLOAT16 true
CIRCLEOPT_INLINE Floats load_float16(const char* from) {
  return _mm512_maskz_cvtph_ps(kEveryLane, _mm256_load_si256(reinterpret_cast<const __m256i*>(from)));
}

// As for AVX2.
struct Dot {
  static constexpr int kSums = 24;
  static constexpr int kOffset = 0;
  static constexpr bool kComplementsWeights = true;
  struct Factor {
    __m512i magnitude, is_negative;
  };

  CIRCLEOPT_INLINE static Factor factor(Ints x) {
    return {_mm512_abs_epi8(__m512i(x)), _mm512_movm_epi8(_mm512_movepi8_mask(__m512i(x)))};
  }
  CIRCLEOPT_INLINE static Ints weights(Ints w) { return w; }
  CIRCLEOPT_INLINE static Ints add_product(Ints sum, Factor x, Ints w) {
    const __m512i pairs = _mm512_maddubs_epi16(x.magnitude, __m512i(w) ^ x.is_negative);
    return sum + Ints(_mm512_madd_epi16(pairs, _mm512_set1_epi16(1)));
  }
  CIRCLEOPT_INLINE static void store_bytes(char* to, Ints x) {
    _mm_storeu_si128(reinterpret_cast<__m128i*>(to), _mm512_maskz_cvtsepi32_epi8(kEveryLane, __m512i(x)));
  }
};

}  // namespace
}  // namespace circleopt::simd

#include "simd/float_kernels.h"
#include "simd/int8_kernels.h"
CIRCLEOPT_END_TARGET

namespace circleopt::simd {
constinit const FloatKernels kAvx512Float = kFloatKernels;
constinit const Int8Kernels kAvx512Int8 = {multiply_int8, quantize};
}  // namespace circleopt::simd

#endif
