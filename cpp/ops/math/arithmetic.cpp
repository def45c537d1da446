// Arithmetic on two operands that broadcast, and ADD_N.
#include <cmath>

#include "ops/core/broadcast.h"
#include "ops/core/fixed_point.h"
#include "ops/core/integer_kernels.h"
#include "ops/core/numbers.h"
#include "ops/core/operands.h"
#include "ops/math/integer_params.h"
#include "portable/scalar_float.h"
#include "portable/scalar_integer.h"

namespace circleopt {
namespace {

int64_t nonzero(int64_t divisor) {
  check(divisor != 0, "it divides by zero");
  return divisor;
}

struct Divide {
  float operator()(float a, float b) const { return a / b; }
  int64_t operator()(int64_t a, int64_t b) const { return co_int_div(a, nonzero(b)); }
};

struct FloorMod {
  float operator()(float a, float b) const { return co_floor_mod(a, b); }
  int64_t operator()(int64_t a, int64_t b) const { return co_int_floor_mod(a, nonzero(b)); }
};

struct FloorDivide {
  float operator()(float a, float b) const { return co_floor_div(a, b); }
  int64_t operator()(int64_t a, int64_t b) const { return co_int_floor_div(a, nonzero(b)); }
};

struct Power {
  float operator()(float a, float b) const { return std::pow(a, b); }
  int64_t operator()(int64_t base, int64_t exponent) const {
    check(exponent >= 0, "it raises an integer to the negative power ", exponent);
    int64_t power = 1;
    for (; exponent > 0; exponent /= 2, base = Times()(base, base))
      if (exponent % 2) power = Times()(power, base);
    return power;
  }
};

struct SquaredDifference {
  template <class T>
  T operator()(T a, T b) const {
    return Times()(Minus()(a, b), Minus()(a, b));
  }
};

struct BinaryKernel {
  explicit BinaryKernel(const Call& call)
      : broadcast(call.in(0).shape, call.in(1).shape, call.out().shape),
        activation(call.op.activation()),
        range(activation_range(activation)),
        quantized(is_quantized(call.in(0))) {}

