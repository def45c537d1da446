#include "ops/recurrent/stateful_cell.h"

namespace circleopt {
namespace {

bool is_writable(const Value& state) { return state.tensor && state.tensor->is_variable && !state.is_constant; }

}  // namespace

Sequence::Sequence(const Call& call, bool is_one_step) : time_major(is_one_step || call.op.int_option("time_major")) {
  const Shape& shape = call.in(0).shape;
  check_rank(call.in(0), is_one_step ? 2 : 3, "input");
  steps = is_one_step ? 1 : shape[!time_major];
  batch = is_one_step ? shape[0] : shape[time_major];
  width = shape.back();
  check(width != 0, "the input of shape ", shape, " has no features");
}

Shape with_width(const Call& call, int64_t width) {
  Shape shape = call.in(0).shape;
  shape.back() = width;
  return shape;
}

void Projection::prepare(const Call& call, size_t operand, int64_t max_rows) {
  const Value& weights = call.in(operand);
  outputs_ = weights.shape[0];
  depth_ = weights.shape[1];
  circleopt::prepare(weights_, call, weights, {outputs_, depth_});
  rounding_ = rounding_by_option(call, call.in(0), weights);
  if (rounding_ != Rounding::kNone) rounded_ = call.scratch<float>(max_rows * depth_);
}

void Projection::apply(const float* x, int64_t rows, float* y) const {
  weights_->multiply(0, round_rows(rounding_, x, rows * depth_, depth_, rounded_), rows, depth_, y, outputs_);
}

float* load_real_state(const Call& call, size_t operand) {
  float* state = call.scratch<float>(call.in(operand).count());
  load_reals(call.in(operand), state);
  return state;
}

void store_real_state(const Call& call, size_t operand, const float* state) {
  if (is_writable(call.in(operand))) store_reals(state, call.in(operand));
}

int16_t* load_centered_state(const Call& call, size_t operand) {
  return IntegerWeights::elements(call, call.in(operand));
}

void store_centered_state(const Call& call, size_t operand, const int16_t* state) {
  const Value& value = call.in(operand);
  if (!is_writable(value)) return;
  const int32_t zero_point = affine_of(value).zero_point;
  int32_t* stored = call.scratch<int32_t>(value.count());
  std::transform(state, state + value.count(), stored, [&](int16_t x) { return x + zero_point; });
  store_ints(value.type, stored, value.count(), value.data);
}

void activate(Activation activation, float* values, int64_t count) {
  if (activation == Activation::TANH) {
    for (int64_t i = 0; i < count; ++i) values[i] = std::tanh(values[i]);
  } else if (activation == Activation::SIGN_BIT) {
    for (int64_t i = 0; i < count; ++i) values[i] = std::signbit(values[i]);
  } else {
    add_bias_and_clamp(values, count, count, nullptr, activation_range(activation));
  }
}

const int32_t* integer_bias(const Call& call, size_t operand) {
  if (!call.has(operand)) return nullptr;
  check(call.in(operand).type == TensorType::INT32, "operand ", operand, " must be INT32, not ", call.in(operand).type);
  return call.in(operand).as<int32_t>();
}

}  // namespace circleopt
