#include "rewrite/views.h"

#include <algorithm>

#include "interpreter/interpreter.h"
#include "support/decline.h"

namespace circleopt {
namespace {

using enum BuiltinOperator;

constexpr int64_t kMaxFoldedElements = 4096;

bool can_be_viewed(const Tensor* x) { return x->is_constant() && !x->is_quantized() && bit_width(x->type) >= 8; }

Tensor* widened(Builder& builder, Tensor* half) {
  return builder.op_like({.type = TensorType::FLOAT32}, DEQUANTIZE, {half});
}

}  // namespace

Tensor* constant_like(Builder& builder, const TensorInfo& like, Shape shape, Bytes data) {
  Tensor* made = builder.constant(like.type, std::move(shape), std::move(data));
  made->quantization = like.quantization;
  return made;
}

Tensor* float16_source(const Tensor* x) {
  const Op* op = x->producer();
  Tensor* source = op && op->code == DEQUANTIZE && op->is_checked ? op->input(0) : nullptr;
  return source && source->type == TensorType::FLOAT16 && can_be_viewed(source) ? source : nullptr;
}

Tensor* reshaped(Builder& builder, Tensor* x, const Shape& shape) {
  Tensor* half = float16_source(x);
  if (x->shape == shape || !(half || can_be_viewed(x))) return builder.reshape(x, shape);
  Shape known = shape;
  if (const auto unknown = std::find_if(known.begin(), known.end(), [](int64_t dim) { return dim < 0; });
      unknown != known.end()) {
    *unknown = 1;
    *unknown = element_count(x->shape) / std::max<int64_t>(element_count(known), 1);
  }
  return half ? widened(builder, builder.constant(half->type, known, half->data))
              : builder.constant(x->type, known, x->data);
}

Tensor* rows(Builder& builder, Tensor* x, int64_t first, int64_t count) {
  if (first == 0 && count == x->shape[0]) return x;
  if (Tensor* half = float16_source(x)) return widened(builder, rows(builder, half, first, count));
  if (!can_be_viewed(x)) return builder.slice(x, 0, first, count);
  const int64_t row_bytes = element_count(x->shape, 1) * bit_width(x->type) / 8;
  Shape shape = x->shape;
  shape[0] = count;
  return builder.constant(x->type, shape, x->data.slice(first * row_bytes, count * row_bytes));
}

Tensor* folded(Builder& builder, Tensor* x) {
  const Op* op = x->producer();
  if (!op || !reads_only_constants(*op) || !x->has_static_shape() || element_count(x->shape) > kMaxFoldedElements)
    return x;
  return constant_like(builder, *x, x->shape, evaluate_or_decline(*op)[0].data);
}

Tensor* concat_in_groups(Builder& builder, std::vector<Tensor*> parts, int64_t axis, size_t maximum) {
  while (parts.size() > maximum) {
    std::vector<Tensor*> groups;
    for (size_t first = 0; first < parts.size(); first += maximum)
      groups.push_back(
          builder.concat({parts.begin() + first, parts.begin() + std::min(first + maximum, parts.size())}, axis));
    parts = std::move(groups);
  }
  return builder.concat(parts, axis);
}

bool reads_only_constants(const Op& op) {
  return std::all_of(op.inputs().begin(), op.inputs().end(), [](auto* input) { return !input || input->is_stored(); });
}

std::vector<Array> evaluate_or_decline(const Op& op) {
  try {
    return evaluate(op);
  } catch (const Error& error) {
    return decline(error.what());
  }
}

}  // namespace circleopt
