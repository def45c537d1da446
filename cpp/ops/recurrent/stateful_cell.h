// What the recurrent operators that keep their state in variable tensors share: LSTM, RNN and SVDF.
#pragma once

#include "ops/nn/weights.h"

namespace circleopt {

// An input of shape [steps, batch, width] or [batch, steps, width], or [batch, width] for an operator of one step.
struct Sequence {
  Sequence(const Call& call, bool is_one_step);

  int64_t rows() const { return steps * batch; }
  int64_t first_row(int64_t step) const { return time_major ? step * batch : step; }
  int64_t row_step() const { return time_major ? 1 : steps; }  // from one sample to the next

  bool time_major;
  int64_t steps, batch, width;
};

// The first operand's shape, with another last dimension.
Shape with_width(const Call& call, int64_t width);

// The product of rows of floats with one operand, a matrix [outputs, depth] that may be hybrid.
class Projection {
 public:
  // Call it once in each run, before apply(). `most_rows` bounds the rows that apply() is given.
  void prepare(const Call& call, size_t operand, int64_t max_rows);
  void apply(const float* x, int64_t rows, float* y) const;

 private:
  std::shared_ptr<FloatWeights> weights_;
  int64_t outputs_ = 0, depth_ = 0;
  Rounding rounding_ = Rounding::kNone;
  float* rounded_ = nullptr;
};

// A working copy of a state operand, and the way back. One that is not a variable is only a starting value.
float* load_real_state(const Call& call, size_t operand);
void store_real_state(const Call& call, size_t operand, const float* state);
int16_t* load_centered_state(const Call& call, size_t operand);  // less its zero point
void store_centered_state(const Call& call, size_t operand, const int16_t* state);

void activate(Activation activation, float* values, int64_t count);

// An INT32 operand's elements, or null if it is absent.
const int32_t* integer_bias(const Call& call, size_t operand);

}  // namespace circleopt
