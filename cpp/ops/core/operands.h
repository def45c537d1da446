// What the rules and kernels of the tensor operators share: arithmetic on dimensions, checks, and planned copies.
#pragma once

#include <optional>

#include "ops/core/op.h"
#include "ops/core/strided.h"

namespace circleopt {

// These keep a symbol where they leave it as it is, and refuse an overflow.
int64_t add_dims(int64_t a, int64_t b);
int64_t multiply_dims(int64_t a, int64_t b);
int64_t divide_dim(int64_t dim, int64_t divisor);  // a remainder is an Error

// The best that is known of two dimensions or shapes which must be equal. Shapes that cannot be are an Error.
int64_t merge_dims(int64_t a, int64_t b);
Shape merge_shapes(const Shape& a, const Shape& b);

Shape sub_shape(const Shape& shape, size_t first, size_t last = SIZE_MAX);
Shape joined(Shape a, const Shape& b);

// Call::ints and Call::dims, with nothing in place of NeedsData.
std::optional<std::vector<int64_t>> known_ints(Call& call, size_t index);
std::optional<std::vector<int64_t>> known_dims(Call& call, size_t index);
// The shape that an operand spells, with kUnknown for what is not known yet. A negative dimension is an Error.
Shape shape_operand(Call& call, size_t index);
// A shape of unknown dimensions, one for each element of an operand.
Shape unknown_shape(const Value& dims);

void check_same_type(const Value& a, const Value& b);
void check_integers(const Call& call, size_t index);
void check_one_element(const Call& call, size_t index);
void check_rank_from(const Value& value, size_t minimum);
TensorType index_type(TensorType type);  // as given; an Error unless it is INT32 or INT64

// Gives `index` back. It is an Error unless it is from 0 to below `size`.
inline int64_t checked_index(int64_t index, int64_t size) {
  check(index >= 0 && index < size, "index ", index, " is out of range for a dimension of ", size);
  return index;
}

void copy_elements(const Value& from, int64_t from_index, Value& to, int64_t to_index, int64_t count);
void copy_input(Call& call);                                 // the kernel of an operator that changes only the shape
void fill_zero(const Value& like, void* to, int64_t count);  // with the zero point, if `like` has one

// A kernel that only copies, in walks that `kPlan` gives once for a set of shapes. Its shape rule must read every
// operand that the plan reads, so that the plan is made again when one changes.
struct Copy {
  Walk walk;  // from, to
  size_t input = 0, output = 0;
};
using Copies = std::vector<Copy>;
Copies copy_of(const View& from);  // to all of the output, in order
void run_copies(Call& call, Copies (*plan)(Call&));

template <Copies (*kPlan)(Call&)>
void copies(Call& call) {
  run_copies(call, kPlan);
}

}  // namespace circleopt
