// The int8 kernels for AVX2 with AVX-VNNI, which recent laptop and desktop processors have without AVX-512.
#include "simd/target.h"

#if defined(__x86_64__)

namespace circleopt::simd {
constexpr int kLanes = 8;
}

CIRCLEOPT_BEGIN_TARGET("avxvnni,avx2,fma")
#include "simd/vectors.h"

namespace circleopt::simd {
namespace {

// It multiplies unsigned bytes by signed ones.
struct Dot {
  static constexpr int kSums = 12;
  static constexpr int kOffset = 128;
  static constexpr bool kComplementsWeights = false;

  CIRCLEOPT_INLINE static Ints factor(Ints x) { return x; }
  CIRCLEOPT_INLINE static Ints weights(Ints w) { return w; }
  CIRCLEOPT_INLINE static Ints add_product(Ints sum, Ints x, Ints w) {
    // Without the prefix, this would be the instruction of AVX-512.
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(x), "x"(w));
    return sum;
  }
  CIRCLEOPT_INLINE static void store_bytes(char* to, Ints x) {
    const __m128i shorts = _mm_packs_epi32(_mm256_castsi256_si128(__m256i(x)), _mm256_extracti128_si256(__m256i(x), 1));
    _mm_storel_epi64(reinterpret_cast<__m128i*>(to), _mm_packs_epi16(shorts, shorts) ^ _mm_set1_epi8(-kOffset));
  }
};

}  // namespace
}  // namespace circleopt::simd

#include "simd/int8_kernels.h"
CIRCLEOPT_END_TARGET

namespace circleopt::simd {
constinit const Int8Kernels kAvxVnniInt8 = {multiply_int8, quantize};
}

#endif
