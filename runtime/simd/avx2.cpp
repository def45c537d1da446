// The kernels for AVX2 with FMA: 16 registers of 8 floats.
#include "simd/variant.h"

#if defined(__x86_64__)

namespace circleopt::simd {
constexpr int kLanes = 8;
constexpr int kTileRows = 4;
}  // namespace circleopt::simd

#if defined(__clang__)
#pragma clang attribute push(__attribute__((target("avx2,fma"))), apply_to = function)
#else
#pragma GCC push_options
#pragma GCC target("avx2,fma")
#endif

#include "simd/vector_kernels.h"

#if defined(__clang__)
#pragma clang attribute pop
#else
#pragma GCC pop_options
#endif

namespace circleopt::simd {
constinit const Variant kAvx2{"avx2", kLanes, kTileRows, multiply, recur};
}  // namespace circleopt::simd

#endif
