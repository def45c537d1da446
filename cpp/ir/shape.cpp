#include "ir/shape.h"

#include <algorithm>

#include "support/error.h"

namespace circleopt {

bool is_static(const Shape& shape) {
  return std::all_of(shape.begin(), shape.end(), [](int64_t dim) { return dim >= 0; });
}

bool same_shape(const Shape& a, const Shape& b) { return std::equal(a.begin(), a.end(), b.begin(), b.end(), same_dim); }
bool shapes_fit(const Shape& a, const Shape& b) { return std::equal(a.begin(), a.end(), b.begin(), b.end(), dims_fit); }

int64_t element_count(const Shape& shape, size_t first, size_t last) {
  constexpr int64_t kMaximum = int64_t{1} << 55;  // leaves room to count the bits
  int64_t count = 1;
  bool unknown = false, empty = false;
  for (size_t i = first; i < std::min(last, shape.size()); ++i) {
    unknown |= shape[i] < 0;
    empty |= shape[i] == 0;
    if (shape[i] > 0 && (__builtin_mul_overflow(count, shape[i], &count) || count > kMaximum))
      fail("the shape ", shape, " has too many elements");
  }
  return empty ? 0 : unknown ? kUnknown : count;
}

size_t normalize_axis(int64_t axis, size_t rank) {
  const auto count = static_cast<int64_t>(rank);
  check(axis >= -count && axis < count, "axis ", axis, " is out of range for rank ", rank);
  return axis < 0 ? axis + count : axis;
}

Shape broadcast(const Shape& a, const Shape& b) {
  Shape out = a.size() >= b.size() ? a : b;
  const Shape& shorter = a.size() >= b.size() ? b : a;
  for (size_t i = 0; i < shorter.size(); ++i) {
    int64_t& dim = out[out.size() - shorter.size() + i];
    const int64_t other = shorter[i];
    if (other == 1 || other == dim) continue;
    check(dim == 1 || dims_fit(dim, other), "the shapes ", a, " and ", b, " do not broadcast");
    dim = dim == 1 || other >= 0 ? other : dim >= 0 ? dim : kUnknown;
  }
  return out;
}

}  // namespace circleopt
