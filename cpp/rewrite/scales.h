// Describes a quantized result, for Builder::op_like.
#pragma once

#include "ir/tensor.h"

namespace circleopt {

// With the zero point 0.
inline TensorInfo with_scale(TensorType type, double scale) {
  const Quantization quantization = {.scale = {static_cast<float>(scale)}, .zero_point = {0}};
  return {.type = type, .quantization = std::make_shared<Quantization>(quantization)};
}

}  // namespace circleopt
