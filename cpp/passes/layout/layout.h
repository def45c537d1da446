// What the passes on RESHAPE and TRANSPOSE share. Where a rewrite cannot be proved, these throw the reason as an Error.
#pragma once

#include "rewrite/pass.h"

namespace circleopt::layout {

// A permutation, as TRANSPOSE takes it: axis i of the result is axis order[i] of the input.
using Order = std::vector<int64_t>;

std::optional<Order> order_of(const Op* op);  // nothing unless it is a TRANSPOSE by a constant
Order inverse(const Order& order);
std::vector<int64_t> permuted(const std::vector<int64_t>& values, const Order& order);
bool is_identity(const Order& order);
bool moves_no_data(const Shape& shape, const Order& order);  // only axes of size 1 change places

bool is_reshape(const Op* op);           // RESHAPE, SQUEEZE or EXPAND_DIMS
bool takes_everything(const Op& slice);  // a SLICE or STRIDED_SLICE that provably keeps each element, in order

// Patterns for one such operator, quantized or not. A TRANSPOSE's order is a constant.
Pattern any_reshape(Pattern input);
Pattern any_transpose(Pattern input);

// That `source` may be read in place of `copy`, which holds its elements: it cannot change meanwhile, and they mean the
// same numbers.
void check_stands_for(const Tensor& source, const Tensor& copy);
// That its quantization, if any, is not tied to an axis.
void check_free_of_axes(const Tensor& tensor);

// A new RESHAPE of x to the shape of `like`.
Tensor* reshape_like(Builder& builder, Tensor* x, const Tensor& like);
// A new TRANSPOSE, or x itself for the identity.
Tensor* transposed(Builder& builder, Tensor* x, const Order& order);
// A constant, given leading axes of size 1 up to the rank of `order`, and then transposed.
Tensor* transposed_constant(Builder& builder, const Tensor& constant, const Order& order);

}  // namespace circleopt::layout
