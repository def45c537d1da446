// Operators that reorder or repeat elements. Each is a view of its input, copied out.
#include <algorithm>

#include "ops/core/operands.h"

namespace circleopt {
namespace {

// An operand's axes, which must differ, counted from the front.
std::vector<int64_t> distinct_axes(Call& call, size_t index) {
  std::vector<int64_t> axes = call.ints(index);
  std::vector<bool> seen(call.in(0).rank());
  for (int64_t& axis : axes) {
    axis = normalize_axis(axis, seen.size());
    check(!seen[axis], "axis ", axis, " is given twice");
    seen[axis] = true;
  }
  return axes;
}

void check_one_for_each_axis(const Call& call, size_t index) {
  check(dims_fit(call.in(index).count(), call.in(0).rank()), "operand ", index, " needs an element for each axis of ",
        call.in(0).shape);
}

void transpose_shape(Call& call) {
  check_one_for_each_axis(call, 1);
  if (!known_ints(call, 1)) return call.set(0, Shape(call.in(0).rank(), kUnknown));
  Shape shape;
  for (int64_t axis : distinct_axes(call, 1)) shape.push_back(call.in(0).shape[axis]);
  call.set(0, shape);
}

Copies plan_transpose(Call& call) { return copy_of(View(call.in(0).shape).permute(distinct_axes(call, 1))); }

void reverse_shape(Call& call) {
  check_integers(call, 1);
  if (call.in(1).has_data) distinct_axes(call, 1);
  call.set(0, call.in(0).shape);
}

Copies plan_reverse(Call& call) {
  View from(call.in(0).shape);
  for (int64_t axis : distinct_axes(call, 1)) from.narrow(axis, from.shape[axis] - 1, from.shape[axis], -1);
  return copy_of(from);
}

struct SequenceAxes {
  explicit SequenceAxes(const Call& call)
      : batch(normalize_axis(call.op.int_option("batch_dim"), call.in(0).rank())),
        time(normalize_axis(call.op.int_option("seq_dim"), call.in(0).rank())) {}
  size_t batch, time;
};

void reverse_sequence_shape(Call& call) {
  const Shape& shape = call.in(0).shape;
  const SequenceAxes axes(call);
  check(axes.batch != axes.time, "batch_dim and seq_dim must differ");
  check(shapes_fit(call.in(1).shape, {shape[axes.batch]}), "it needs a length for each sequence of ", shape, ", not ",
        call.in(1).shape);
  for (int64_t length : known_ints(call, 1).value_or(Shape()))
    check(length >= 0 && (shape[axes.time] < 0 || length <= shape[axes.time]), "the length ", length,
          " is out of range for axis ", axes.time, " of ", shape);
  call.set(0, shape);
}

Copies plan_reverse_sequence(Call& call) {
  const SequenceAxes axes(call);
  const View all(call.in(0).shape);
  Copies plan = copy_of(all);
  int64_t sequence = 0;
  for (int64_t length : call.ints(1)) {
    const View one = View(all).narrow(axes.batch, sequence++, 1);
    plan.push_back({{View(one).narrow(axes.time, length - 1, length, -1), View(one).narrow(axes.time, 0, length)}});
  }
  return plan;
}

void tile_shape(Call& call) {
  check_one_for_each_axis(call, 1);
  Shape shape = call.in(0).shape;
  const Shape repeats = shape_operand(call, 1);
  std::transform(shape.begin(), shape.end(), repeats.begin(), shape.begin(), multiply_dims);
  call.set(0, shape);
}

Copies plan_tile(Call& call) {
  if (call.out().count() == 0) return {};
  Shape once, repeated;
  for (size_t axis = 0; axis < call.in(0).rank(); ++axis) {
    const int64_t dim = call.in(0).shape[axis];
    once.insert(once.end(), {1, dim});
    repeated.insert(repeated.end(), {call.out().shape[axis] / dim, dim});
  }
  return copy_of(View(once).broadcast_to(repeated));
}

void broadcast_to_shape(Call& call) {
  const Shape& from = call.in(0).shape;
  Shape shape = shape_operand(call, 1);
  bool fits = from.size() <= shape.size();
  for (size_t i = 0; fits && i < from.size(); ++i) {
    int64_t& dim = shape[shape.size() - from.size() + i];
    if (from[i] < 0 || from[i] == 1) continue;
    fits = dims_fit(from[i], dim);
    if (fits) dim = from[i];
  }
  check(fits, from, " cannot be broadcast to ", shape);
  call.set(0, shape);
}

Copies plan_broadcast_to(Call& call) { return copy_of(View(call.in(0).shape).broadcast_to(call.out().shape)); }

int64_t block_size(const Call& call) {
  check(call.in(0).rank() == 4, "it needs an input of rank 4, not ", call.in(0).shape);
  const int64_t block = call.op.int_option("block_size");
  check(block > 0, "block_size must be positive, not ", block);
  return block;
}

void space_to_depth_shape(Call& call) {
  const int64_t block = block_size(call);
  const Shape& in = call.in(0).shape;
  call.set(0, {in[0], divide_dim(in[1], block), divide_dim(in[2], block), multiply_dims(in[3], block * block)});
}

Copies plan_space_to_depth(Call& call) {
  const int64_t block = block_size(call);
  const Shape& in = call.in(0).shape;
  return copy_of(View({in[0], in[1] / block, block, in[2] / block, block, in[3]}).permute({0, 1, 3, 2, 4, 5}));
}

void depth_to_space_shape(Call& call) {
  const int64_t block = block_size(call);
  const Shape& in = call.in(0).shape;
  call.set(0, {in[0], multiply_dims(in[1], block), multiply_dims(in[2], block), divide_dim(in[3], block * block)});
}

Copies plan_depth_to_space(Call& call) {
  const int64_t block = block_size(call);
  const Shape& in = call.in(0).shape;
  return copy_of(View({in[0], in[1], in[2], block, block, in[3] / block / block}).permute({0, 1, 3, 2, 4, 5}));
}

constexpr OpDef kBroadcastTo = {broadcast_to_shape, copies<plan_broadcast_to>, kMovesData};

const RegisterOps kOps = {
    {OpCode::TRANSPOSE, {transpose_shape, copies<plan_transpose>, kMovesData}},
    {OpCode::REVERSE_V2, {reverse_shape, copies<plan_reverse>, kMovesData}},
    {OpCode::REVERSE_SEQUENCE, {reverse_sequence_shape, copies<plan_reverse_sequence>, kMovesData}},
    {OpCode::TILE, {tile_shape, copies<plan_tile>, kMovesData}},
    {OpCode::BROADCAST_TO, kBroadcastTo},
    {"BroadcastTo", kBroadcastTo},
    {OpCode::SPACE_TO_DEPTH, {space_to_depth_shape, copies<plan_space_to_depth>, kMovesData}},
    {OpCode::DEPTH_TO_SPACE, {depth_to_space_shape, copies<plan_depth_to_space>, kMovesData}},
};

}  // namespace
}  // namespace circleopt
