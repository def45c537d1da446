// The Fourier transform of audio front ends, and the parts of its complex results.
#include <algorithm>
#include <bit>
#include <complex>
#include <numbers>

#include "ops/core/operands.h"

namespace circleopt {
namespace {

using Complex = std::complex<double>;

// In place, on `length` elements that lie `step` apart. The length is a power of two.
void transform(Complex* values, int64_t length, int64_t step) {
  for (int64_t i = 1, reversed = 0; i < length; ++i) {
    int64_t bit = length / 2;
    for (; reversed & bit; bit /= 2) reversed ^= bit;
    reversed |= bit;
    if (i < reversed) std::swap(values[i * step], values[reversed * step]);
  }
  for (int64_t half = 1; half < length; half *= 2) {
    for (int64_t k = 0; k < half; ++k) {
      const Complex twiddle = std::polar(1.0, -std::numbers::pi * static_cast<double>(k) / static_cast<double>(half));
      for (int64_t i = k; i < length; i += 2 * half) {
        const Complex even = values[i * step], odd = values[(i + half) * step] * twiddle;
        values[i * step] = even + odd;
        values[(i + half) * step] = even - odd;
      }
    }
  }
}

void rfft_shape(Call& call) {
  const Value& in = call.in(0);
  check(in.type == TensorType::FLOAT32, "it takes FLOAT32, not ", in.type);
  check_rank_from(in, 2);
  const Shape lengths = shape_operand(call, 1);
  const auto fits = [](int64_t length) { return length < 0 || std::has_single_bit(static_cast<uint64_t>(length)); };
  check(lengths.size() == 2 && fits(lengths[0]) && fits(lengths[1]), "its lengths must be two powers of two, not ",
        lengths);
  const Shape spectrum = {lengths[0], lengths[1] < 0 ? kUnknown : lengths[1] / 2 + 1};
  call.set(0, joined(sub_shape(in.shape, 0, in.rank() - 2), spectrum), TensorType::COMPLEX64);
}

// Each matrix is first cropped, or padded with zeros, to the lengths.
void rfft(Call& call) {
  const Value& in = call.in(0);
  if (call.out().count() == 0) return;
  const Shape lengths = call.ints(1);
  const int64_t rows = lengths[0], columns = lengths[1], kept = columns / 2 + 1;
  const int64_t in_rows = in.shape[in.rank() - 2], in_columns = in.shape.back();
  Complex* grid = call.scratch<Complex>(rows * columns);
  auto* out = call.out().as<std::complex<float>>();
  for (int64_t matrix = 0, count = element_count(in.shape, 0, in.rank() - 2); matrix < count; ++matrix) {
    std::fill_n(grid, rows * columns, Complex());
    for (int64_t row = 0; row < std::min(rows, in_rows); ++row) {
      std::copy_n(in.as<float>() + (matrix * in_rows + row) * in_columns, std::min(columns, in_columns),
                  grid + row * columns);
      transform(grid + row * columns, columns, 1);
    }
    for (int64_t column = 0; column < kept; ++column) transform(grid + column, rows, columns);
    for (int64_t row = 0; row < rows; ++row) out = std::copy_n(grid + row * columns, kept, out);
  }
}

void part_shape(Call& call) {
  check(call.in(0).type == TensorType::COMPLEX64, "it takes COMPLEX64, not ", call.in(0).type);
  call.set(0, call.in(0).shape, TensorType::FLOAT32);
}

void part(Call& call) {
  const auto* in = call.in(0).as<std::complex<float>>();
  const OpCode code = call.op.code;
  std::transform(in, in + call.in(0).count(), call.out().as<float>(), [=](std::complex<float> x) {
    return code == OpCode::REAL ? x.real() : code == OpCode::IMAG ? x.imag() : std::abs(x);
  });
}

const RegisterOps kOps = {
    {OpCode::RFFT2D, {rfft_shape, rfft}},
    {OpCode::REAL, {part_shape, part, kElementwise}},
    {OpCode::IMAG, {part_shape, part, kElementwise}},
    {OpCode::COMPLEX_ABS, {part_shape, part, kElementwise}},
};

}  // namespace
}  // namespace circleopt
