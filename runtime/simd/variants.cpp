// Which variants this processor can run.
#include <cstring>

#include "simd/variant.h"

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__) && defined(__linux__)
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
bool has_avx512_vnni() { return has_avx512() && __builtin_cpu_supports("avx512vnni"); }

// Older compilers have no name for this feature. A virtual machine traps CPUID, so it is asked once.
bool has_avx_vnni() {
  static const bool is_listed = [] {
    unsigned eax, ebx, ecx, edx;
    return __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) && (eax >> 4 & 1);
  }();
  return has_avx2() && is_listed;
}
#elif defined(__aarch64__) && defined(__linux__)
bool has_dot_product() { return getauxval(AT_HWCAP) & HWCAP_ASIMDDP; }
#endif

constexpr Candidate kCandidates[] = {
#if defined(__x86_64__)
    {{"avx512vnni", &kAvx512Float, &kAvx512VnniInt8}, has_avx512_vnni},
    {{"avx512", &kAvx512Float, &kAvx512Int8}, has_avx512},
    {{"avxvnni", &kAvx2Float, &kAvxVnniInt8}, has_avx_vnni},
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
