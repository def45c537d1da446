// Operators that add margins to a tensor, or crop them.
#include "ops/core/operands.h"

namespace circleopt {
namespace {

// The elements before and after each of some axes.
class Margins {
 public:
  Margins(Call& call, size_t operand, size_t axes) : sizes_(2 * axes, kUnknown) {
    const Shape wanted = {static_cast<int64_t>(axes), 2};
    check(shapes_fit(call.in(operand).shape, wanted), "operand ", operand, " must have the shape ", wanted, ", not ",
          call.in(operand).shape);
    const auto known = known_dims(call, operand);
    if (!known) return;
    sizes_ = *known;
    for (int64_t size : sizes_) check(size >= 0 || is_symbol(size), "a margin cannot be ", size);
  }
  int64_t before(size_t axis) const { return sizes_[2 * axis]; }
  int64_t after(size_t axis) const { return sizes_[2 * axis + 1]; }
  int64_t both(size_t axis) const { return add_dims(before(axis), after(axis)); }

  // The part of `outer` that lies within the margins, which start at its axis `first`.
  View inside(const Shape& outer, size_t first = 0) const {
    View view(outer);
    for (size_t axis = 0; axis < sizes_.size() / 2; ++axis)
      view.narrow(first + axis, before(axis), outer[first + axis] - both(axis));
    return view;
  }

 private:
  std::vector<int64_t> sizes_;
};

Margins paddings(Call& call) { return {call, 1, call.in(0).rank()}; }

void pad_shape(Call& call) {
  if (call.has(2)) {
    check_same_type(call.in(0), call.in(2));
    check_one_element(call, 2);
  }
  const Margins margins = paddings(call);
  Shape shape = call.in(0).shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) shape[axis] = add_dims(shape[axis], margins.both(axis));
  call.set(0, shape);
}

Copies plan_pad(Call& call) { return {{{View(call.in(0).shape), paddings(call).inside(call.out().shape)}}}; }

void pad(Call& call) {
  Value& out = call.out();
  if (call.has(2)) {
    fill_elements(call.in(2).data, element_size(out.type), out.count(), out.data);
  } else {
    fill_zero(out, out.data, out.count());
  }
  run_copies(call, plan_pad);
}

// How many elements at an edge are not mirrored.
int64_t mirror_gap(const Call& call) {
  return static_cast<MirrorPadMode>(call.op.int_option("mode")) == MirrorPadMode::REFLECT;
}

void mirror_pad_shape(Call& call) {
  const Margins margins = paddings(call);
  const Shape& shape = call.in(0).shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t widest = std::max(margins.before(axis), margins.after(axis));
    check(widest <= 0 || shape[axis] < 0 || widest <= shape[axis] - mirror_gap(call), "axis ", axis, " of ", shape,
          " is too short to mirror ", widest, " elements");
  }
  pad_shape(call);
}

// The filled part of the output grows axis by axis, by mirroring itself.
void mirror_pad(Call& call) {
  Value& out = call.out();
  const Margins margins = paddings(call);
  const int64_t gap = mirror_gap(call);
  const size_t bytes = element_size(out.type);
  if (out.count() == 0) return;
  View filled = margins.inside(out.shape);
  copy_walk({View(filled.shape), filled}, bytes, call.in(0).data, out.data);
  for (size_t axis = 0; axis < out.rank(); ++axis) {
    const int64_t before = margins.before(axis), end = before + filled.shape[axis];
    filled.narrow(axis, -before, out.shape[axis]);
    const auto mirror = [&](int64_t from, int64_t to, int64_t size) {
      copy_walk({View(filled).narrow(axis, from, size, -1), View(filled).narrow(axis, to, size)}, bytes, out.data,
                out.data);
    };
    mirror(2 * before - 1 + gap, 0, before);
    mirror(end - 1 - gap, end, margins.after(axis));
  }
}

