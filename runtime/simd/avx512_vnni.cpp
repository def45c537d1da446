// The int8 kernels for AVX-512 with VNNI, whose dot product multiplies unsigned bytes by signed ones.
#include "simd/target.h"

#if defined(__x86_64__)

namespace circleopt::simd {
constexpr int kLanes = 16;
}

CIRCLEOPT_BEGIN_TARGET("avx512vnni,avx512f,avx512bw,avx2,fma")
#include "simd/vectors.h"

namespace circleopt::simd {
namespace {

struct Dot {
  static constexpr int kSums = 24;
  static constexpr int kOffset = 128;
  static constexpr bool kComplementsWeights = false;

  CIRCLEOPT_INLINE static Ints factor(Ints x) { return x; }
  CIRCLEOPT_INLINE static Ints weights(Ints w) { return w; }
  CIRCLEOPT_INLINE static Ints add_product(Ints sum, Ints x, Ints w) {
    // With the intrinsic, GCC 12 copies every sum to another register and back.
    asm("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(x), "v"(w));
    return sum;
  }
  CIRCLEOPT_INLINE static void store_bytes(char* to, Ints x) {
    const __m128i bytes = _mm512_maskz_cvtsepi32_epi8(0xFFFF, __m512i(x));
    _mm_storeu_si128(reinterpret_cast<__m128i*>(to), bytes ^ _mm_set1_epi8(-kOffset));
  }
};

}  // namespace
}  // namespace circleopt::simd

#include "simd/int8_kernels.h"
CIRCLEOPT_END_TARGET

namespace circleopt::simd {
constinit const Int8Kernels kAvx512VnniInt8 = {multiply_int8, quantize};
}

#endif
