// Operators that change a shape, read one, or make a tensor from one.
#include <algorithm>
#include <cmath>

#include "ir/constants.h"
#include "ops/core/numbers.h"
#include "ops/core/operands.h"

namespace circleopt {
namespace {

// The dimension that a -1 stands for. `others` are the new shape's other dimensions.
int64_t remaining_dim(Shape from, const Shape& others) {
  Shape divisors;
  for (int64_t dim : others) {
    const auto same = is_symbol(dim) ? std::find(from.begin(), from.end(), dim) : from.end();
    same == from.end() ? divisors.push_back(dim) : void(from.erase(same));
  }
  if (!is_static(divisors)) return kUnknown;
  // An empty tensor leaves it open. TensorFlow then sets the zeros of both shapes aside.
  if (std::erase(divisors, 0) > 0) std::erase(from, 0);
  const auto unknown = std::partition(from.begin(), from.end(), [](int64_t dim) { return dim >= 0; });
  const int64_t known = element_count(from, 0, unknown - from.begin()), divisor = element_count(divisors);
  if (unknown == from.end() || known == 0) return known / divisor;
  return from.end() - unknown == 1 && known == divisor ? *unknown : kUnknown;
}

// Old files give the shape as an option, with [0] for a scalar, or only as the output's.
std::optional<Shape> requested_shape(Call& call) {
  if (call.has(1) && call.in(1).rank() == 1 && is_integer(call.in(1).type)) return known_dims(call, 1);
  const Shape option = call.op.ints_option("new_shape");
  if (!option.empty()) return option == Shape{0} && call.in(0).count() != 0 ? Shape() : option;
  if (call.has(1)) return known_dims(call, 1);
  return call.in(0).count() == 1 || !call.op.output() ? Shape() : call.op.output()->stored.declared();
}

void reshape_shape(Call& call) {
  const Value& in = call.in(0);
  const std::optional<Shape> requested = requested_shape(call);
  if (!requested && call.in(1).count() != 1) return call.set(0, unknown_shape(call.in(1)));
  Shape shape = requested.value_or(Shape{-1});
  for (int64_t dim : shape) check(dim >= -1 || is_symbol(dim), "the new shape holds the dimension ", dim);
  check(std::count(shape.begin(), shape.end(), -1) <= 1, "the new shape has more than one -1");
  // A lone symbol follows from the number of elements too.
  auto open = std::find(shape.begin(), shape.end(), -1);
  if (open == shape.end() && in.count() > 0 && std::count_if(shape.begin(), shape.end(), is_symbol) == 1)
    open = std::find_if(shape.begin(), shape.end(), is_symbol);
  if (open != shape.end()) {
    Shape others = shape;
    others.erase(others.begin() + (open - shape.begin()));
    *open = remaining_dim(in.shape, others);
  }
  if (!dims_fit(in.count(), element_count(shape))) fail(in.shape, " cannot be reshaped to ", requested.value_or(shape));
  call.set(0, shape);
}

void squeeze_shape(Call& call) {
  const Shape& from = call.in(0).shape;
  const std::vector<int64_t> axes = call.op.ints_option("squeeze_dims");
  if (axes.empty() && !is_static(from)) throw NeedsData();  // an unknown dimension may be 1
  std::vector<bool> named(from.size());
  for (int64_t axis : axes) named[normalize_axis(axis, from.size())] = true;
  Shape shape;
  for (size_t axis = 0; axis < from.size(); ++axis) {
    check(!named[axis] || dims_fit(from[axis], 1), "axis ", axis, " of ", from, " cannot be squeezed");
    if (axes.empty() ? from[axis] != 1 : !named[axis]) shape.push_back(from[axis]);
  }
  call.set(0, shape);
}

void expand_dims_shape(Call& call) {
  Shape shape = call.in(0).shape;
  if (!known_ints(call, 1)) return call.set(0, Shape(shape.size() + 1, kUnknown));
  shape.insert(shape.begin() + normalize_axis(call.scalar(1), shape.size() + 1), 1);
  call.set(0, shape);
}

void write_ints(const std::vector<int64_t>& values, Value& out) {
  for (int64_t value : values)
    check(out.type == TensorType::INT64 || value <= INT32_MAX, out.type, " cannot hold ", value);
  convert(TensorType::INT64, values.data(), out.type, out.data, out.count());
}

void shape_shape(Call& call) {
  const auto option = static_cast<TensorType>(call.op.int_option("out_type"));
  const TensorType type = option == TensorType::FLOAT32 ? call.out().type : option;  // FLOAT32: the option is absent
  call.set(0, {static_cast<int64_t>(call.in(0).rank())}, type == TensorType::INT64 ? type : TensorType::INT32);
}

void shape(Call& call) { write_ints(call.in(0).shape, call.out()); }
void rank_shape(Call& call) {
  call.in(0);
  call.set(0, {}, TensorType::INT32);
}
void rank(Call& call) { *call.out().as<int32_t>() = static_cast<int32_t>(call.in(0).rank()); }

void broadcast_args_shape(Call& call) {
  check_same_type(call.in(0), call.in(1));
  check(call.in(0).rank() == 1 && call.in(1).rank() == 1, "its operands must be vectors");
  const int64_t a = call.in(0).count(), b = call.in(1).count();
  call.set(0, {a < 0 || b < 0 ? kUnknown : std::max(a, b)}, index_type(call.in(0).type));
}

void broadcast_args(Call& call) { write_ints(broadcast(shape_operand(call, 0), shape_operand(call, 1)), call.out()); }

void fill_shape(Call& call) {
  check_one_element(call, 1);
  call.set(0, shape_operand(call, 0), call.in(1).type);
}

void fill(Call& call) {
  fill_elements(call.in(1).data, element_size(call.out().type), call.out().count(), call.out().data);
}

void zeros_like_shape(Call& call) { call.set(0, call.in(0).shape); }
void zeros_like(Call& call) { fill_zero(call.out(), call.out().data, call.out().count()); }

int64_t range_length(float start, float limit, float delta) {
  const float length = std::ceil(std::fabs((limit - start) / delta));
  check(length < 0x1p55f, "the range from ", start, " to ", limit, " by ", delta, " is too long");
  return static_cast<int64_t>(length);
}

int64_t range_length(int64_t start, int64_t limit, int64_t delta) {
  const auto distance = [](int64_t a, int64_t b) { return uint64_t(std::max(a, b)) - uint64_t(std::min(a, b)); };
  const uint64_t length = start == limit ? 0 : (distance(start, limit) - 1) / distance(delta, 0) + 1;
  check(length <= INT64_MAX, "the range from ", start, " to ", limit, " by ", delta, " is too long");
  return static_cast<int64_t>(length);
}

template <class T>
T number(Call& call, size_t index) {
  T value;
  convert(call.in(index).type, call.data(index).data, kTypeOf<T>, &value, 1);
  return value;
}

template <class T>
int64_t checked_range_length(Call& call) {
  const T start = number<T>(call, 0), limit = number<T>(call, 1), delta = number<T>(call, 2);
  check(delta != 0 && (delta > 0 ? start <= limit : start >= limit), "steps of ", delta, " do not lead from ", start,
        " to ", limit);
  return range_length(start, limit, delta);
}

void range_shape(Call& call) {
  check_number(call.in(0).type);
  bool known = true;
  for (size_t i = 0; i < 3; ++i) {
    check_same_type(call.in(0), call.in(i));
    check_one_element(call, i);
    known &= call.in(i).has_data;
  }
  const bool real = is_float(call.in(0).type);
  if (known) return call.set(0, {real ? checked_range_length<float>(call) : checked_range_length<int64_t>(call)});
  const bool counts = !real && known_ints(call, 0) == Shape{0} && known_ints(call, 2) == Shape{1};
  call.set(0, counts && call.in(1).rank() <= 1 && call.in(1).count() == 1 ? shape_operand(call, 1) : Shape{kUnknown});
}

template <class T>
void count_up(Call& call) {
  T value = number<T>(call, 0);
  const T delta = number<T>(call, 2);
  write_as<T>(call, call.out(), [&](T* out) {
    for (int64_t i = 0; i < call.out().shape[0]; ++i, value = Plus()(value, delta)) out[i] = value;
  });
}

void range(Call& call) { is_float(call.out().type) ? count_up<float>(call) : count_up<int64_t>(call); }

const RegisterOps kOps = {
    {OpCode::RESHAPE, {reshape_shape, copy_input, kMovesData}},
    {OpCode::SQUEEZE, {squeeze_shape, copy_input, kMovesData}},
    {OpCode::EXPAND_DIMS, {expand_dims_shape, copy_input, kMovesData}},
    {OpCode::SHAPE, {shape_shape, shape}},
    {OpCode::RANK, {rank_shape, rank}},
    {OpCode::BROADCAST_ARGS, {broadcast_args_shape, broadcast_args}},
    {OpCode::FILL, {fill_shape, fill}},
    {OpCode::ZEROS_LIKE, {zeros_like_shape, zeros_like}},
    {OpCode::RANGE, {range_shape, range}},
};

}  // namespace
}  // namespace circleopt
