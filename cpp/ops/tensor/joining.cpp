// Joining tensors along an axis, and cutting them apart.
#include <cstring>

#include "ops/core/fixed_point.h"
#include "ops/core/numbers.h"
#include "ops/core/operands.h"

namespace circleopt {
namespace {

// Seen as matrices whose rows start at the axis, the parts lie side by side in the whole.
struct Rows {
  Rows(const Value& whole, size_t axis)
      : count(whole.count() ? element_count(whole.shape, 0, axis) : 0), bytes(count ? whole.byte_size() / count : 0) {}

  size_t width(const Value& part) const { return count ? part.byte_size() / count : 0; }
  void copy(const char* from, size_t from_step, char* to, size_t to_step, size_t length) const {
    for (int64_t row = 0; length > 0 && row < count; ++row)
      std::memcpy(to + row * to_step, from + row * from_step, length);
  }

  int64_t count;
  size_t bytes;
};

size_t axis_option(const Call& call, size_t rank) { return normalize_axis(call.op.int_option("axis"), rank); }

void concatenation_shape(Call& call) {
  Shape shape = call.in(0).shape;
  const size_t axis = axis_option(call, shape.size());
  for (size_t i = 1; i < call.inputs.size(); ++i) {
    check_same_type(call.in(0), call.in(i));
    const Shape& part = call.in(i).shape;
    bool fits = part.size() == shape.size();
    for (size_t j = 0; fits && j < shape.size(); ++j) {
      fits = j == axis || dims_fit(shape[j], part[j]);
      shape[j] = j == axis ? add_dims(shape[j], part[j]) : merge_dims(shape[j], part[j]);
    }
    check(fits, call.in(0).shape, " and ", call.in(i).shape, " cannot be joined along axis ", axis);
  }
  const Activation activation = call.op.activation();
  check(activation == Activation::NONE, "no runtime applies its fused activation ", activation);
  call.set(0, shape);
}

void pack_shape(Call& call) {
  Shape shape = call.in(0).shape;
  const auto count = static_cast<int64_t>(call.inputs.size());
  check(call.op.int_option("values_count") == count, "values_count must be the number of its operands, ", count);
  for (size_t i = 1; i < call.inputs.size(); ++i) {
    check_same_type(call.in(0), call.in(i));
    shape = merge_shapes(shape, call.in(i).shape);
  }
  shape.insert(shape.begin() + axis_option(call, shape.size() + 1), count);
  call.set(0, shape);
}

// A part's elements in the whole's scale. Empty if they are in it already.
std::vector<char> requantized(const Value& part, const Value& whole) {
  if (!is_quantized(whole) || !is_quantized(part) || same_quantization(*part.tensor, *whole.tensor)) return {};
  const Affine from = affine_of(part), to = affine_of(whole);
  const float scale = from.scale * (1 / to.scale), bias = static_cast<float>(-from.zero_point) * scale;
  std::vector<int32_t> values(part.count());
  load_ints(part.type, part.data, part.count(), values.data());
  for (int32_t& value : values)
    value = Affine{1, to.zero_point}.quantize(static_cast<float>(value) * scale + bias, range_of(whole.type));
  std::vector<char> bytes(part.byte_size());
  store_ints(part.type, values.data(), part.count(), bytes.data());
  return bytes;
}

void join(Call& call) {
  Value& whole = call.out();
  const Rows& rows = call.cached<Rows>([&] { return std::make_shared<Rows>(whole, axis_option(call, whole.rank())); });
  char* to = whole.as<char>();
  for (const Value* part : call.inputs) {
    const std::vector<char> scaled = requantized(*part, whole);
    const size_t width = rows.width(*part);
    rows.copy(scaled.empty() ? part->as<char>() : scaled.data(), width, to, rows.bytes, width);
    to += width;
  }
}

template <size_t kWhole, size_t (*kAxis)(Call&)>
void cut(Call& call) {
  const Value& whole = call.in(kWhole);
  const Rows& rows = call.cached<Rows>([&] { return std::make_shared<Rows>(whole, kAxis(call)); });
  const char* from = whole.as<char>();
  for (Value* part : call.outputs) {
    const size_t width = rows.width(*part);
    rows.copy(from, rows.bytes, part->as<char>(), width, width);
    from += width;
  }
}

int64_t part_count(const Call& call, std::string_view option) {
  const auto count = static_cast<int64_t>(call.outputs.size());
  if (call.op.code == OpCode::CUSTOM) return count;
  check(call.op.int_option(option) == count, option, " must be the number of its outputs, ", count);
  return count;
}

size_t unpack_axis(Call& call) { return axis_option(call, call.in(0).rank()); }
size_t split_axis(Call& call) { return normalize_axis(call.scalar(0), call.in(1).rank()); }
size_t split_v_axis(Call& call) { return normalize_axis(call.scalar(2), call.in(0).rank()); }

void unpack_shape(Call& call) {
  Shape shape = call.in(0).shape;
  const size_t axis = unpack_axis(call);
  const int64_t count = part_count(call, "num");
  check(dims_fit(shape[axis], count), "axis ", axis, " of ", shape, " does not have ", count, " parts");
  shape.erase(shape.begin() + axis);
  for (int64_t i = 0; i < count; ++i) call.set(i, shape);
}

void set_unknown_parts(Call& call, const Value& whole) {
  for (size_t i = 0; i < call.outputs.size(); ++i) call.set(i, Shape(whole.rank(), kUnknown), whole.type);
}

void split_shape(Call& call) {
  const int64_t count = part_count(call, "num_splits");
  if (!known_ints(call, 0)) return set_unknown_parts(call, call.in(1));
  Shape shape = call.in(1).shape;
  const size_t axis = split_axis(call);
  shape[axis] = divide_dim(shape[axis], count);
  for (int64_t i = 0; i < count; ++i) call.set(i, shape, call.in(1).type);
}

// Checks that the sizes add up to `dim`, of which one size of -1 takes the rest.
Shape resolved_sizes(Shape sizes, int64_t dim) {
  int64_t total = 0, *open = nullptr;
  for (int64_t& size : sizes) {
    check(size >= 0 || is_symbol(size) || (size == -1 && !open), "a part cannot have the size ", size);
    size == -1 ? void(open = &size) : void(total = add_dims(total, size));
  }
  const bool known = total >= 0 && dim >= 0;
  check(!known || total == dim || (open && total < dim), "parts of ", total, " in all do not make a dimension of ",
        dim);
  if (open) *open = known ? dim - total : total == 0 ? dim : kUnknown;
  return sizes;
}

void split_v_shape(Call& call) {
  const int64_t count = part_count(call, "num_splits");
  check(dims_fit(call.in(1).count(), count), "it has ", count, " outputs, but ", call.in(1).count(), " sizes");
  if (!known_ints(call, 2)) return set_unknown_parts(call, call.in(0));
  Shape shape = call.in(0).shape;
  const size_t axis = split_v_axis(call);
  const auto given = known_dims(call, 1);
  const Shape sizes = given ? resolved_sizes(*given, shape[axis]) : Shape(count, kUnknown);
  for (size_t i = 0; i < sizes.size(); ++i) {
    shape[axis] = sizes[i];
    call.set(i, shape);
  }
}

const RegisterOps kOps = {
    {OpCode::CONCATENATION, {concatenation_shape, join, kMovesAllOperands}},
    {OpCode::PACK, {pack_shape, join, kMovesAllOperands}},
    {OpCode::UNPACK, {unpack_shape, cut<0, unpack_axis>, kMovesData}},
    {OpCode::SPLIT, {split_shape, cut<1, split_axis>}},  // it moves data, but not that of its first operand
    {OpCode::SPLIT_V, {split_v_shape, cut<0, split_v_axis>, kMovesData}},
    {"SplitV", {split_v_shape, cut<0, split_v_axis>, kMovesData}},
};

}  // namespace
}  // namespace circleopt
