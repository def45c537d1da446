#include "analysis/index_math.h"

#include <cstdlib>

#include "ir/constants.h"

namespace circleopt {
namespace {

constexpr int kDeepest = 8;
constexpr int64_t kLargest = 1 << 24;  // far from where INT32 arithmetic wraps

bool is_index_type(TensorType type) { return type == TensorType::INT32 || type == TensorType::INT64; }

std::optional<Index> combine(OpCode code, const Index& a, Index b) {
  if (code == OpCode::SUB) b = {b.base, -b.scale, -b.offset};
  if (a.base && b.base) return std::nullopt;
  for (int64_t term : {a.scale, a.offset, b.scale, b.offset})
    if (term < -kLargest || term > kLargest) return std::nullopt;
  return Index{a.base ? a.base : b.base, a.scale + b.scale, a.offset + b.offset};
}

std::optional<Index> follow(const Tensor* tensor, size_t element, int depth);

std::optional<Index> follow_producer(const Op& op, size_t element, int depth) {
  switch (op.code) {
    case OpCode::CAST:
      if (bit_width(op.output()->type) < bit_width(op.input(0)->type)) return std::nullopt;
      [[fallthrough]];
    case OpCode::RESHAPE:
    case OpCode::EXPAND_DIMS:
    case OpCode::SQUEEZE:
      return follow(op.input(0), element, depth);
    case OpCode::PACK:
    case OpCode::CONCATENATION:
      if (op.output()->rank() != 1) return std::nullopt;
      for (const Tensor* part : op.inputs()) {
        if (!part->has_static_shape()) return std::nullopt;
        const size_t count = element_count(part->shape);
        if (element < count) return follow(part, element, depth);
        element -= count;
      }
      return std::nullopt;
    case OpCode::ADD:
    case OpCode::SUB: {
      if (element_count(op.output()->shape) != 1) return std::nullopt;
      const auto a = follow(op.input(0), 0, depth), b = follow(op.input(1), 0, depth);
      return a && b ? combine(op.code, *a, *b) : std::nullopt;
    }
    default:
      return std::nullopt;
  }
}

std::optional<Index> follow(const Tensor* tensor, size_t element, int depth) {
  if (!tensor || !is_index_type(tensor->type) || tensor->is_quantized() || !tensor->has_static_shape() ||
      static_cast<int64_t>(element) >= element_count(tensor->shape))
    return std::nullopt;
  if (const auto values = constant_ints(tensor)) {
    const int64_t value = values->at(element);
    return value < INT32_MIN || value > INT32_MAX ? std::nullopt : std::optional(Index{nullptr, 0, value});
  }
  const Op* op = tensor->producer();
  if (op && op->is_checked && op->activation() == Activation::NONE && depth < kDeepest)
    if (const auto index = follow_producer(*op, element, depth + 1)) return index;
  return element_count(tensor->shape) == 1 ? std::optional(Index{tensor, 1, 0}) : std::nullopt;
}

// A SLICE that takes all of every axis but the first.
const Op* row_slice(const Tensor* tensor) {
  const Op* op = tensor->producer();
  if (!op || op->code != OpCode::SLICE || !op->is_checked) return nullptr;
  const Shape& shape = op->input(0)->shape;
  for (size_t axis = 1; axis < shape.size(); ++axis) {
    const bool whole =
        element_is(op->input(2), axis, -1) || (shape[axis] >= 0 && element_is(op->input(2), axis, shape[axis]));
    if (!whole || !element_is(op->input(1), axis, 0)) return nullptr;
  }
  return op;
}

bool is_one_row(const Tensor* tensor) { return tensor->rank() > 0 && tensor->shape[0] == 1; }

std::optional<RowUpdate> match_concatenation(const Op& op) {
  if (op.inputs().size() != 3 || !is_one_row(op.input(1)) || op.activation() != Activation::NONE ||
      normalize_axis(op.int_option("axis"), op.input(1)->rank()) != 0)
    return std::nullopt;
  const Op *head = row_slice(op.input(0)), *tail = row_slice(op.input(2));
  if (!head || !tail || head->input(0) != tail->input(0)) return std::nullopt;
  const auto index = index_of(head->input(2)), after = index_of(tail->input(1));
  if (!index || after != *index + 1 || index->is(-1) || !element_is(head->input(1), 0, 0) ||
      !element_is(tail->input(2), 0, -1))
    return std::nullopt;
  return RowUpdate{head->input(0), op.input(1), *index};
}

std::optional<RowUpdate> match_update_slice(const Op& op) {
  Tensor *sequence = op.input(0), *row = op.input(1);
  const auto index = index_of(op.input(2));
  if (!index || !is_one_row(row) || row->rank() != sequence->rank()) return std::nullopt;
  for (size_t axis = 1; axis < row->rank(); ++axis)
    if (!same_dim(row->shape[axis], sequence->shape[axis])) return std::nullopt;  // whole rows clamp their start to 0
  return RowUpdate{sequence, row, *index};
}

}  // namespace

std::optional<Index> index_of(const Tensor* tensor, size_t element) { return follow(tensor, element, 0); }

bool element_is(const Tensor* tensor, size_t element, int64_t constant) {
  const auto index = index_of(tensor, element);
  return index && index->is(constant);
}

void refine_by_indices(const Op& op, Shape& shape) {
  if (is_static(shape)) return;
  if (const auto update = match_row_update(op)) shape[0] = update->sequence->shape[0];
  if (op.code != OpCode::SLICE) return;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const auto size = index_of(op.input(2), axis);
    if (shape[axis] != kUnknown || !size || size->base) continue;
    if (size->offset >= 0) shape[axis] = size->offset;
    if (size->is(-1) && element_is(op.input(1), axis, 0)) shape[axis] = op.input(0)->shape[axis];
  }
}

std::optional<RowUpdate> match_row_update(const Op& op) {
  if (!op.is_checked) return std::nullopt;
  if (op.code == OpCode::CONCATENATION) return match_concatenation(op);
  return op.code == OpCode::DYNAMIC_UPDATE_SLICE ? match_update_slice(op) : std::nullopt;
}

}  // namespace circleopt
