// Operators that pick or move the rows, columns and blocks of an image, as GATHER and TRANSPOSE.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "ir/constants.h"
#include "targets/kernel_list.h"
#include "targets/legalize/rules.h"

namespace circleopt {
namespace {

using enum BuiltinOperator;

constexpr int64_t kLongestAxis = 1 << 20;

std::vector<int64_t> positions(const Tensor* x, size_t axis) {
  require(static_shape(x)[axis] <= kLongestAxis, "its axis is longer than ", kLongestAxis);
  std::vector<int64_t> all(x->shape[axis]);
  std::iota(all.begin(), all.end(), 0);
  return all;
}

Tensor* picked(Builder& b, Tensor* x, size_t axis, const std::vector<int64_t>& indices) {
  return indices == positions(x, axis) ? x : b.op(GATHER, {x, b.ints(indices)}, {{"axis", axis}});
}

Outcome reverse(const Op& op, Rewriter& b) {
  Tensor* x = op.input(0);
  for (int64_t given : constant_operand(op, 1)) {
    const size_t axis = normalize_axis(given, x->rank());
    const std::vector<int64_t> forwards = positions(x, axis);
    x = picked(b, x, axis, {forwards.rbegin(), forwards.rend()});
  }
  return x;
}

Outcome mirror_pad(const Op& op, Rewriter& b) {
  if (!one_quantization(op).empty()) return skip();
  const std::vector<int64_t> paddings = constant_operand(op, 1);
  const int64_t skips_edge = static_cast<MirrorPadMode>(op.int_option("mode")) == MirrorPadMode::REFLECT;
  Tensor* x = op.input(0);
  for (size_t axis = 0; axis < x->rank(); ++axis) {
    const std::vector<int64_t> all = positions(x, axis);
    std::vector<int64_t> indices(all.rend() - skips_edge - paddings[2 * axis], all.rend() - skips_edge);
    indices.insert(indices.end(), all.begin(), all.end());
    indices.insert(indices.end(), all.rbegin() + skips_edge, all.rbegin() + skips_edge + paddings[2 * axis + 1]);
    x = picked(b, x, axis, indices);
  }
  return x;
}

// Where each row or column of a resized image comes from. Resizing the ramp 0, 1, 2 and so on tells, whatever the
// options are.
std::vector<float> sources_of(const Op& op, Builder& b, size_t axis) {
  const std::vector<int64_t> ramp = positions(op.input(0), axis);
  require(static_shape(op.output())[axis] <= kLongestAxis, "its axis is longer than ", kLongestAxis);
  Tensor* column = b.floats({ramp.begin(), ramp.end()}, {1, std::ssize(ramp), 1, 1});
  const Op* resize = b.add(op, {column, b.ints({op.output()->shape[axis], 1})}, {TensorInfo{}});
  const Array resized = evaluate_or_decline(*resize)[0];
  const std::span<const float> sources = resized.data.as<float>();
  return {sources.begin(), sources.end()};
}

Outcome resize(const Op& op, Rewriter& b) {
  Tensor* x = op.input(0);
  if (!one_quantization(op).empty() || (op.code == RESIZE_BILINEAR && x->type != TensorType::FLOAT32)) return skip();
  for (size_t axis : {1, 2}) {
    std::vector<int64_t> lower, upper;
    std::vector<float> fractions;
    for (float source : sources_of(op, b, axis)) {
      lower.push_back(static_cast<int64_t>(source));
      upper.push_back(std::min(lower.back() + 1, x->shape[axis] - 1));
      fractions.push_back(source - std::floor(source));
    }
    Tensor* first = picked(b, x, axis, lower);
    if (fractions == std::vector<float>(fractions.size())) {
      x = first;
      continue;
    }
    Shape along_axis(x->rank() - axis, 1);
    along_axis[0] = std::ssize(fractions);
    Tensor* rise = b.op(SUB, {picked(b, x, axis, upper), first});
    x = b.op(ADD, {first, b.op(MUL, {rise, b.floats(fractions, along_axis)})});
  }
  return x;
}

// DEPTH_TO_SPACE and SPACE_TO_DEPTH exchange the columns of blocks with the rows within a block.
Outcome move_depth(const Op& op, Rewriter& b) {
  const int64_t block = op.int_option("block_size");
  const Shape& deep = static_shape(op.code == DEPTH_TO_SPACE ? op.input(0) : op.output());
  Shape shape = {deep[0] * deep[1], deep[2], block, deep[3] / block};
  if (op.code == SPACE_TO_DEPTH) std::swap(shape[1], shape[2]);
  return b.reshape(b.transpose(b.reshape(op.input(0), shape), {0, 2, 1, 3}), static_shape(op.output()));
}

// One spatial axis at a time, the position within a block moves in front of the batch. The last axis goes first.
Outcome space_to_batch(const Op& op, Rewriter& b) {
  if (!one_quantization(op).empty()) return skip();
  const std::vector<int64_t> blocks = constant_operand(op, 1);
  std::vector<int64_t> paddings = constant_operand(op, 2);
  Tensor* x = op.input(0);
  paddings.insert(paddings.begin(), 2, 0);
  paddings.resize(2 * x->rank());
  if (paddings != std::vector<int64_t>(paddings.size()))
    x = b.op_like(*x, PAD, {x, b.ints(paddings, {std::ssize(x->shape), 2})});
  Shape shape = static_shape(x);
  for (size_t axis = blocks.size(); axis > 0; --axis) {
    const int64_t block = blocks[axis - 1];
    shape[axis] /= block;
    x = b.reshape(x, {element_count(shape, 0, axis + 1), block, element_count(shape, axis + 1)});
    x = b.transpose(x, {1, 0, 2});
    shape[0] *= block;
  }
  return b.reshape(x, shape);
}

Outcome batch_to_space(const Op& op, Rewriter& b) {
  if (!one_quantization(op).empty()) return skip();
  const std::vector<int64_t> blocks = constant_operand(op, 1);
  const std::vector<int64_t> crops = constant_operand(op, 2);
  Tensor* x = op.input(0);
  Shape shape = static_shape(x);
  for (size_t axis = 1; axis <= blocks.size(); ++axis) {
    const int64_t block = blocks[axis - 1];
    shape[0] /= block;
    x = b.reshape(x, {block, element_count(shape, 0, axis + 1), element_count(shape, axis + 1)});
    x = b.transpose(x, {1, 0, 2});
    shape[axis] *= block;
  }
  x = b.reshape(x, shape);
  for (size_t axis = 1; axis <= blocks.size(); ++axis)
    x = b.slice(x, axis, crops[2 * axis - 2], static_shape(op.output())[axis]);
  return x;
}

}  // namespace

std::vector<Rule> image_rules() {
  return {
      lowering_rule({REVERSE_V2}, reverse),
      lowering_rule({MIRROR_PAD}, mirror_pad),
      lowering_rule({RESIZE_BILINEAR, RESIZE_NEAREST_NEIGHBOR}, resize),
      lowering_rule({DEPTH_TO_SPACE, SPACE_TO_DEPTH}, move_depth),
      lowering_rule({SPACE_TO_BATCH_ND}, space_to_batch),
      lowering_rule({BATCH_TO_SPACE_ND}, batch_to_space),
  };
}

}  // namespace circleopt
