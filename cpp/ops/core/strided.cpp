#include "ops/core/strided.h"

#include <algorithm>
#include <cstring>

namespace circleopt {
namespace {

// With a size that is known at compile time, a memcpy is one move.
template <size_t kBytes>
void copy_rows(const Walk& walk, size_t element_bytes, const char* from, char* to) {
  const auto bytes = static_cast<int64_t>(kBytes ? kBytes : element_bytes);
  const int64_t length = walk.length(), from_step = walk.step(0) * bytes, to_step = walk.step(1) * bytes;
  walk.rows([=](const Walk::Offsets& at) {
    const char* source = from + at[0] * bytes;
    char* target = to + at[1] * bytes;
    if (from_step == bytes && to_step == bytes) {
      std::memcpy(target, source, length * bytes);
    } else {
      for (int64_t i = 0; i < length; ++i) std::memcpy(target + i * to_step, source + i * from_step, bytes);
    }
  });
}

}  // namespace

View::View(Shape dense) : shape(std::move(dense)), strides(shape.size(), 1) {
  element_count(shape);  // refuses an overflow
  for (size_t axis = shape.size(); axis > 1; --axis) strides[axis - 2] = strides[axis - 1] * shape[axis - 1];
}

View& View::narrow(size_t axis, int64_t begin, int64_t size, int64_t step) {
  if (size > 0) offset += begin * strides[axis];
  if (size > 1) strides[axis] *= step;
  shape[axis] = size;
  return *this;
}

View& View::permute(const std::vector<int64_t>& order) {
  const View old = *this;
  for (size_t axis = 0; axis < order.size(); ++axis) {
    shape[axis] = old.shape[order[axis]];
    strides[axis] = old.strides[order[axis]];
  }
  return *this;
}

View& View::broadcast_to(const Shape& target) {
  for (size_t axis = 0; axis < shape.size(); ++axis)
    if (shape[axis] == 1) strides[axis] = 0;
  strides.insert(strides.begin(), target.size() - shape.size(), 0);
  shape = target;
  return *this;
}

Walk::Walk(std::initializer_list<View> list) {
  const View* views = list.begin();
  const Shape& shape = views[0].shape;
  if (element_count(shape) == 0) {
    row_.size = 0;
    return;
  }
  for (size_t view = 0; view < list.size(); ++view) start_[view] = views[view].offset;
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] == 1) continue;
    Axis& inner = outer_.empty() ? row_ : outer_.back();
    Axis next = {shape[axis]};
    bool continues = true;
    for (size_t view = 0; view < list.size(); ++view) {
      next.strides[view] = views[view].strides[axis];
      continues &= next.strides[view] == inner.strides[view] * inner.size;
    }
    if (inner.size == 1) {
      inner = next;
    } else if (continues) {
      inner.size *= next.size;
    } else {
      outer_.push_back(next);
    }
  }
}

bool Walk::advance(int64_t* index, Offsets& at) const {
  for (const Axis& axis : outer_) {
    if (++*index < axis.size) {
      for (size_t view = 0; view < at.size(); ++view) at[view] += axis.strides[view];
      return true;
    }
    for (size_t view = 0; view < at.size(); ++view) at[view] -= axis.strides[view] * (axis.size - 1);
    *index++ = 0;
  }
  return false;
}

void copy_walk(const Walk& walk, size_t element_bytes, const void* from, void* to) {
  const auto copy = element_bytes == 4   ? copy_rows<4>
                    : element_bytes == 1 ? copy_rows<1>
                    : element_bytes == 2 ? copy_rows<2>
                                         : copy_rows<0>;
  if (element_bytes) copy(walk, element_bytes, static_cast<const char*>(from), static_cast<char*>(to));
}

void fill_elements(const void* element, size_t element_bytes, int64_t count, void* to) {
  const size_t total = count * element_bytes;
  if (total == 0) return;
  std::memcpy(to, element, element_bytes);
  for (size_t done = element_bytes; done < total; done *= 2)
    std::memcpy(static_cast<char*>(to) + done, to, std::min(done, total - done));
}

}  // namespace circleopt
