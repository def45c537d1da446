// The kernels for what every processor of the architecture has: NEON on 64-bit Arm, SSE2 on x86-64.
#include "simd/target.h"

namespace circleopt::simd {
constexpr int kLanes = 4;
}

#include "simd/vectors.h"

namespace circleopt::simd {
namespace {

#if defined(__aarch64__)

constexpr int kFloatSums = 18;

#define CIRCLEOPT_CONVERTS_FLOAT16 true
CIRCLEOPT_INLINE Floats load_float16(const char* from) { return vcvt_f32_f16(load_as<float16x4_t>(from)); }

#else

constexpr int kFloatSums = 9;  // With no fused multiply-add, the products need registers too.
#define CIRCLEOPT_CONVERTS_FLOAT16 false

#endif

using Shorts = int16_t __attribute__((vector_size(kVectorBytes)));
using UnsignedShorts = uint16_t __attribute__((vector_size(kVectorBytes)));

// Widens the even and the odd bytes to 16 bits, in which their products are exact.
struct Dot {
  static constexpr int kSums = kFloatSums;
  static constexpr int kOffset = 0;
  static constexpr bool kComplementsWeights = false;
  struct Widened {
    Shorts even, odd;
  };

  CIRCLEOPT_INLINE static Widened factor(Ints x) { return {Shorts(UnsignedShorts(x) << 8) >> 8, Shorts(x) >> 8}; }
  CIRCLEOPT_INLINE static Widened weights(Ints w) { return factor(w); }
  CIRCLEOPT_INLINE static Ints add_product(Ints sum, Widened x, Widened w) {
    return add_pairs(add_pairs(sum, x.even, w.even), x.odd, w.odd);
  }

  CIRCLEOPT_INLINE static Ints add_pairs(Ints sum, Shorts x, Shorts w) {
#if defined(__x86_64__)
    return sum + Ints(_mm_madd_epi16(__m128i(x), __m128i(w)));
#elif defined(__aarch64__)
    return vpadalq_s16(sum, x * w);
#else
    return sum + (Ints(Bits(x * w) << 16) >> 16) + (Ints(x * w) >> 16);
#endif
  }

  CIRCLEOPT_INLINE static void store_bytes(char* to, Ints x) {
    using Bytes = int8_t __attribute__((vector_size(kLanes)));
    const Bytes bytes = __builtin_convertvector(x < -128 ? Ints{} - 128 : x > 127 ? Ints{} + 127 : x, Bytes);
    __builtin_memcpy(to, &bytes, sizeof(bytes));
  }
};

}  // namespace
}  // namespace circleopt::simd

#include "simd/float_kernels.h"
#include "simd/int8_kernels.h"

namespace circleopt::simd {
constinit const FloatKernels kBaselineFloat = kFloatKernels;
constinit const Int8Kernels kBaselineInt8 = {multiply_int8, quantize};
}  // namespace circleopt::simd
