#include "ops/core/integer_kernels.h"

#include "host/engine.h"

namespace circleopt {

const simd::IntegerKernels* integer_kernels(const Call& call) {
  const std::string_view variant = co_simd_variant_name(call.runtime->engine().kernels());
#if defined(__x86_64__)
  if (variant == "avx512vnni") return &simd::kAvx512VnniInteger;
  if (variant == "avx512") return &simd::kAvx512Integer;
  if (variant == "avx2" || variant == "avxvnni") return &simd::kAvx2Integer;
#endif
  return variant == "reference" ? nullptr : &simd::kBaselineInteger;
}

std::optional<simd::Stored> stored_type(TensorType type) {
  if (type == TensorType::INT8 || type == TensorType::INT4) return simd::Stored::kInt8;
  if (type == TensorType::UINT8 || type == TensorType::UINT4) return simd::Stored::kUint8;
  if (type == TensorType::INT16) return simd::Stored::kInt16;
  return std::nullopt;
}

}  // namespace circleopt
