// How the places along one axis of a resized image map to those of the original.
#pragma once

#include "ir/op.h"

namespace circleopt {

struct ResizeAxis {
  ResizeAxis(const OpInfo& op, int64_t input, int64_t output);

  int64_t nearest(int64_t index) const;

  struct Between {
    int64_t low, high;
    double share;  // of `high`
  };
  // With `fixed_point`, as in TFLite's kernels for signed integers, places are counted in 1024ths.
  Between between(int64_t index, bool fixed_point) const;

  int64_t input, output;

 private:
  int64_t inside(double place) const;

  bool align_corners_, half_pixel_;
  int64_t from_span_, to_span_;
  float scale_;
};

}  // namespace circleopt
