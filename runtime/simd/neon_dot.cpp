// The int8 kernels for 64-bit Arm with the dot product of signed bytes.
#include "simd/target.h"

#if defined(__aarch64__)

namespace circleopt::simd {
constexpr int kLanes = 4;
}

#if defined(__clang__)
CIRCLEOPT_BEGIN_TARGET("dotprod")
#else
CIRCLEOPT_BEGIN_TARGET("arch=armv8.2-a+dotprod")
#endif
#include "simd/vectors.h"

namespace circleopt::simd {
namespace {

struct Dot {
  static constexpr int kSums = 18;
  static constexpr int kOffset = 0;
  static constexpr bool kComplementsWeights = false;

  CIRCLEOPT_INLINE static Ints factor(Ints x) { return x; }
  CIRCLEOPT_INLINE static Ints weights(Ints w) { return w; }
  CIRCLEOPT_INLINE static Ints add_product(Ints sum, Ints x, Ints w) {
    // Before release 16, Clang declares the intrinsic only if the whole file is compiled for it.
    asm("sdot %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(x), "w"(w));
    return sum;
  }
  CIRCLEOPT_INLINE static void store_bytes(char* to, Ints x) {
    const int16x4_t shorts = vqmovn_s32(x);
    const int8x8_t bytes = vqmovn_s16(vcombine_s16(shorts, shorts));
    __builtin_memcpy(to, &bytes, kLanes);
  }
};

}  // namespace
}  // namespace circleopt::simd

#include "simd/int8_kernels.h"
CIRCLEOPT_END_TARGET

namespace circleopt::simd {
constinit const Int8Kernels kNeonDotInt8 = {multiply_int8, quantize};
}

#endif
