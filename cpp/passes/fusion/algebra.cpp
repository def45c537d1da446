#include "passes/fusion/algebra.h"

#include <algorithm>
#include <cmath>

namespace circleopt::algebra {
namespace {

// An initializer list would copy the operands, which may be large.
std::vector<Pattern> pair_of(Pattern a, Pattern b) {
  std::vector<Pattern> pair(2);
  pair[0] = std::move(a);
  pair[1] = std::move(b);
  return pair;
}

bool all_finite(std::span<const float> values) {
  return std::all_of(values.begin(), values.end(), [](float value) { return std::isfinite(value); });
}

}  // namespace

Pattern operator+(Pattern a, Pattern b) { return op(ADD, pair_of(std::move(a), std::move(b))); }
Pattern operator-(Pattern a, Pattern b) { return op(SUB, pair_of(std::move(a), std::move(b))); }
Pattern operator*(Pattern a, Pattern b) { return op(MUL, pair_of(std::move(a), std::move(b))); }
Pattern operator/(Pattern a, Pattern b) { return op(DIV, pair_of(std::move(a), std::move(b))); }
Pattern operator|(Pattern a, Pattern b) { return either(pair_of(std::move(a), std::move(b))); }
Pattern operator-(const Pattern& a) { return op(NEG, {a}) | a * scalar(-1); }

Pattern about(float value) { return scalar(value, 1e-5f * std::fabs(value)); }
Pattern times(const Pattern& a, float factor) { return a * about(factor) | a / about(1 / factor); }
Pattern product(const Pattern& a, const Pattern& b, const Pattern& c) { return a * b * c | a * c * b | b * c * a; }

Pattern square_of(Pattern a) {
  return op_among({SQUARE, POW, MUL}, {std::move(a)}).where([](const Tensor& result) {
    const Op& op = *result.producer();
    return op.code == SQUARE || (op.code == MUL ? op.input(0) == op.input(1) : uniform_float(op.input(1)) == 2.0f);
  });
}

void check_float(const Tensor& tensor) {
  if (tensor.type == TensorType::FLOAT32) return;
  if (tensor.is_quantized()) decline(quote(tensor.name), " is quantized");
  decline(quote(tensor.name), " is ", tensor.type, ", not FLOAT32");
}

std::span<const float> floats_of(const Tensor& constant) {
  check_float(constant);
  if (const auto values = constant_floats(&constant)) {
    if (values->empty()) decline(quote(constant.name), " is empty");
    return *values;
  }
  decline(quote(constant.name), constant.is_stored() ? " is sparse or compressed" : " is not a constant");
}

Tensor* finite_constant(Builder& builder, Floats values, Shape shape) {
  require(all_finite(values), "the new constant would not be finite");
  return builder.floats(std::move(values), std::move(shape));
}

Tensor* vector_constant(Builder& builder, Floats values) {
  const Shape shape = {static_cast<int64_t>(values.size())};
  return finite_constant(builder, std::move(values), shape);
}

bool keeps_shape(const Tensor& x, const Tensor& other) {
  return other.rank() <= x.rank() &&
         std::equal(other.shape.rbegin(), other.shape.rend(), x.shape.rbegin(),
                    [](int64_t dim, int64_t own) { return dim == 1 || same_dim(dim, own); });
}

Floats per_channel(const Tensor& constant, const Tensor& x, size_t axis) {
  const std::span<const float> values = floats_of(constant);
  if (!keeps_shape(x, constant))
    decline(quote(constant.name), " of shape ", constant.shape, " may broadcast ", x.shape, " to another shape");
  const size_t skipped = x.rank() - constant.rank();
  for (size_t i = 0; i < constant.rank(); ++i)
    if (constant.shape[i] != 1 && skipped + i != axis)
      decline(quote(constant.name), " of shape ", constant.shape, " is not one value for each channel");
  if (!all_finite(values)) decline(quote(constant.name), " is not finite");
  return {values.begin(), values.end()};
}

Floats sum(std::span<const float> a, std::span<const float> b) {
  Floats out(std::max(a.size(), b.size()));
  for (size_t i = 0; i < out.size(); ++i) out[i] = a[i % a.size()] + b[i % b.size()];
  return out;
}

Floats scaled(std::span<const float> values, std::span<const float> factors, size_t run) {
  if (values.size() < factors.size()) std::swap(values, factors);
  Floats out(values.begin(), values.end());
  for (size_t first = 0, which = 0; first < out.size(); first += run) {
    for (size_t i = first; i < std::min(first + run, out.size()); ++i) out[i] *= factors[which];
    if (++which == factors.size()) which = 0;
  }
  return out;
}

Floats negated(std::span<const float> values) { return scaled(values, Floats{-1}); }

Floats inverted(std::span<const float> values) {
  Floats out;
  for (float value : values)
    require(std::isnormal(out.emplace_back(1 / value)), "dividing by ", value, " has no finite factor to match it");
  return out;
}

bool all_equal(std::span<const float> values, float value) {
  return std::all_of(values.begin(), values.end(), [=](float other) { return other == value; });
}

Activation clamp_of(const Op& op) {
  const Activation activation = op.activation();
  if (activation != Activation::NONE && activation != Activation::RELU && activation != Activation::RELU6 &&
      activation != Activation::RELU_N1_TO_1)
    decline(op.describe(), " has the fused activation ", activation);
  return activation;
}

Tensor* activated(Builder& builder, Tensor* x, Activation activation) {
  switch (activation) {
    case Activation::NONE:
      return x;
    case Activation::RELU:
      return builder.op(RELU, {x});
    case Activation::RELU6:
      return builder.op(RELU6, {x});
    case Activation::RELU_N1_TO_1:
      return builder.op(RELU_N1_TO_1, {x});
    case Activation::TANH:
      return builder.op(TANH, {x});
    default:
      decline("no operator computes the activation ", activation);
  }
}

std::function<std::vector<Rule>()> one_rule(Pattern (*pattern)(), Outcome (*rewrite)(const Match&, Rewriter&)) {
  return [=] {
    std::vector<Rule> rules;
    rules.push_back({pattern(), rewrite});
    return rules;
  };
}

}  // namespace circleopt::algebra
