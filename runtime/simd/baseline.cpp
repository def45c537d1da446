// The kernels for what every processor of the architecture has: NEON on 64-bit Arm, SSE2 on x86-64.
#include "simd/variant.h"

namespace circleopt::simd {
constexpr int kLanes = 4;
#if defined(__aarch64__)
constexpr const char* kName = "neon";
constexpr int kTileRows = 6;
#else
constexpr const char* kName = "baseline";
constexpr int kTileRows = 3;  // With no fused multiply-add, the products need registers too.
#endif
}  // namespace circleopt::simd

#include "simd/vector_kernels.h"

namespace circleopt::simd {
constinit const Variant kBaseline{kName, kLanes, kTileRows, multiply, recur};
}  // namespace circleopt::simd
