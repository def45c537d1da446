// Which variants this processor can run.
#include <cstring>

#include "simd/variant.h"

#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

namespace circleopt::simd {
namespace {

struct Candidate {
  co_simd_variant variant;
  bool (*is_supported)();
};

bool always() { return true; }

#if defined(__x86_64__)
// These also ask whether the operating system saves the wide registers. Every processor with AVX2 has F16C.
bool has_avx2() { return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"); }
bool has_avx512() { return has_avx2() && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw"); }
bool has_vnni() { return has_avx512() && __builtin_cpu_supports("avx512vnni"); }
#elif defined(__aarch64__) && defined(__linux__)
bool has_dot_product() { return getauxval(AT_HWCAP) & HWCAP_ASIMDDP; }
#endif

constexpr Candidate kCandidates[] = {
#if defined(__x86_64__)
    {{"avx512vnni", &kAvx512Float, &kAvx512VnniInt8}, has_vnni},
    {{"avx512", &kAvx512Float, &kAvx512Int8}, has_avx512},
    {{"avx2", &kAvx2Float, &kAvx2Int8}, has_avx2},
#elif defined(__aarch64__) && defined(__linux__)
    {{"neondot", &kBaselineFloat, &kNeonDotInt8}, has_dot_product},
#endif
#if defined(__aarch64__)
    {{"neon", &kBaselineFloat, &kBaselineInt8}, always},
#else
    {{"baseline", &kBaselineFloat, &kBaselineInt8}, always},
#endif
    {{"reference", nullptr, nullptr}, always},
};

}  // namespace
}  // namespace circleopt::simd

const co_simd_variant* co_simd_variant_at(int index) {
  for (const auto& candidate : circleopt::simd::kCandidates) {
    if (candidate.is_supported() && index-- == 0) return &candidate.variant;
  }
  return nullptr;
}

const co_simd_variant* co_simd_find_variant(const char* name) {
  for (const auto& candidate : circleopt::simd::kCandidates) {
    if (candidate.is_supported() && std::strcmp(candidate.variant.name, name) == 0) return &candidate.variant;
  }
  return nullptr;
}

const char* co_simd_variant_name(const co_simd_variant* variant) { return variant->name; }
