// The interpreter's float kernel of the internal recurrent operator, which Circle's GRU shares.
#pragma once

#include "ops/core/op.h"
#include "simd/simd.h"

namespace circleopt {

// Where an operator has the parameters of its layer.
struct LayerOperands {
  size_t input_weights;
  size_t input_bias;
  size_t recurrent_weights;
  size_t recurrent_bias;
};

// A layer that is packed for the interpreter's variant of the tuned kernels, and counted against its memory limit.
class PackedRecurrentLayer {
 public:
  // The cell's sizes are taken from the weights.
  PackedRecurrentLayer(const Call& call, const LayerOperands& operands, const co_recurrent_cell& cell,
                       bool asymmetric_quantize_inputs);

  // Drops what `call` has cached, unless the parameters are constant.
  static void forget_if_changing(Call& call, const LayerOperands& operands);

  const co_recurrent_cell& cell() const { return cell_; }
  void run(const Call& call, co_simd_call arguments) const;

 private:
  co_recurrent_cell cell_;
  std::shared_ptr<void> memory_;
  const co_simd_layer* packed_;
};

void run_recurrent_layer(Call& call);

}  // namespace circleopt
