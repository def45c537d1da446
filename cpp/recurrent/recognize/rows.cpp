// Maps a region of a layout operator's result to the same elements of its operand, as rows.h shows.
//
//   x [2, 3, 8] -> TRANSPOSE -> UNPACK -> step 1    =>    rows 1 and 4 of x
#include "recurrent/recognize/rows.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "ir/constants.h"
#include "ops/tensor/slicing.h"

namespace circleopt {
namespace {

constexpr int64_t kMaxRows = 1 << 16;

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
  return op.code == RESHAPE || op.code == SQUEEZE || op.code == EXPAND_DIMS || op.code == CAST ||
         (op.code == PACK && op.inputs().size() == 1);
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
std::optional<Region> map_region(Region region, Tensor* source, std::vector<Walk> walks) {
  const Walk columns = walks.back();
  walks.pop_back();
  if (columns.axis + 1 != source->rank() || columns.slice.stride != 1 || columns.slice.begin < 0 ||
      source->shape.back() < 0 || columns.slice.size != region.tensor->shape.back())
    return std::nullopt;
  region.tensor = source;
  region.begin += columns.slice.begin;
  std::erase_if(walks, [&](const Walk& walk) { return source->shape[walk.axis] == 1 && walk.slice.size == 1; });
  if (std::is_sorted(walks.begin(), walks.end(), [](const Walk& a, const Walk& b) { return a.axis < b.axis; }) &&
      std::all_of(walks.begin(), walks.end(), [&](const Walk& w) { return w.slice.takes_all(source->shape[w.axis]); }))
    return region;

  int64_t count = 1;
  if (!is_static(source->shape)) return std::nullopt;
  for (const Walk& walk : walks) {
    if (walk.slice.size <= 0) return std::nullopt;
    count *= walk.slice.size;
  }
  if (region.rows.empty()) {
    if (count > kMaxRows) return std::nullopt;
    region.rows.resize(count);
    std::iota(region.rows.begin(), region.rows.end(), 0);
  }
  for (int64_t& row : region.rows) {
    int64_t rest = std::exchange(row, 0);
    for (auto walk = walks.rbegin(); walk != walks.rend(); rest /= walk->slice.size, ++walk)
      row += (walk->slice.begin + rest % walk->slice.size * walk->slice.stride) *
             element_count(source->shape, walk->axis + 1, source->rank() - 1);
  }
  return region;
}

// SPLIT, SPLIT_V and UNPACK: each result is the next stretch of one axis.
std::optional<Region> through_parts(const Region& region, const Op& op) {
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
    if (output == region.tensor) break;
    part.begin += part.size;
  }
  return map_region(region, source, walks);
}

std::optional<Region> through_concatenation(Region region, const Op& op) {
  if (normalize_axis(op.int_option("axis"), region.tensor->rank()) + 1 != region.tensor->rank()) return std::nullopt;
  for (Tensor* part : op.inputs()) {
    if (part->shape.back() < 0 || region.begin < 0) break;
    if (region.begin + region.width <= part->shape.back()) return region.on(part);
    region.begin -= part->shape.back();
  }
  return std::nullopt;
}

}  // namespace

const Op* Region::op() const {
  const Op* producer = tensor->producer();
  if (!producer || !producer->is_checked) return nullptr;
  return before_activation || producer->activation() == Activation::NONE ? producer : nullptr;
}

std::optional<Region> look_through_layout(const Region& region) {
  const Op* op = region.op();
  if (!op || region.tensor->rank() == 0) return std::nullopt;
  // A variable may have changed since the operator read it.
  for (size_t i = 0; i < std::min<size_t>(op->inputs().size(), 2); ++i)
    if (op->input(i) && op->input(i)->is_variable) return std::nullopt;
  if (keeps_rows(*op)) return region.on(op->input(0));
  std::vector<Walk> walks;
  switch (op->code) {
    case OpCode::SPLIT:
    case OpCode::SPLIT_V:
    case OpCode::UNPACK:
      return through_parts(region, *op);
    case OpCode::CONCATENATION:
      return through_concatenation(region, *op);
    case OpCode::SLICE:
    case OpCode::STRIDED_SLICE:
      if (const auto slicing = slicing_of(*op))
        for (const AxisSlice& slice : slicing->axes) walks.push_back({walks.size(), slice});
      break;
    case OpCode::TRANSPOSE:
      if (const auto order = constant_ints(op->input(1)))
        for (int64_t axis : *order) walks.push_back(all_of_axes(*op->input(0))[normalize_axis(axis, order->size())]);
      break;
    case OpCode::REVERSE_V2:
      if (const auto axes = constant_ints(op->input(1))) {
        walks = all_of_axes(*op->input(0));
        for (int64_t axis : *axes) {
          AxisSlice& slice = walks[normalize_axis(axis, walks.size())].slice;
          slice = {slice.size - 1, -1, slice.size};
        }
      }
      break;
    case OpCode::GATHER:
      if (const auto index = constant_int(op->input(1)); index && op->int_option("batch_dims") == 0) {
        walks = all_of_axes(*op->input(0));
        AxisSlice& slice = walks[normalize_axis(op->int_option("axis"), walks.size())].slice;
        if (*index < 0 || *index >= slice.size) return std::nullopt;
        slice = {*index, 1, 1};
      }
      break;
    default:
      break;
  }
  return walks.empty() ? std::nullopt : map_region(region, op->input(0), walks);
}

Tensor* skip_reshapes(Tensor* tensor) {
  while (tensor->producer() && keeps_rows(*tensor->producer())) tensor = tensor->producer()->input(0);
  return tensor;
}

Region origin_of(Region region) {
  while (std::optional<Region> inner = look_through_layout(region)) region = std::move(*inner);
  return region;
}

int64_t row_count(const Region& region) {
  if (!region.rows.empty()) return std::ssize(region.rows);
  const Shape dims = region.tensor->rank() ? row_dims(*region.tensor) : Shape();
  return dims.size() == 1 ? dims[0] : element_count(dims);
}

bool same_rows(const Tensor& operand, const Tensor& result) {
  return same_columns(operand, result) && shapes_fit(row_dims(operand), row_dims(result));
}

}  // namespace circleopt
