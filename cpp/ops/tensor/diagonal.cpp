// Diagonals and bands of the matrices in a tensor's last two axes.
#include "ops/core/operands.h"

namespace circleopt {
namespace {

void write_diagonals(const Value& diagonals, Value& matrices) {
  View to(matrices.shape);
  to.strides.pop_back();
  ++to.strides.back();
  to.shape = diagonals.shape;
  copy_walk({View(diagonals.shape), to}, element_size(matrices.type), diagonals.data, matrices.data);
}

void diag_shape(Call& call) {
  check_rank_from(call.in(0), 1);
  call.set(0, joined(call.in(0).shape, {call.in(0).shape.back()}));
}

void diag(Call& call) {
  fill_zero(call.out(), call.out().data, call.out().count());
  write_diagonals(call.in(0), call.out());
}

void set_diag_shape(Call& call) {
  check_rank_from(call.in(0), 2);
  check_same_type(call.in(0), call.in(1));
  const Shape& shape = call.in(0).shape;
  Shape diagonals = sub_shape(shape, 0, shape.size() - 1);
  diagonals.back() = std::min(diagonals.back(), shape.back());
  check(shapes_fit(call.in(1).shape, diagonals), "the diagonals of ", shape, " cannot be ", call.in(1).shape);
  call.set(0, shape);
}

void set_diag(Call& call) {
  copy_input(call);
  write_diagonals(call.in(1), call.out());
}

void band_shape(Call& call) {
  check_rank_from(call.in(0), 2);
  for (size_t operand : {1, 2}) {
    check_integers(call, operand);
    check_one_element(call, operand);
  }
  call.set(0, call.in(0).shape);
}

void band(Call& call) {
  Value& out = call.out();
  const int64_t count = out.count(), rows = out.shape[out.rank() - 2], columns = out.shape.back();
  // A negative number of diagonals means all of them.
  const auto diagonals = [](int64_t given, int64_t all) { return given < 0 ? all : std::min(given, all); };
  const int64_t below = diagonals(call.scalar(1), rows), above = diagonals(call.scalar(2), columns);
  fill_zero(out, out.data, count);
  for (int64_t start = 0; start < count; start += columns) {
    const int64_t row = start / columns % rows;
    const int64_t first = std::max<int64_t>(row - below, 0), end = std::min(row + above + 1, columns);
    copy_elements(call.in(0), start + first, out, start + first, end - first);
  }
}

const RegisterOps kOps = {
    {OpCode::MATRIX_DIAG, {diag_shape, diag}},
    {OpCode::MATRIX_SET_DIAG, {set_diag_shape, set_diag}},
    {"MatrixBandPart", {band_shape, band}},
};

}  // namespace
}  // namespace circleopt
