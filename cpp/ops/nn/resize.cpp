// RESIZE_NEAREST_NEIGHBOR and RESIZE_BILINEAR, on NHWC images. A quantized result keeps the input's scale.
#include "ops/nn/resize.h"

#include <cstring>

#include "ops/core/real.h"

namespace circleopt {
namespace {

void resize_shape(Call& call) {
  const Shape& shape = call.in(0).shape;
  check_rank(call.in(0), 4, "input");
  check(shape[1] != 0 && shape[2] != 0, "an empty image of shape ", shape, " cannot be resized");
  check_size(call.in(1), 2, "size");
  const bool is_known = call.in(1).has_data || (call.in(1).tensor && call.in(1).tensor->known_elements);
  const Shape size = is_known ? call.dims(1) : Shape(2, kUnknown);
  check(size.size() == 2, "the size must have 2 elements, not ", size.size());
  for (int64_t dim : size) check(dim > 0 || !call.in(1).has_data, "an image cannot be resized to the size ", dim);
  call.set(0, {shape[0], size[0], size[1], shape[3]});
}

ResizeAxis axis_of(const Call& call, size_t axis) { return {call.op, call.in(0).shape[axis], call.out().shape[axis]}; }

void resize_nearest(Call& call) {
  const Value &input = call.in(0), &out = call.out();
  if (out.byte_size() == 0) return;
  const ResizeAxis y = axis_of(call, 1), x = axis_of(call, 2);
  const size_t pixel = out.shape[3] * element_size(out.type);
  char* to = out.as<char>();
  for (int64_t line = 0; line < out.shape[0] * y.output; ++line) {
    const char* row = input.as<char>() + (line / y.output * y.input + y.nearest(line % y.output)) * x.input * pixel;
    for (int64_t column = 0; column < x.output; ++column, to += pixel)
      std::memcpy(to, row + x.nearest(column) * pixel, pixel);
  }
}

template <class T>
void interpolate(const Call& call, const T* from, T* to, bool fixed_point) {
  const ResizeAxis y = axis_of(call, 1), x = axis_of(call, 2);
  const int64_t channels = call.out().shape[3];
  for (int64_t line = 0; line < call.out().shape[0] * y.output; ++line) {
    const ResizeAxis::Between rows = y.between(line % y.output, fixed_point);
    const T* top = from + (line / y.output * y.input + rows.low) * x.input * channels;
    const T* bottom = top + (rows.high - rows.low) * x.input * channels;
    for (int64_t column = 0; column < x.output; ++column) {
      const ResizeAxis::Between columns = x.between(column, fixed_point);
      const auto across = [&](const T* row) {
        return row[columns.low * channels] * (1 - columns.share) + row[columns.high * channels] * columns.share;
      };
      for (int64_t i = 0; i < channels; ++i) {
        const double value = across(top + i) * (1 - rows.share) + across(bottom + i) * rows.share;
        *to++ = static_cast<T>(std::is_integral_v<T> ? std::round(value) : value);
      }
    }
  }
}

void resize_bilinear(Call& call) {
  const Value &input = call.in(0), &out = call.out();
  check(!call.op.int_option("align_corners") || !call.op.int_option("half_pixel_centers"),
        "align_corners and half_pixel_centers cannot both be set");
  if (out.count() == 0) return;
  if (!is_quantized_type(input.type)) {
    float* to = real_output(call, out);
    interpolate(call, real_input(call, input), to, false);
    return store_reals(to, out);
  }
  int32_t *from = call.scratch<int32_t>(input.count()), *to = call.scratch<int32_t>(out.count());
  load_ints(input.type, input.data, input.count(), from);
  interpolate(call, from, to, input.type != TensorType::UINT8);
  store_ints(out.type, to, out.count(), out.data);
}

const RegisterOps kOps = {
    {OpCode::RESIZE_NEAREST_NEIGHBOR, {resize_shape, resize_nearest}},
    {OpCode::RESIZE_BILINEAR, {resize_shape, resize_bilinear}},
};

}  // namespace

ResizeAxis::ResizeAxis(const OpInfo& op, int64_t input, int64_t output)
    : input(input),
      output(output),
      align_corners_(op.int_option("align_corners")),
      half_pixel_(op.int_option("half_pixel_centers")),
      from_span_(input - (align_corners_ && output > 1)),
      to_span_(output - (align_corners_ && output > 1)),
      scale_(static_cast<float>(from_span_) / static_cast<float>(to_span_)) {}

int64_t ResizeAxis::inside(double place) const {
  return std::clamp<int64_t>(static_cast<int64_t>(place), 0, input - 1);
}

int64_t ResizeAxis::nearest(int64_t index) const {
  const float place = (static_cast<float>(index) + (half_pixel_ ? 0.5f : 0)) * scale_;
  return inside(align_corners_ ? std::round(place) : std::floor(place));
}

ResizeAxis::Between ResizeAxis::between(int64_t index, bool fixed_point) const {
  double place = half_pixel_ ? (static_cast<float>(index) + 0.5f) * scale_ - 0.5f : static_cast<float>(index) * scale_;
  if (fixed_point) {
    const int64_t step = (1024 * from_span_ + to_span_ / 2) / to_span_;
    place = static_cast<double>(index * step + (half_pixel_ ? step / 2 - 512 : 0)) / 1024;
  }
  return {inside(std::floor(place)), inside(std::ceil(place)), place - std::floor(place)};
}

}  // namespace circleopt
