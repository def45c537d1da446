#include "ops/core/operands.h"

#include <algorithm>
#include <cstring>

#include "ir/constants.h"
#include "ops/core/fixed_point.h"
#include "ops/core/numbers.h"
#include "support/limits.h"

namespace circleopt {

int64_t add_dims(int64_t a, int64_t b) {
  if (a == 0 || b == 0) return a + b;
  if (a < 0 || b < 0) return kUnknown;
  check(a <= INT64_MAX - b, "the sum of the dimensions ", a, " and ", b, " is too large");
  return a + b;
}

int64_t multiply_dims(int64_t a, int64_t b) { return a == 1 ? b : b == 1 ? a : element_count({a, b}); }

int64_t divide_dim(int64_t dim, int64_t divisor) {
  check(divisor > 0 && (dim < 0 || dim % divisor == 0), "a dimension of ", dim, " does not divide by ", divisor);
  return divisor == 1 ? dim : dim < 0 ? kUnknown : dim / divisor;
}

int64_t merge_dims(int64_t a, int64_t b) { return b >= 0 || a == kUnknown ? b : a; }

Shape merge_shapes(const Shape& a, const Shape& b) {
  check(shapes_fit(a, b), "the shapes ", a, " and ", b, " must be equal");
  Shape merged(a.size());
  std::transform(a.begin(), a.end(), b.begin(), merged.begin(), merge_dims);
  return merged;
}

Shape sub_shape(const Shape& shape, size_t first, size_t last) {
  last = std::min(last, shape.size());
  return Shape(shape.begin() + std::min(first, last), shape.begin() + last);
}

Shape joined(Shape a, const Shape& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

std::optional<std::vector<int64_t>> known_ints(Call& call, size_t index) {
  check_integers(call, index);
  if (call.in(index).has_data) return call.ints(index);
  auto values = known_dims(call, index);
  return values && std::none_of(values->begin(), values->end(), is_symbol) ? values : std::nullopt;
}

std::optional<std::vector<int64_t>> known_dims(Call& call, size_t index) {
  check_integers(call, index);
  const Value& value = call.in(index);
  if (value.has_data || (value.tensor && value.tensor->known_elements)) return call.dims(index);
  return std::nullopt;
}

Shape unknown_shape(const Value& dims) {
  const int64_t rank = dims.count();
  if (rank < 0) throw NeedsData();
  check(rank <= limits().rank, "its result has rank ", rank, ", and the limit `rank` is ", limits().rank);
  return Shape(rank, kUnknown);
}

Shape shape_operand(Call& call, size_t index) {
  check(call.in(index).rank() <= 1, "operand ", index, " must be a vector, not ", call.in(index).shape);
  const auto dims = known_dims(call, index);
  if (!dims) return unknown_shape(call.in(index));
  for (int64_t dim : *dims) check(dim >= 0 || is_symbol(dim), "operand ", index, " holds the dimension ", dim);
  return *dims;
}

void check_same_type(const Value& a, const Value& b) {
  check(a.type == b.type, "its operands must be of one type, not ", a.type, " and ", b.type);
}

void check_integers(const Call& call, size_t index) {
  check(is_integer(call.in(index).type), "operand ", index, " must hold integers, not ", call.in(index).type);
}

void check_one_element(const Call& call, size_t index) {
  check(dims_fit(call.in(index).count(), 1), "operand ", index, " must have one element, not ", call.in(index).shape);
}

void check_rank_from(const Value& value, size_t minimum) {
  check(value.rank() >= minimum, "it needs an operand of rank ", minimum, " or more, not ", value.shape);
}

TensorType index_type(TensorType type) {
  check(type == TensorType::INT32 || type == TensorType::INT64, "it gives INT32 or INT64, not ", type);
  return type;
}

void copy_elements(const Value& from, int64_t from_index, Value& to, int64_t to_index, int64_t count) {
  const size_t bytes = element_size(from.type);
  if (count > 0 && bytes > 0)
    std::memcpy(to.as<char>() + to_index * bytes, from.as<char>() + from_index * bytes, count * bytes);
}

void copy_input(Call& call) { copy_elements(call.in(0), 0, call.out(), 0, call.in(0).count()); }

void fill_zero(const Value& like, void* to, int64_t count) {
  check(like.type != TensorType::RESOURCE, "a RESOURCE has no zero");  // it would name some variable
  int64_t element[2] = {};                                             // as wide as the widest type
  if (is_quantized(like)) {
    const int32_t zero_point = affine_of(like).zero_point;
    store_ints(like.type, &zero_point, 1, element);
  }
  fill_elements(element, element_size(like.type), count, to);
}

Copies copy_of(const View& from) { return {{{from, View(from.shape)}}}; }

void run_copies(Call& call, Copies (*plan)(Call&)) {
  for (const Copy& copy : call.cached<Copies>([&] { return std::make_shared<Copies>(plan(call)); })) {
    Value& out = call.out(copy.output);
    copy_walk(copy.walk, element_size(out.type), call.in(copy.input).data, out.data);
  }
}

}  // namespace circleopt
