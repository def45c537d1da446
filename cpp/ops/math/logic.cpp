// Comparisons, logical operators, and selection by a condition.
#include <cstring>

#include "ops/core/broadcast.h"
#include "ops/core/fixed_point.h"
#include "ops/core/numbers.h"
#include "ops/core/operands.h"
#include "ops/math/integer_params.h"

namespace circleopt {
namespace {

// A comparison is the set of outcomes for which it holds, so that one loop for each type serves all six.
enum Outcome : unsigned { kLess = 1, kEqual = 2, kGreater = 4, kUnordered = 8 };

template <class T>
Outcome outcome(const T& a, const T& b) {
  return a < b ? kLess : a == b ? kEqual : a > b ? kGreater : kUnordered;
}

const Broadcast& broadcast_of(Call& call) {
  return call.cached<Broadcast>(
      [&] { return std::make_shared<Broadcast>(call.in(0).shape, call.in(1).shape, call.out().shape); });
}

void check_bool(const Call& call, size_t index) {
  check(call.in(index).type == TensorType::BOOL, "operand ", index, " must be BOOL, not ", call.in(index).type);
}

void comparison_shape(Call& call) {
  const TensorType type = call.in(0).type;
  check_same_type(call.in(0), call.in(1));
  if (type != TensorType::BOOL && type != TensorType::STRING) check_number(type);
  call.set(0, broadcast(call.in(0).shape, call.in(1).shape), TensorType::BOOL);
}

const int64_t* comparable_ints(Call& call, size_t index) {
  const Value& value = call.in(index);
  const int64_t* stored = read_as<int64_t>(call, value);
  if (!is_quantized(call.in(0)) || !is_quantized(call.in(1))) return stored;
  const co_comparable_params params = comparable_params(value, call.in(1 - index));
  int64_t* scaled = call.scratch<int64_t>(value.count());
  std::transform(stored, stored + value.count(), scaled,
                 [&](int64_t x) { return co_comparable(&params, static_cast<int32_t>(x)); });
  return scaled;
}

void compare(Call& call, unsigned holds) {
  const Value &a = call.in(0), &b = call.in(1);
  const Broadcast& broadcast = broadcast_of(call);
  uint8_t* out = call.out().as<uint8_t>();
  const auto test = [=](auto x, auto y) { return (outcome(x, y) & holds) != 0; };
  if (is_float(a.type)) {
    broadcast.apply(read_as<float>(call, a), read_as<float>(call, b), out, test);
  } else if (a.type == TensorType::STRING) {
    const auto view = [](const std::string* handle) { return handle ? std::string_view(*handle) : ""; };
    broadcast.apply(a.as<const std::string*>(), b.as<const std::string*>(), out,
                    [&](const std::string* x, const std::string* y) { return test(view(x), view(y)); });
  } else {
    broadcast.apply(comparable_ints(call, 0), comparable_ints(call, 1), out, test);
  }
}

template <unsigned kHolds>
constexpr OpDef kComparison = {comparison_shape, [](Call& call) { compare(call, kHolds); }, kElementwise};

void logical_shape(Call& call) {
  check_bool(call, 0);
  comparison_shape(call);
}

template <int kTruthsNeeded>
void logical(Call& call) {
  broadcast_of(call).apply(call.in(0).as<uint8_t>(), call.in(1).as<uint8_t>(), call.out().as<uint8_t>(),
                           [](uint8_t a, uint8_t b) { return (a != 0) + (b != 0) >= kTruthsNeeded; });
}

void not_shape(Call& call) {
  check_bool(call, 0);
  call.set(0, call.in(0).shape);
}

void logical_not(Call& call) {
  const uint8_t* in = call.in(0).as<uint8_t>();
  std::transform(in, in + call.in(0).count(), call.out().as<uint8_t>(), [](uint8_t x) { return x == 0; });
}

// SELECT's condition may be a vector that runs along the first axis, where broadcasting would put it on the last.
Shape condition_shape(const Call& call) {
  Shape shape = call.in(0).shape;
  if (call.op.code == OpCode::SELECT && shape.size() == 1) shape.resize(std::max<size_t>(call.in(1).rank(), 1), 1);
  return shape;
}

void select_shape(Call& call) {
  check_bool(call, 0);
  const Value &condition = call.in(0), &a = call.in(1), &b = call.in(2);
  check_same_type(a, b);
  if (call.op.code == OpCode::SELECT_V2)
    return call.set(0, broadcast(condition.shape, broadcast(a.shape, b.shape)), a.type);
  // LiteRT lets single elements of any rank meet, and keeps the rank that the file gives.
  if (condition.count() == 1 && a.count() == 1 && b.count() == 1 && a.shape != b.shape)
    return call.set(0, Shape(call.op.output() ? call.op.output()->rank() : 0, 1), a.type);
  Shape shape = merge_shapes(a.shape, b.shape);
  if (condition.rank() == 1 && shape.size() > 1) {
    shape[0] = merge_shapes(condition.shape, {shape[0]})[0];
  } else if (condition.rank() > 0 && (condition.count() != 1 || a.count() != 1)) {
    shape = merge_shapes(condition.shape, shape);
  }
  call.set(0, shape, a.type);
}

void select(Call& call) {
  Value& out = call.out();
  const uint8_t* condition = call.in(0).as<uint8_t>();
  if (out.count() == 1) return copy_elements(call.in(*condition ? 1 : 2), 0, out, 0, 1);
  const Walk& walk = call.cached<Walk>([&] {
    const auto spread = [&](const Shape& shape) { return View(shape).broadcast_to(out.shape); };
    return std::make_shared<Walk>(
        Walk{spread(condition_shape(call)), spread(call.in(1).shape), spread(call.in(2).shape), View(out.shape)});
  });
  const size_t bytes = element_size(out.type);
  if (bytes == 0) return;
  const char *a = call.in(1).as<char>(), *b = call.in(2).as<char>();
  walk.elements([&](const Walk::Offsets& at) {
    const char* from = condition[at[0]] ? a + at[1] * bytes : b + at[2] * bytes;
    char* to = out.as<char>() + at[3] * bytes;
    bytes == 4 ? std::memcpy(to, from, 4) : std::memcpy(to, from, bytes);  // the usual size takes no call
  });
}

const RegisterOps kOps = {
    {OpCode::LESS, kComparison<kLess>},
    {OpCode::LESS_EQUAL, kComparison<kLess | kEqual>},
    {OpCode::GREATER, kComparison<kGreater>},
    {OpCode::GREATER_EQUAL, kComparison<kGreater | kEqual>},
    {OpCode::EQUAL, kComparison<kEqual>},
    {OpCode::NOT_EQUAL, kComparison<kLess | kGreater | kUnordered>},
    {OpCode::LOGICAL_AND, {logical_shape, logical<2>, kElementwise}},
    {OpCode::LOGICAL_OR, {logical_shape, logical<1>, kElementwise}},
    {OpCode::LOGICAL_NOT, {not_shape, logical_not, kElementwise}},
    {OpCode::SELECT, {select_shape, select}},
    {OpCode::SELECT_V2, {select_shape, select, kElementwise}},
};

}  // namespace
}  // namespace circleopt
