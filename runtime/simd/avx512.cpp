// The kernels for AVX-512: 32 registers of 16 floats.
#include "simd/variant.h"

#if defined(__x86_64__)

namespace circleopt::simd {
constexpr int kLanes = 16;
constexpr int kTileRows = 8;
}  // namespace circleopt::simd

#if defined(__clang__)
#pragma clang attribute push(__attribute__((target("avx512f,avx2,fma"))), apply_to = function)
#else
#pragma GCC push_options
#pragma GCC target("avx512f,avx2,fma")
#endif

#include "simd/vector_kernels.h"

#if defined(__clang__)
#pragma clang attribute pop
#else
#pragma GCC pop_options
#endif

namespace circleopt::simd {
constinit const Variant kAvx512{"avx512", kLanes, kTileRows, multiply, recur};
}  // namespace circleopt::simd

#endif
