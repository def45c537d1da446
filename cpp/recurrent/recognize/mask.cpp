// Finds the mask behind a SELECT's condition, as mask.h describes.
//
//   m [batch] -> RESHAPE [batch, 1] -> TILE [batch, units] -> SELECT    =>    the mask m
#include "recurrent/recognize/mask.h"

#include <algorithm>

#include "support/decline.h"

namespace circleopt {
namespace {

using enum BuiltinOperator;

Shape without_ones(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

bool is_among(const Op* op, std::initializer_list<OpCode> codes) {
  return op && op->is_checked && std::find(codes.begin(), codes.end(), op->code) != codes.end();
}

}  // namespace

std::optional<Masked> as_masked(const Region& region) {
  const Op* op = region.op();
  if (!is_among(op, {SELECT, SELECT_V2}) || region != Region::whole(region.tensor) ||
      !same_rows(*op->input(1), *region.tensor))
    return std::nullopt;
  const Shape& shape = region.tensor->shape;
  Tensor* mask = op->input(0);
  // SELECT aligns a condition of rank 1 with the first axis, and every broadcast aligns it with the last.
  const bool is_by_first_axis = op->code == SELECT && mask->rank() == 1 && shape.size() == 2;
  if (!is_by_first_axis) {
    if (is_among(mask->producer(), {TILE, BROADCAST_TO})) mask = mask->producer()->input(0);
    if (mask->rank() && mask->shape.back() != 1) return std::nullopt;
  }
  if (!mask->ranked || !shapes_fit(without_ones(mask->shape), without_ones({shape.begin(), shape.end() - 1})))
    return std::nullopt;
  while (is_among(mask->producer(), {RESHAPE, EXPAND_DIMS, SQUEEZE})) mask = mask->producer()->input(0);
  return Masked{mask, origin_of(Region::whole(op->input(1))), op->input(2)};
}

void Needs::add_row(const Meaning& meaning) {
  require(meaning.is_repeated || meaning.is_zeroed,
          "its masked steps give neither zeros nor the last unmasked output, which starts as zeros");
  sequence_ = true;
  common_.is_repeated &= meaning.is_repeated;
  common_.is_zeroed &= meaning.is_zeroed;
  require(common_.is_repeated || common_.is_zeroed, "its masked steps give zeros in one output and repeat in another");
}

}  // namespace circleopt
