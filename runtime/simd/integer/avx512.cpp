// The integer kernels for AVX-512.
#include "portable/recurrent_cell.h"
#include "simd/integer/integer.h"
#include "simd/target.h"

#if defined(__x86_64__)

#include <cstring>

namespace circleopt::simd {
constexpr int kLanes = 16;
}

CIRCLEOPT_BEGIN_TARGET("avx512f,avx512bw,avx2,fma")
#include "simd/vectors.h"

namespace circleopt::simd {
namespace {

CIRCLEOPT_INLINE Ints add_pairs(Ints sum, Ints a, Ints b) {
  return sum + Ints(_mm512_madd_epi16(__m512i(a), __m512i(b)));
}

}  // namespace
}  // namespace circleopt::simd

#include "simd/integer/avx512.h"
#include "simd/integer/kernels.h"
CIRCLEOPT_END_TARGET

namespace circleopt::simd {
constinit const IntegerKernels kAvx512Integer = kIntegerKernels;
}

#endif
