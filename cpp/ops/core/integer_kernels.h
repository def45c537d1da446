// The vectorized integer kernels that go with an interpreter's variant.
#pragma once

#include "ops/core/op.h"
#include "simd/integer/integer.h"

namespace circleopt {

// Null for the variant "reference", whose operators keep to their plain loops.
const simd::IntegerKernels* integer_kernels(const Call& call);

// Nothing for a type that the kernels do not take. A 4-bit element fills a byte in a Value.
std::optional<simd::Stored> stored_type(TensorType type);

}  // namespace circleopt
