// The integer kernels for AVX-512 with VNNI.
#include "portable/recurrent_cell.h"
#include "simd/integer/integer.h"
#include "simd/target.h"

#if defined(__x86_64__)

#include <cstring>

namespace circleopt::simd {
constexpr int kLanes = 16;
}

CIRCLEOPT_BEGIN_TARGET("avx512vnni,avx512f,avx512bw,avx2,fma")
#include "simd/vectors.h"

namespace circleopt::simd {
namespace {

CIRCLEOPT_INLINE Ints add_pairs(Ints sum, Ints a, Ints b) {
  // With the intrinsic, GCC 12 copies every sum to another register and back.
  asm("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
  return sum;
}

}  // namespace
}  // namespace circleopt::simd

#include "simd/integer/avx512.h"
#include "simd/integer/kernels.h"
CIRCLEOPT_END_TARGET

namespace circleopt::simd {
constinit const IntegerKernels kAvx512VnniInteger = kIntegerKernels;
}

#endif
