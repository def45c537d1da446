// Elementwise functions of two operands, with NumPy's broadcasting.
#pragma once

#include "ops/core/strided.h"

namespace circleopt {

// Build it once for a set of shapes (Call::cached). `out` is broadcast(a, b).
class Broadcast {
 public:
  Broadcast(const Shape& a, const Shape& b, const Shape& out);

  // out = function(a, b) at each place. `out` lies apart from the operands.
  template <class A, class B, class Out, class Function>
  void apply(const A* a, const B* b, Out* out, Function function) const {
    walk_.elements([&](const Walk::Offsets& at) { out[at[2]] = function(a[at[0]], b[at[1]]); });
  }

  // The same in three times the code, which compilers vectorize.
  template <class T, class Function>
  void apply_fast(const T* a, const T* b, T* out, Function function) const {
    const auto row = walk_.step(0) == 0   ? stepped_row<0, 1, T, Function>
                     : walk_.step(1) == 0 ? stepped_row<1, 0, T, Function>
                                          : stepped_row<1, 1, T, Function>;
    walk_.rows([&](const Walk::Offsets& at) { row(a + at[0], b + at[1], out + at[2], walk_.length(), function); });
  }

  // Calls row(a, a is not broadcast, b, b is not broadcast, length, out) for each run of `size`-byte elements.
  template <class Row>
  void apply_rows(const char* a, const char* b, char* out, size_t size, Row row) const {
    walk_.rows([&](const Walk::Offsets& at) {
      row(a + at[0] * size, walk_.step(0) != 0, b + at[1] * size, walk_.step(1) != 0, walk_.length(),
          out + at[2] * size);
    });
  }

 private:
  template <int kStepA, int kStepB, class T, class Function>
  static void stepped_row(const T* __restrict a, const T* __restrict b, T* __restrict out, int64_t length,
                          Function function) {
    for (int64_t i = 0; i < length; ++i) out[i] = function(a[i * kStepA], b[i * kStepB]);
  }

  Walk walk_;
};

}  // namespace circleopt
