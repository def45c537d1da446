// The descriptor of portable/product.h, which matmuls, transposed convolutions and SVDF share.
#pragma once

#include "codegen/lowering.h"

namespace circleopt::codegen {

struct Product {
  const Tensor &input, &weights, &output;
  const Tensor* bias = nullptr;
  Activation activation = Activation::NONE;
  size_t channel_axis = 0;         // of the weights' scales
  std::string_view rounding = {};  // a co_product_rounding; by default that of TFLite's convolutions

  // The fields of a co_product that is the member `name` of another descriptor.
  Fields fields(std::string_view name, Lowering& out) const;
  // The bias of a float input, which the kernels take apart. It is null if there is none.
  Access real_bias(Lowering& out) const;
};

// The int8 constant behind a DEQUANTIZE whose consumers all multiply by it as it is stored, or else `weights`.
const Tensor& stored_weights(const Tensor& weights);

}  // namespace circleopt::codegen
