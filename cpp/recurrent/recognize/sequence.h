// Sequences of rank 3: how one is made from steps, and the transposes and reversals that a layer can do by itself.
//
//   x -> UNPACK -> x2, x1, x0, as the steps of a layer    =>    x -> REVERSE_V2
//   x -> TRANSPOSE -> REVERSE_V2 -> layer                 =>    x -> a batch-major, backward layer
#pragma once

#include "recurrent/recognize/rows.h"
#include "rewrite/builder.h"

namespace circleopt {

// How a sequence follows from `source`.
struct Arrangement {
  Tensor* source;
  size_t time_axis;  // of the source
  bool is_reversed = false;
  int operator_count = 0;
};

// Looks through every operator that exchanges time and batch, or reverses time.
Arrangement arrangement_of(Tensor* sequence, size_t time_axis);
// The sequence that `arrangement` describes, with its time along `time_axis`.
Tensor* arranged(Builder& builder, const Arrangement& arrangement, size_t time_axis);

Tensor* reverse_steps(Builder& builder, Tensor* time_major);

// A reshape, which is declined where it would need two unknown dimensions.
Tensor* regroup(Builder& builder, Tensor* x, const Shape& shape);

// A tensor with the elements of the region.
Tensor* materialize(Builder& builder, const Region& region);

// Those rows of `source`, as [steps, rows / steps, columns].
Tensor* pick_rows(Builder& builder, Tensor* source, const std::vector<int64_t>& rows, int64_t steps);

// The steps' rows, one below the other, as [steps, batch, width].
Tensor* stack_steps(Builder& builder, const std::vector<Region>& steps);

// The sequence whose UNPACK gives these steps, in order or backwards.
std::optional<Arrangement> unpacked_sequence(const std::vector<Tensor*>& steps);

}  // namespace circleopt