// SPACE_TO_BATCH_ND and its inverse. The spatial axes follow the batch axis.
struct Blocks {
  explicit Blocks(Call& call) : sizes(shape_operand(call, 1)), margins(call, 2, sizes.size()) {
    check_rank_from(call.in(0), sizes.size() + 1);
    check(element_count(sizes) != 0, "a block cannot have the shape ", sizes);
  }

  // The shape with margins of the spatial form, from the shape of the batched form.
  Shape spatial_shape(Shape shape) const {
    const int64_t count = element_count(sizes);
    shape[0] = count < 0 ? kUnknown : divide_dim(shape[0], count);
    for (size_t i = 0; i < sizes.size(); ++i) shape[i + 1] = multiply_dims(shape[i + 1], sizes[i]);
    return shape;
  }

  // The spatial form's elements, in the order of the batched form: block axes first.
  View in_batched_order(const Shape& spatial) const {
    View view(spatial);
    const std::vector<int64_t> strides = view.strides;
    for (size_t i = 0; i < sizes.size(); ++i) view.narrow(i + 1, 0, spatial[i + 1] / sizes[i], sizes[i]);
    view.shape = joined(sizes, view.shape);
    view.strides = joined(sub_shape(strides, 1, sizes.size() + 1), view.strides);
    return view;
  }

  Shape sizes;
  Margins margins;
};

void space_to_batch_shape(Call& call) {
  const Blocks blocks(call);
  Shape shape = call.in(0).shape;
  for (size_t i = 0; i < blocks.sizes.size(); ++i) {
    const int64_t size = blocks.sizes[i];
    shape[0] = multiply_dims(shape[0], size);
    shape[i + 1] = size < 0 ? kUnknown : divide_dim(add_dims(shape[i + 1], blocks.margins.both(i)), size);
  }
  call.set(0, shape);
}

void space_to_batch(Call& call) {
  Value& out = call.out();
  if (out.count() == 0) return;
  const Blocks blocks(call);
  const Shape spatial = blocks.spatial_shape(out.shape);
  const size_t bytes = element_size(out.type);
  char* padded = call.scratch<char>(out.byte_size());
  fill_zero(out, padded, out.count());
  copy_walk({View(call.in(0).shape), blocks.margins.inside(spatial, 1)}, bytes, call.in(0).data, padded);
  const View ordered = blocks.in_batched_order(spatial);
  copy_walk({ordered, View(ordered.shape)}, bytes, padded, out.data);
}

void batch_to_space_shape(Call& call) {
  const Blocks blocks(call);
  Shape shape = blocks.spatial_shape(call.in(0).shape);
  for (size_t i = 0; i < blocks.sizes.size(); ++i) {
    const int64_t crop = blocks.margins.both(i);
    int64_t& dim = shape[i + 1];
    check(dim < 0 || crop <= dim, "a dimension of ", dim, " cannot be cropped by ", crop);
    if (crop != 0) dim = crop < 0 || dim < 0 ? kUnknown : dim - crop;
  }
  call.set(0, shape);
}

void batch_to_space(Call& call) {
  const Value& in = call.in(0);
  if (call.out().count() == 0) return;
  const Blocks blocks(call);
  const Shape spatial = blocks.spatial_shape(in.shape);
  const size_t bytes = element_size(in.type);
  char* uncropped = call.scratch<char>(in.byte_size());
  const View ordered = blocks.in_batched_order(spatial);
  copy_walk({View(ordered.shape), ordered}, bytes, in.data, uncropped);
  copy_walk({blocks.margins.inside(spatial, 1), View(call.out().shape)}, bytes, uncropped, call.out().data);
}

const RegisterOps kOps = {
    {OpCode::PAD, {pad_shape, pad}},
    {OpCode::PADV2, {pad_shape, pad}},
    {OpCode::MIRROR_PAD, {mirror_pad_shape, mirror_pad, kMovesData}},
    {OpCode::SPACE_TO_BATCH_ND, {space_to_batch_shape, space_to_batch}},
    {OpCode::BATCH_TO_SPACE_ND, {batch_to_space_shape, batch_to_space}},
};

}  // namespace
}  // namespace circleopt
