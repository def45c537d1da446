// The operands of LSTM and UNIDIRECTIONAL_SEQUENCE_LSTM, for their two kernels.
#pragma once

#include "ops/recurrent/stateful_cell.h"

namespace circleopt::lstm {

enum Gate : size_t { kInputGate, kForgetGate, kCellGate, kOutputGate, kGateCount };

// A gate's operand is at the first of its kind plus the gate.
constexpr size_t kInputWeights = 1, kRecurrentWeights = 5, kBiases = 12, kNormWeights = 20;
constexpr size_t kProjection = 16, kProjectionBias = 17, kOutputState = 18, kCellState = 19;

// The cell gate has no peephole, and gets a place where no operand is.
constexpr size_t peephole_of(size_t gate) { return gate == kCellGate ? 24 : gate == kOutputGate ? 11 : 9 + gate; }

// The sizes and the variant, with the shapes of all operands checked.
struct Layout : Sequence {
  explicit Layout(const Call& call);

  size_t first_gate;  // the forget gate if the input gate is coupled to it (CIFG)
  bool is_diagonal;   // the recurrent weights are vectors
  int64_t cells, outputs;
};

constexpr int kGateBits = 12;
constexpr float kGateScale = 1.0f / (1 << kGateBits);  // of an integer gate before its activation

// The scales of an integer LSTM's cell and hidden value, with the types of its operands checked.
struct IntegerScales {
  explicit IntegerScales(const Op& op);

  int cell_bits;  // fractional
  Range<int32_t> cell_range;
  Affine hidden;
  Multiplier to_hidden;
};

void run_integer(Call& call, const Layout& layout);

}  // namespace circleopt::lstm
