// RESIZE_NEAREST_NEIGHBOR and RESIZE_BILINEAR. Constant tables say where each row and each column comes from.
#include "ops/nn/resize.h"

#include "codegen/operators/parameters.h"

namespace circleopt::codegen {
namespace {

// Over the space [images, rows, columns], the result's pixel and the input's image.
Step over_resized_pixels(const Op& op, Lowering& out) {
  const Shape& shape = op.output()->shape;
  const int64_t image_size = element_count(op.input(0)->shape, 1);
  return {.space = {shape[0], shape[1], shape[2]},
          .accesses = {out.result(op.output()).at(View(shape).strides, shape[3]),
                       out.operand(op.input(0)).at({image_size}, image_size)}};
}

// A table with `width` entries for each index of axis 1 or 2.
template <class T>
Access table_along(size_t axis, TensorType type, std::vector<T> entries, int64_t width, Lowering& out) {
  std::vector<int64_t> strides(3);
  strides[axis] = width;
  return out.constant(axis == 1 ? "rows" : "columns", type, std::move(entries)).at(strides, width);
}

void resize_nearest(const Op& op, Lowering& out) {
  const View input(op.input(0)->shape);
  Step step = over_resized_pixels(op, out);
  for (size_t axis : {1, 2}) {
    const ResizeAxis places(op, input.shape[axis], op.output()->shape[axis]);
    std::vector<int32_t> offsets;
    for (int64_t i = 0; i < places.output; ++i)
      offsets.push_back(static_cast<int32_t>(places.nearest(i) * input.strides[axis]));
    step.accesses.push_back(table_along(axis, TensorType::INT32, offsets, 1, out));
  }
  step.code = text("memcpy($0, $1 + @2 + @3, ", input.shape[3], " * sizeof(", c_type(op.output()->type), "));");
  out.add(std::move(step));
}

void resize_bilinear(const Op& op, Lowering& out) {
  const View input(op.input(0)->shape);
  const co_type type = element_type(op.input(0)->type);
  Step step = over_resized_pixels(op, out);
  for (size_t axis : {1, 2}) {
    const ResizeAxis places(op, input.shape[axis], op.output()->shape[axis]);
    std::vector<int32_t> offsets;
    std::vector<float> shares;
    for (int64_t i = 0; i < places.output; ++i) {
      const ResizeAxis::Between between = places.between(i, type == CO_INT8 || type == CO_INT16);
      for (int64_t place : {between.low, between.high})
        offsets.push_back(static_cast<int32_t>(place * input.strides[axis]));
      shares.push_back(static_cast<float>(between.share));
    }
    step.accesses.push_back(table_along(axis, TensorType::INT32, offsets, 2, out));
    step.accesses.push_back(table_along(axis, TensorType::FLOAT32, shares, 1, out));
  }
  out.include("resize");
  step.code = text("co_bilinear_pixel(", spelled(type), ", $1, $2, @3, $4, @5, ", input.shape[3], ", $0);");
  out.add(std::move(step));
}

const RegisterEmitters kEmitters = {
    {OpCode::RESIZE_NEAREST_NEIGHBOR, resize_nearest},
    {OpCode::RESIZE_BILINEAR, resize_bilinear},
};

}  // namespace
}  // namespace circleopt::codegen
