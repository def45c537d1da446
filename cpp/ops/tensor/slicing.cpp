// SLICE and STRIDED_SLICE.
#include "ops/tensor/slicing.h"

#include <algorithm>

#include "ir/constants.h"
#include "ops/core/operands.h"

namespace circleopt {
namespace {

// An element of an operand. One that is not known is kUnknown, or the symbol of the dimension that it equals.
struct Index {
  int64_t value = kUnknown;
  bool known = false;

  bool is(int64_t number) const { return known && value == number; }
  bool is_symbol_of(int64_t dim) const { return !known && same_dim(value, dim); }
};
using Indices = std::vector<Index>;

struct Resolved : Slicing {
  bool exact = true;  // every begin and stride is known
};

Indices indices_of(const std::vector<int64_t>& values, bool may_hold_symbols) {
  Indices indices;
  indices.reserve(values.size());
  for (int64_t value : values) indices.push_back({value, !may_hold_symbols || !is_symbol(value)});
  return indices;
}

Indices read_indices(Call& call, size_t index) {
  if (call.in(index).has_data) return indices_of(call.ints(index), false);
  const auto dims = known_dims(call, index);
  return dims ? indices_of(*dims, true) : Indices(unknown_shape(call.in(index)).size());
}

Indices read_indices(const Op& op, size_t index) {
  const Tensor* tensor = op.input(index);
  check(tensor && tensor->ranked, "operand ", index, " is missing");
  if (const auto values = constant_ints(tensor)) return indices_of(*values, false);
  if (tensor->known_elements) return indices_of(*tensor->known_elements, true);
  return Indices(unknown_shape({.shape = tensor->shape}).size());
}

Resolved resolve_slice(const Shape& input, const Indices& begins, const Indices& sizes) {
  check(begins.size() == input.size() && sizes.size() == input.size(), "it needs a begin and a size for each axis of ",
        input);
  Resolved result;
  for (size_t axis = 0; axis < input.size(); ++axis) {
    const Index &begin = begins[axis], &size = sizes[axis];
    const int64_t dim = input[axis], min_begin = begin.known ? begin.value : 0;
    const int64_t min_size = size.known && size.value != -1 ? size.value : 0;
    check(min_begin >= 0 && min_size >= 0 && (dim < 0 || min_size <= dim - min_begin), "a slice of size ", size.value,
          " from ", begin.value, " is out of range for axis ", axis, " of ", input);
    const int64_t rest = begin.is(0) ? dim : begin.known && dim >= 0 ? dim - begin.value : kUnknown;
    result.exact &= begin.known;
    result.axes.push_back({begin.value, 1, size.is(-1) ? rest : size.value});
    result.shape.push_back(result.axes.back().size);
  }
  return result;
}

// Python's begin:end:stride, where a null bound is left out.
AxisSlice resolve_range(int64_t dim, const Index* begin, const Index* end, int64_t stride) {
  const bool forward = stride > 0;
  if (begin && !begin->known) return {0, stride, kUnknown};
  if (dim < 0) {
    const int64_t first = begin ? begin->value : forward ? 0 : -1;
    const bool to_the_end = !end || (forward && (end->is_symbol_of(dim) || (end->known && end->value >= INT32_MAX)));
    const bool all = to_the_end && ((first == 0 && stride == 1) || (first == -1 && stride == -1));
    return {first, stride, all ? dim : kUnknown};
  }
  const int64_t low = forward ? 0 : -1, high = forward ? dim : dim - 1;
  const auto place = [&](int64_t index) { return std::clamp(index < 0 ? index + dim : index, low, high); };
  const int64_t first = begin ? place(begin->value) : forward ? low : high;
  if (end && !end->known) return {first, stride, kUnknown};
  const int64_t distance = (end ? place(end->value) : forward ? high : low) - first;
  if (forward ? distance <= 0 : distance >= 0) return {0, stride, 0};
  return {first, stride, (distance + (forward ? -1 : 1)) / stride + 1};
}

AxisSlice resolve_index(int64_t dim, Index index) {
  if (!index.known || dim < 0) return {index.value, 1, 1, true};
  check(index.value >= -dim && index.value < dim, "index ", index.value, " is out of range for a dimension of ", dim);
  return {index.value < 0 ? index.value + dim : index.value, 1, 1, true};
}

// With the option `offset`, an end is a distance from the begin.
Index offset_end(int64_t dim, Index begin, Index distance) {
  if (begin.is(0)) return distance;
  if (!begin.known || !distance.known || (begin.value < 0 && dim < 0)) return {};
  const int64_t first = begin.value < 0 ? begin.value + dim : begin.value;
  int64_t end;
  check(!__builtin_add_overflow(first, distance.value, &end), "the end of a slice is out of range");
  return {end, true};
}

Resolved resolve_strided(const OpInfo& op, const Shape& input, const Indices& begins, const Indices& ends,
                         const Indices& strides) {
  const size_t count = begins.size();
  check(ends.size() == count && strides.size() == count, "its begins, ends and strides must be equally many");
  check(count <= 32, "it has ", count, " begins, and masks for only 32");
  const auto mask = [&](std::string_view name) { return op.int_option(name) & ((int64_t{1} << count) - 1); };
  const int64_t no_begin = mask("begin_mask"), no_end = mask("end_mask"), shrink = mask("shrink_axis_mask");
  const int64_t ellipsis = mask("ellipsis_mask"), new_axis = mask("new_axis_mask") & ~ellipsis;
  const bool offset = op.int_option("offset");
  check((ellipsis & (ellipsis - 1)) == 0, "it has more than one ellipsis");
  const size_t named = count - __builtin_popcountll(ellipsis | new_axis);
  check(named <= input.size(), "it slices ", named, " axes of ", input);

  Resolved result;
  const auto add = [&](AxisSlice axis) {
    result.axes.push_back(axis);
    if (!axis.shrunk) result.shape.push_back(axis.size);
  };
  const auto add_unnamed = [&] {
    for (size_t left = input.size() - named; left > 0; --left) add({0, 1, input[result.axes.size()]});
  };
  for (size_t i = 0; i < count; ++i) {
    if (ellipsis >> i & 1) {
      add_unnamed();
    } else if (new_axis >> i & 1) {
      result.shape.push_back(1);
    } else {
      const int64_t dim = input[result.axes.size()];
      const Index stride = strides[i];
      check(!stride.is(0), "a stride is 0");
      const Index* begin = no_begin >> i & 1 ? nullptr : &begins[i];
      const Index first = begin ? *begin : Index{stride.known && stride.value < 0 ? -1 : 0, true};
      const Index end = offset ? offset_end(dim, first, ends[i]) : ends[i];
      result.exact &= first.known && stride.known;
      add(shrink >> i & 1 ? resolve_index(dim, first)
          : stride.known  ? resolve_range(dim, begin, no_end >> i & 1 ? nullptr : &end, stride.value)
                          : AxisSlice{0, 1, kUnknown});
    }
  }
  if (!ellipsis) add_unnamed();
  return result;
}

// `source` is a Call or an Op.
template <class Source>
Resolved resolve(const OpInfo& op, const Shape& input, Source& source) {
  if (op.code == OpCode::SLICE) return resolve_slice(input, read_indices(source, 1), read_indices(source, 2));
  return resolve_strided(op, input, read_indices(source, 1), read_indices(source, 2), read_indices(source, 3));
}

void slice_shape(Call& call) { call.set(0, resolve(call.op, call.in(0).shape, call).shape); }

Copies plan_slice(Call& call) {
  const Resolved slicing = resolve(call.op, call.in(0).shape, call);
  if (!slicing.exact) throw NeedsData();
  View from(call.in(0).shape);
  size_t index = 0;
  for (const AxisSlice& axis : slicing.axes) from.narrow(index++, axis.begin, axis.size, axis.stride);
  return copy_of(from);
}

const RegisterOps kOps = {
    {OpCode::SLICE, {slice_shape, copies<plan_slice>, kMovesData}},
    {OpCode::STRIDED_SLICE, {slice_shape, copies<plan_slice>, kMovesData}},
};

}  // namespace

std::optional<Slicing> slicing_of(const Op& op) {
  const Tensor* input = op.input(0);
  if ((op.code != OpCode::SLICE && op.code != OpCode::STRIDED_SLICE) || !input || !input->ranked) return std::nullopt;
  try {
    const Resolved slicing = resolve(op, input->shape, op);
    if (slicing.exact) return slicing;
  } catch (const Error&) {  // it breaks its rule
  } catch (const NeedsData&) {
  }
  return std::nullopt;
}

}  // namespace circleopt
