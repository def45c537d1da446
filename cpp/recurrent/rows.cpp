#include "recurrent/rows.h"

#include <algorithm>

#include <numeric>
#include <utility>

#include "ir/constants.h"
#include "ops/slicing.h"

namespace circleopt {
namespace {

constexpr int64_t kMostRows = 1 << 16;

Shape row_dims(const Tensor& tensor) {
  Shape dims(tensor.shape.begin(), tensor.shape.end() - 1);
  std::erase(dims, 1);
  return dims;
}

bool same_columns(const Tensor& a, const Tensor& b) {
  return a.rank() && b.rank() && a.shape.back() >= 0 && a.shape.back() == b.shape.back() && a.type == b.type;
}

bool keeps_rows(const Op& op) {
  using enum BuiltinOperator;
  if (!op.is_checked || !op.input(0) || op.outputs().size() != 1 || !same_columns(*op.input(0), *op.output()))
    return false;
  return op.code == RESHAPE || op.code == SQUEEZE || op.code == EXPAND_DIMS || op.code == CAST;
}

// One axis of an operand, as the result walks it.
struct Walk {
  size_t axis;
  AxisSlice slice;
};

std::vector<Walk> all_of_axes(const Tensor& source) {
  std::vector<Walk> walks;
  for (size_t axis = 0; axis < source.rank(); ++axis) walks.push_back({axis, {0, 1, source.shape[axis]}});
  return walks;
}

// `walks` are in the result's order, slowest first.
std::optional<View> map_view(View view, Tensor* source, std::vector<Walk> walks) {
  const Walk columns = walks.back();
  walks.pop_back();
  if (columns.axis + 1 != source->rank() || columns.slice.stride != 1 || columns.slice.begin < 0 ||
      source->shape.back() < 0 || columns.slice.size != view.tensor->shape.back())
    return std::nullopt;
  view.tensor = source;
  view.begin += columns.slice.begin;
  std::erase_if(walks, [&](const Walk& walk) { return source->shape[walk.axis] == 1 && walk.slice.size == 1; });
  if (std::is_sorted(walks.begin(), walks.end(), [](const Walk& a, const Walk& b) { return a.axis < b.axis; }) &&
      std::all_of(walks.begin(), walks.end(), [&](const Walk& w) { return w.slice.takes_all(source->shape[w.axis]); }))
    return view;

  int64_t count = 1;
  if (!is_static(source->shape)) return std::nullopt;
  for (const Walk& walk : walks) {
    if (walk.slice.size <= 0) return std::nullopt;
    count *= walk.slice.size;
  }
  if (view.rows.empty()) {
    if (count > kMostRows) return std::nullopt;
    view.rows.resize(count);
    std::iota(view.rows.begin(), view.rows.end(), 0);
  }
  for (int64_t& row : view.rows) {
    int64_t rest = std::exchange(row, 0);
    for (auto walk = walks.rbegin(); walk != walks.rend(); rest /= walk->slice.size, ++walk)
      row += (walk->slice.begin + rest % walk->slice.size * walk->slice.stride) *
             element_count(source->shape, walk->axis + 1, source->rank() - 1);
  }
  return view;
}

// SPLIT, SPLIT_V and UNPACK: each result is the next stretch of one axis.
std::optional<View> through_parts(const View& view, const Op& op) {
  const bool unpacks = op.code == OpCode::UNPACK;
  Tensor* source = op.input(op.code == OpCode::SPLIT);
  const auto given = unpacks ? op.int_option("axis") : constant_int(op.input(op.code == OpCode::SPLIT ? 0 : 2));
  if (!given) return std::nullopt;
  const size_t axis = normalize_axis(*given, source->rank());
  std::vector<Walk> walks = all_of_axes(*source);
  AxisSlice& part = walks[axis].slice;
  for (const Tensor* output : op.outputs()) {
    part.size = unpacks ? 1 : output->shape[axis];
    if (part.size < 0) return std::nullopt;
    if (output == view.tensor) break;
    part.begin += part.size;
  }
  return map_view(view, source, walks);
}

std::optional<View> through_concatenation(View view, const Op& op) {
  if (op.activation() != Activation::NONE ||
      normalize_axis(op.int_option("axis"), view.tensor->rank()) + 1 != view.tensor->rank())
    return std::nullopt;
  for (Tensor* part : op.inputs()) {
    if (part->shape.back() < 0 || view.begin < 0) break;
    if (view.begin + view.width <= part->shape.back()) return view.on(part);
    view.begin -= part->shape.back();
  }
  return std::nullopt;
}

}  // namespace

std::optional<View> look_through_layout(const View& view) {
  const Op* op = view.tensor->producer();
  if (!op || !op->is_checked || view.tensor->rank() == 0) return std::nullopt;
  if (keeps_rows(*op)) return view.on(op->input(0));
  std::vector<Walk> walks;
  switch (op->code) {
    case OpCode::SPLIT:
    case OpCode::SPLIT_V:
    case OpCode::UNPACK:
      return through_parts(view, *op);
    case OpCode::CONCATENATION:
      return through_concatenation(view, *op);
    case OpCode::SLICE:
    case OpCode::STRIDED_SLICE:
      if (const auto slicing = slicing_of(*op))
        for (const AxisSlice& slice : slicing->axes) walks.push_back({walks.size(), slice});
      break;
    case OpCode::TRANSPOSE:
      if (const auto order = constant_ints(op->input(1)))
        for (int64_t axis : *order) walks.push_back(all_of_axes(*op->input(0))[normalize_axis(axis, order->size())]);
      break;
    default:
      break;
  }
  return walks.empty() ? std::nullopt : map_view(view, op->input(0), walks);
}

Tensor* skip_reshapes(Tensor* tensor) {
  while (tensor->producer() && keeps_rows(*tensor->producer())) tensor = tensor->producer()->input(0);
  return tensor;
}

bool same_rows(const Tensor& operand, const Tensor& result) {
  return same_columns(operand, result) && shapes_fit(row_dims(operand), row_dims(result));
}

}  // namespace circleopt
