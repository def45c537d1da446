// The vocabulary of the passes that reason about arithmetic. Where a function cannot give its answer it declines.
#pragma once

#include "ir/constants.h"
#include "rewrite/guards.h"

namespace circleopt::algebra {

using namespace pattern;
using enum BuiltinOperator;
using Floats = std::vector<float>;

// Patterns that read as formulas. `a | b` is either of the two.
Pattern operator+(Pattern a, Pattern b);
Pattern operator-(Pattern a, Pattern b);
Pattern operator*(Pattern a, Pattern b);
Pattern operator/(Pattern a, Pattern b);
Pattern operator|(Pattern a, Pattern b);
Pattern operator-(const Pattern& a);                                    // NEG, or a product with -1
Pattern about(float value);                                             // as converters round it
Pattern times(const Pattern& a, float factor);                          // or divided by its inverse
Pattern product(const Pattern& a, const Pattern& b, const Pattern& c);  // in any order
Pattern square_of(Pattern a);                                           // SQUARE, POW or MUL

void check_float(const Tensor& tensor);
std::span<const float> floats_of(const Tensor& constant);
Tensor* finite_constant(Builder& builder, Floats values, Shape shape);
Tensor* vector_constant(Builder& builder, Floats values);  // finite too

// Whether `x` provably keeps its shape when `other` is broadcast against it.
bool keeps_shape(const Tensor& x, const Tensor& other);

// The finite values of a constant that is broadcast against `x`: one for each index along `axis`, or one for all.
Floats per_channel(const Tensor& constant, const Tensor& x, size_t axis);

// Element by element. The shorter list repeats.
Floats sum(std::span<const float> a, std::span<const float> b);
Floats scaled(std::span<const float> values, std::span<const float> factors, size_t run = 1);  // `run` to a factor
Floats negated(std::span<const float> values);
Floats inverted(std::span<const float> values);  // of finite values with a finite inverse
bool all_equal(std::span<const float> values, float value);

// The fused activation of `op`, which must be a clamp or none: runtimes disagree on the others.
Activation clamp_of(const Op& op);
Tensor* activated(Builder& builder, Tensor* x, Activation activation);  // by an operator of its own

// For Pass::rules, where there is one.
std::function<std::vector<Rule>()> one_rule(Pattern (*pattern)(), Outcome (*rewrite)(const Match&, Rewriter&));

}  // namespace circleopt::algebra
