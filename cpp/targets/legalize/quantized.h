// Other spellings of quantized operators, for runtimes whose kernel lacks a form or computes it wrongly.
//
//   x -> FULLY_CONNECTED, a scale for each channel    =>    x -> RESHAPE -> CONV_2D (1x1) -> RESHAPE
//   x -> RELU or RELU6                                =>    x -> ADD(0), with the activation fused
#pragma once

#include "rewrite/pass.h"

namespace circleopt {

// The result of `op`, from operators that the target runs. Null if there is no such spelling.
Tensor* respell_quantized(Builder& builder, const Op& op, const Target& target);

// They fire only on operators that the context's target cannot run.
std::vector<Rule> quantized_rules();

}  // namespace circleopt
