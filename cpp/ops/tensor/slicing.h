// What SLICE and STRIDED_SLICE take from their input, with masks, negative indices and clamping resolved.
#pragma once

#include "ir/op.h"

namespace circleopt {

struct AxisSlice {
  // Where the dimension is unknown, it is not clamped, and a negative one counts from the end: -1 is the last index.
  int64_t begin = 0;
  int64_t stride = 1;
  int64_t size = 0;     // may be unknown. All of an unknown dimension, in either direction, keeps its symbol
  bool shrunk = false;  // the output lacks this axis

  // It provably takes all of `dim`, in order.
  bool takes_all(int64_t dim) const { return begin == 0 && stride == 1 && same_dim(size, dim); }
};

struct Slicing {
  std::vector<AxisSlice> axes;  // one for each axis of the input
  Shape shape;                  // of the output: the sizes, less the shrunk axes, with 1 for each new axis
};

// Nothing for any other operator, for one that breaks its rule, or if a begin or a stride is not known before the model
// runs.
std::optional<Slicing> slicing_of(const Op& op);

}  // namespace circleopt
