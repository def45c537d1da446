// Conversion between element types, CAST and BITCAST.
#include "ops/core/numbers.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "ir/constants.h"
#include "ops/core/fixed_point.h"
#include "ops/core/operands.h"

namespace circleopt {
namespace {

struct Half {
  explicit Half(double value) : bits(float_to_half(static_cast<float>(value))) {}
  operator double() const { return half_to_float(bits); }
  uint16_t bits;
};

struct BrainFloat {
  explicit BrainFloat(double value) {
    const auto wide = std::bit_cast<uint32_t>(static_cast<float>(value));
    bits = std::isnan(value) ? 0x7fc0 : static_cast<uint16_t>((wide + 0x7fff + (wide >> 16 & 1)) >> 16);
  }
  operator double() const { return std::bit_cast<float>(uint32_t{bits} << 16); }
  uint16_t bits;
};

// A file may hold any byte in a bool.
struct Bool {
  explicit Bool(double value) : byte(value != 0) {}
  operator double() const { return byte != 0; }
  uint8_t byte;
};

// As a number, it is its real part.
struct Complex {
  explicit Complex(double value) : parts{static_cast<float>(value), 0} {}
  operator double() const { return parts[0]; }
  float parts[2];
};

// Calls visit with a null pointer to the type's elements.
template <class Visit>
void with_element_type(TensorType type, Visit visit) {
  switch (type) {
    using enum TensorType;
    case FLOAT32:
      return visit(static_cast<float*>(nullptr));
    case FLOAT64:
      return visit(static_cast<double*>(nullptr));
    case FLOAT16:
      return visit(static_cast<Half*>(nullptr));
    case BFLOAT16:
      return visit(static_cast<BrainFloat*>(nullptr));
    case COMPLEX64:
      return visit(static_cast<Complex*>(nullptr));
    case BOOL:
      return visit(static_cast<Bool*>(nullptr));
    case INT4:
    case INT8:
      return visit(static_cast<int8_t*>(nullptr));
    case UINT4:
    case UINT8:
      return visit(static_cast<uint8_t*>(nullptr));
    case INT16:
      return visit(static_cast<int16_t*>(nullptr));
    case UINT16:
      return visit(static_cast<uint16_t*>(nullptr));
    case INT32:
      return visit(static_cast<int32_t*>(nullptr));
    case UINT32:
      return visit(static_cast<uint32_t*>(nullptr));
    case INT64:
      return visit(static_cast<int64_t*>(nullptr));
    case UINT64:
      return visit(static_cast<uint64_t*>(nullptr));
    default:
      fail("it does not take ", type);
  }
}

template <class To, class From>
To cast(From value) {
  if constexpr (!std::is_integral_v<To> || std::is_integral_v<From>) {
    return static_cast<To>(value);
  } else {
    const auto real = static_cast<double>(value);
    constexpr To kMinimum = std::numeric_limits<To>::min(), kMaximum = std::numeric_limits<To>::max();
    return real < static_cast<double>(kMaximum) ? static_cast<To>(std::max(real, static_cast<double>(kMinimum)))
                                                : kMaximum;
  }
}

template <class Wide>
void widen(TensorType type, const void* from, Wide* to, int64_t count) {
  with_element_type(type, [=]<class T>(T*) {
    for (int64_t i = 0; i < count; ++i) to[i] = cast<Wide>(static_cast<const T*>(from)[i]);
  });
}

template <class Wide>
void narrow(const Wide* from, TensorType type, void* to, int64_t count) {
  with_element_type(type, [=]<class T>(T*) {
    for (int64_t i = 0; i < count; ++i) static_cast<T*>(to)[i] = cast<T>(from[i]);
  });
}

// Going through one of two wide types takes far less code than a loop for each pair.
template <class Wide>
void convert_through(TensorType from_type, const void* from, TensorType to_type, void* to, int64_t count) {
  if (to_type == kTypeOf<Wide>) return widen(from_type, from, static_cast<Wide*>(to), count);
  if (from_type == kTypeOf<Wide>) return narrow(static_cast<const Wide*>(from), to_type, to, count);
  constexpr int64_t kChunk = 256;
  Wide chunk[kChunk];
  for (int64_t done = 0; done < count; done += kChunk) {
    const int64_t length = std::min(kChunk, count - done);
    widen(from_type, static_cast<const char*>(from) + done * element_size(from_type), chunk, length);
    narrow(chunk, to_type, static_cast<char*>(to) + done * element_size(to_type), length);
  }
}

// The output tensor has the last word on the type, as on LiteRT: many files leave the options out.
void cast_shape(Call& call) {
  const TensorType type = call.out().type;
  for (TensorType each : {call.in(0).type, type}) with_element_type(each, [](auto*) {});
  check(bit_width(type) >= 8, "it cannot give ", type);
  call.set(0, call.in(0).shape, type);
}

void run_cast(Call& call) {
  if (call.in(0).type == call.out().type) return copy_input(call);
  convert(call.in(0).type, call.in(0).data, call.out().type, call.out().data, call.out().count());
}

void bitcast_shape(Call& call) {
  const TensorType type = call.out().type;
  const int from = bit_width(call.in(0).type), to = bit_width(type);
  check(from >= 8 && to >= 8, "it cannot take ", call.in(0).type, " for ", type);
  Shape shape = call.in(0).shape;
  if (from > to) shape.push_back(from / to);
  if (from < to) {
    check(!shape.empty() && dims_fit(shape.back(), to / from), "the last dimension of ", shape, " must be ", to / from);
    shape.pop_back();
  }
  call.set(0, shape, type);
}

const RegisterOps kOps = {
    {OpCode::CAST, {cast_shape, run_cast, kElementwise}},
    {OpCode::BITCAST, {bitcast_shape, copy_input}},
};

}  // namespace

bool is_float(TensorType type) {
  return type == TensorType::FLOAT32 || type == TensorType::FLOAT16 || type == TensorType::BFLOAT16;
}

bool fits_int64(TensorType type) { return is_integer(type) && type != TensorType::UINT64; }
bool is_quantized(const Value& value) { return is_quantized_type(value.type) && value.quantization(); }
void check_number(TensorType type) { check(is_float(type) || fits_int64(type), "it does not take ", type); }

void convert(TensorType from_type, const void* from, TensorType to_type, void* to, int64_t count) {
  const bool whole = fits_int64(from_type) || (from_type == TensorType::UINT64 && is_integer(to_type));
  (whole ? convert_through<int64_t> : convert_through<double>)(from_type, from, to_type, to, count);
}

}  // namespace circleopt
