// What recognition hands to a pass: a layer's cell and operands, whatever its spelling was. The pass decides which
// operator the layer becomes.
//
//   WHILE, unrolled steps, or TFLite's operator    =>    FoundLayer    =>    circleopt.recurrent, GRU or LSTM
#pragma once

#include "recurrent/lower/forms.h"
#include "recurrent/recognize/cell.h"
#include "recurrent/recognize/mask.h"

namespace circleopt {

struct FoundLayer {
  const Cell& cell;
  Spelling spelling;
  Tensor* input;                    // of rank 3, in the layout that the cell's descriptor gives
  Tensor* mask = nullptr;           // the same, with a last axis of size 1
  Tensor* initial_state = nullptr;  // [batch, units] or [1, units]; null for zeros
  Tensor* initial_cell = nullptr;
  Needs needs = {};
};

// Builds the layer. The sequence that it returns has the layout and the order of `input`.
using EmitLayer = std::function<LayerResults(const FoundLayer&)>;

// The operands of the internal operator, which is not built yet.
RecurrentLayer operands_of(Builder& builder, WeightWriter& writer, const FoundLayer& found);

// The mask without its last axis.
Tensor* mask_matrix(Builder& builder, Tensor* mask);

// How much more the layer's weights take than the model's did: INT8 beside float within a matrix, weights that the
// model dequantizes, and low-rank factors all become FLOAT32.
int64_t added_weight_bytes(const Cell& cell);

// A tensor as a layer's initial state, or null if it is zeros.
Tensor* as_initial_state(Builder& builder, Tensor* state, int64_t batch);

}  // namespace circleopt
