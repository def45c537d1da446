// The integer arithmetic with which loops index their sequences.
#pragma once

#include "ir/op.h"

namespace circleopt {

// `scale * base + offset`, where `base` is an integer tensor of one element, or null for a constant.
struct Index {
  const Tensor* base = nullptr;
  int64_t scale = 0, offset = 0;

  bool is(int64_t constant) const { return !base && offset == constant; }
  Index operator+(int64_t step) const { return {base, scale, offset + step}; }
  bool operator==(const Index&) const = default;
};

// One element of an integer tensor, followed back through packing, reshaping and arithmetic with constants.
std::optional<Index> index_of(const Tensor* tensor, size_t element = 0);

bool element_is(const Tensor* tensor, size_t element, int64_t constant);

// `sequence` with its row at `index` replaced by `row`, whose first dimension is 1.
struct RowUpdate {
  Tensor *sequence, *row;
  Index index;
};

// As the converter spells it: SLICE, SLICE and CONCATENATION, or DYNAMIC_UPDATE_SLICE.
std::optional<RowUpdate> match_row_update(const Op& op);

// The rule's `shape` for the result of `op`, with the dimensions that only its computed indices reveal.
void refine_by_indices(const Op& op, Shape& shape);

}  // namespace circleopt
