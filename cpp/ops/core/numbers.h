// Conversion between element types. Kernels compute in float, double or int64 alone, and convert on the way in and out.
#pragma once

#include <type_traits>

#include "ops/core/op.h"

namespace circleopt {

// FLOAT32, and the 16-bit types that it holds exactly.
bool is_float(TensorType type);
// The integer types that int64 holds exactly: all but UINT64.
bool fits_int64(TensorType type);
// It has scales, and a type of quantized activations.
bool is_quantized(const Value& value);
// An Error, unless the type is_float or fits_int64.
void check_number(TensorType type);

// As LiteRT's CAST: integers wrap, and floats saturate, with the largest integer for a NaN.
void convert(TensorType from_type, const void* from, TensorType to_type, void* to, int64_t count);

template <class T>
constexpr TensorType kTypeOf = std::is_same_v<T, float>    ? TensorType::FLOAT32
                               : std::is_same_v<T, double> ? TensorType::FLOAT64
                                                           : TensorType::INT64;

// An operand's elements as T. They last until the kernel returns.
template <class T>
const T* read_as(const Call& call, const Value& value) {
  if (value.type == kTypeOf<T>) return value.as<T>();
  T* elements = call.scratch<T>(value.count());
  convert(value.type, value.data, kTypeOf<T>, elements, value.count());
  return elements;
}

// Lets `compute` write an output's elements as T.
template <class T, class Compute>
void write_as(const Call& call, Value& output, Compute compute) {
  const bool direct = output.type == kTypeOf<T>;
  T* elements = direct ? output.as<T>() : call.scratch<T>(output.count());
  compute(elements);
  if (!direct) convert(kTypeOf<T>, elements, output.type, output.data, output.count());
}

// Calls visit(double()) for a float type, and visit(int64_t()) for any other.
template <class Visit>
void with_wide_type(TensorType type, Visit visit) {
  is_float(type) ? visit(double()) : visit(int64_t());
}

// Integers wrap, as they do on TFLite's runtimes.
template <class T>
using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;

struct Plus {
  template <class T>
  T operator()(T a, T b) const {
    return static_cast<T>(Wrapping<T>(a) + Wrapping<T>(b));
  }
};
struct Minus {
  template <class T>
  T operator()(T a, T b) const {
    return static_cast<T>(Wrapping<T>(a) - Wrapping<T>(b));
  }
};
struct Times {
  template <class T>
  T operator()(T a, T b) const {
    return static_cast<T>(Wrapping<T>(a) * Wrapping<T>(b));
  }
};
struct Larger {
  template <class T>
  T operator()(T a, T b) const {
    return a > b || a != a ? a : b;  // a NaN on either side stays
  }
};
struct Smaller {
  template <class T>
  T operator()(T a, T b) const {
    return a < b || a != a ? a : b;
  }
};

}  // namespace circleopt
