#include "ops/nn/window.h"

namespace circleopt {

Window::Window(Padding kind, int64_t input, int64_t size, int64_t stride, int64_t dilation)
    : input(input), size(size), stride(stride), dilation(dilation) {
  constexpr int64_t kMaximum = std::numeric_limits<int32_t>::max();
  check(stride >= 1 && stride <= kMaximum, "a stride must be positive, not ", stride);
  check(dilation >= 1 && dilation <= kMaximum, "a dilation must be positive, not ", dilation);
  check(size != 0 && size <= kMaximum, "a window cannot have the size ", size);
  if (stride == 1 && (kind == Padding::SAME || size == 1)) output = input;  // with its symbol
  if (input < 0 || size < 0) return;
  const int64_t span = (size - 1) * dilation + 1;
  output = (input + stride - (kind == Padding::SAME ? 1 : span)) / stride;
  check(output >= 0, "a window that spans ", span, " does not fit in an input of size ", input);
  padding = std::max<int64_t>((output - 1) * stride + span - input, 0) / 2;
}

}  // namespace circleopt
