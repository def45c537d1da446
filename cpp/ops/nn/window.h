// A window that slides along one axis of an image, as in convolutions and pools.
#pragma once

#include <algorithm>

#include "ir/op.h"

namespace circleopt {

struct Window {
  // `input` and `size` may be unknown, and `output` then is. Sizes, strides and dilations below 1 are Errors.
  Window(Padding padding, int64_t input, int64_t size, int64_t stride, int64_t dilation = 1);

  // The taps of the window, from `first` up to `end`, that fall inside the input. Tap t reads origin + t * dilation.
  struct Taps {
    int64_t origin, first, end;
    int64_t count() const { return end - first; }
  };
  Taps at(int64_t position) const {
    const int64_t origin = position * stride - padding;
    const auto taps_before = [&](int64_t edge) {
      const int64_t distance = std::max<int64_t>(edge - origin, 0);
      return std::min(size, dilation == 1 ? distance : (distance + dilation - 1) / dilation);
    };
    return {origin, taps_before(0), taps_before(input)};
  }

  int64_t input, size, stride, dilation;
  int64_t output = kUnknown;
  int64_t padding = 0;  // before the first element
};

inline Padding padding_of(const Op& op) { return static_cast<Padding>(op.int_option("padding")); }

}  // namespace circleopt