  Broadcast broadcast;
  Activation activation;
  Range<float> range;
  bool quantized;
  std::optional<co_binary_params> params;  // of a quantized ADD, SUB or MUL, from its first run on
};

BinaryKernel& kernel_of(Call& call) {
  return call.cached<BinaryKernel>([&] { return std::make_shared<BinaryKernel>(call); });
}

void binary_shape(Call& call) {
  check_same_type(call.in(0), call.in(1));
  check_number(call.in(0).type);
  call.set(0, broadcast(call.in(0).shape, call.in(1).shape));
}

template <class T, bool kFast = false, class Function>
void compute(Call& call, Function function) {
  const BinaryKernel& kernel = kernel_of(call);
  const T *a = read_as<T>(call, call.in(0)), *b = read_as<T>(call, call.in(1));
  write_as<T>(call, call.out(), [&](T* out) {
    if constexpr (kFast) {
      kernel.broadcast.apply_fast(a, b, out, function);
    } else {
      kernel.broadcast.apply(a, b, out, function);
    }
  });
}

template <class T>
void activate(Call& call, Range<float> range) {
  const T* values = read_as<T>(call, call.out());
  const int64_t count = call.out().count();
  Range<T> bounds = {std::numeric_limits<T>::lowest(), std::numeric_limits<T>::max()};
  if (std::is_floating_point_v<T> || range.low > -1e9f) bounds.low = static_cast<T>(range.low);
  if (std::is_floating_point_v<T> || range.high < 1e9f) bounds.high = static_cast<T>(range.high);
  write_as<T>(call, call.out(), [=](T* out) {
    if (out != values) std::copy_n(values, count, out);
    for (int64_t i = 0; i < count; ++i) out[i] = std::min(std::max(out[i], bounds.low), bounds.high);
  });
}

// On the stored numbers, whatever their scales.
template <class Function, bool kFast = false>
void plain(Call& call) {
  const bool real = is_float(call.out().type);
  real ? compute<float, kFast>(call, Function()) : compute<int64_t>(call, Function());
  const BinaryKernel& kernel = kernel_of(call);
  if (kernel.activation != Activation::NONE) (real ? activate<float> : activate<int64_t>)(call, kernel.range);
}

using QuantizedFunction = int32_t (*)(const co_binary_params*, int32_t, int32_t);

template <QuantizedFunction kFunction>
void compute_quantized(Call& call, const co_binary_params& params) {
  compute<int64_t>(
      call, [&](int64_t a, int64_t b) { return kFunction(&params, static_cast<int32_t>(a), static_cast<int32_t>(b)); });
}

template <simd::Binary::Kind kKind, QuantizedFunction kFunction>
void quantized(Call& call) {
  const Value &a = call.in(0), &b = call.in(1), &out = call.out();
  BinaryKernel& kernel = kernel_of(call);
  if (!kernel.params)
    kernel.params = (kKind == simd::Binary::kMultiply ? product_params : sum_params)(call.op, a, b, out);
  const co_binary_params& p = *kernel.params;
  const simd::IntegerKernels* kernels = integer_kernels(call);
  const std::optional<simd::Stored> type = stored_type(out.type);
  const bool has_offsets = p.a_zero_point != 0 || p.b_zero_point != 0;  // with 16 bits, a product could then overflow
  if (!kernels || !type || a.type != out.type || (type == simd::Stored::kInt16 && has_offsets))
    return compute_quantized<kFunction>(call, p);
  const simd::Binary binary{kKind,
                            *type,
                            p.a_zero_point,
                            p.b_zero_point,
                            p.headroom,
                            {p.from_a.mantissa, p.from_a.shift},
                            {p.from_b.mantissa, p.from_b.shift},
                            {p.to_output.mantissa, p.to_output.shift},
                            {*type, p.output.zero_point, p.output.low, p.output.high}};
  kernel.broadcast.apply_rows(a.as<char>(), b.as<char>(), out.as<char>(), element_size(out.type),
                              [&](auto... row) { kernels->binary(binary, row...); });
}

void quantized_squared_difference(Call& call) {
  compute_quantized<co_quantized_squared_difference>(call,
                                                     squared_difference_params(call.in(0), call.in(1), call.out()));
}

// Through real numbers, for what TFLite has no exact integer form of.
template <class Function>
void dequantized(Call& call) {
  const Affine from_a = affine_of(call.in(0));
  const Affine from_b = affine_of(call.in(1));
  const Affine to = affine_of(call.out());
  const Range<int32_t> range = activation_range(kernel_of(call).activation, call.out());
  compute<int64_t>(call, [=](int64_t a, int64_t b) {
    return to.quantize(Function()(from_a.dequantize(a), from_b.dequantize(b)), range);
  });
}

template <class Function, void (*kQuantized)(Call&) = dequantized<Function>, bool kFast = false>
void arithmetic(Call& call) {
  kernel_of(call).quantized ? kQuantized(call) : plain<Function, kFast>(call);
}

// The cells of integer LSTMs multiply two 16-bit operands into 8 bits.
void product_shape(Call& call) {
  const TensorType declared = call.out().type;
  const bool narrows = call.in(0).type == TensorType::INT16 && is_quantized(call.in(0)) && is_quantized(call.out());
  binary_shape(call);
  if (narrows) call.out().type = declared;
}

template <bool (*kTakes)(TensorType)>
void restricted_shape(Call& call) {
  check(kTakes(call.in(0).type), "it does not take ", call.in(0).type);
  binary_shape(call);
}

void atan2(Call& call) {
  compute<float>(call, [](float y, float x) { return std::atan2(y, x); });
}

void bitwise_xor(Call& call) {
  compute<int64_t>(call, [](int64_t a, int64_t b) { return a ^ b; });
}

void right_shift(Call& call) {
  const int64_t maximum = bit_width(call.out().type) - 1;
  compute<int64_t>(call, [=](int64_t a, int64_t b) { return a >> std::clamp<int64_t>(b, 0, maximum); });
}

void add_n_shape(Call& call) {
  Shape shape = call.in(0).shape;
  check_number(call.in(0).type);
  check(!is_quantized(call.in(0)), "it does not take quantized operands");
  for (size_t i = 1; i < call.inputs.size(); ++i) {
    check_same_type(call.in(0), call.in(i));
    shape = merge_shapes(shape, call.in(i).shape);
  }
  call.set(0, shape);
}

template <class T>
void add_all(Call& call) {
  const int64_t count = call.out().count();
  write_as<T>(call, call.out(), [&](T* out) {
    std::copy_n(read_as<T>(call, call.in(0)), count, out);
    for (size_t i = 1; i < call.inputs.size(); ++i)
      std::transform(out, out + count, read_as<T>(call, call.in(i)), out, Plus());
  });
}

void add_n(Call& call) { is_float(call.out().type) ? add_all<float>(call) : add_all<int64_t>(call); }

constexpr OpDef kAdd = {binary_shape, arithmetic<Plus, quantized<simd::Binary::kAdd, co_quantized_add>, true>,
                        kElementwise};

const RegisterOps kOps = {
    {OpCode::ADD, kAdd},
    {"AddV2", kAdd},
    {OpCode::SUB,
     {binary_shape, arithmetic<Minus, quantized<simd::Binary::kSubtract, co_quantized_sub>, true>, kElementwise}},
    {OpCode::MUL,
     {product_shape, arithmetic<Times, quantized<simd::Binary::kMultiply, co_quantized_mul>, true>, kElementwise}},
    {OpCode::DIV, {binary_shape, arithmetic<Divide, dequantized<Divide>, true>, kElementwise}},
    {OpCode::SQUARED_DIFFERENCE,
     {binary_shape, arithmetic<SquaredDifference, quantized_squared_difference>, kElementwise}},
    {OpCode::POW, {binary_shape, arithmetic<Power>, kElementwise}},
    {OpCode::FLOOR_DIV, {binary_shape, plain<FloorDivide>, kElementwise}},
    {OpCode::FLOOR_MOD, {binary_shape, plain<FloorMod>, kElementwise}},
    {OpCode::MAXIMUM, {binary_shape, plain<Larger, true>, kElementwise}},
    {OpCode::MINIMUM, {binary_shape, plain<Smaller, true>, kElementwise}},
    {OpCode::ATAN2, {restricted_shape<is_float>, atan2, kElementwise}},
    {OpCode::BITWISE_XOR, {restricted_shape<fits_int64>, bitwise_xor, kElementwise}},
    {OpCode::RIGHT_SHIFT, {restricted_shape<fits_int64>, right_shift, kElementwise}},
    {OpCode::ADD_N, {add_n_shape, add_n, kElementwise}},
};

}  // namespace
}  // namespace circleopt
