// The internal recurrent operator, CUSTOM(circleopt.recurrent): one direction of one simple, GRU or LSTM layer.
//
// Recognition produces it; quantization and streaming work on it; a lowering replaces it before a model is saved.
// runtime/portable/recurrent_cell.h has the equations and the order of the gates. With T steps, a batch of B, F
// features, H units and G gates, of which T and B may be unknown:
//
//                        float form                           integer form
//   input                FLOAT32 [T, B, F]                    INT8 or INT16, one scale
//   input_weights        [G * H, F]   FLOAT32, FLOAT16 or     INT8, a scale for each row
//   recurrent_weights    [G * H, H]   INT8; each its own      INT8, a scale for each row
//   input_bias           FLOAT32 [G * H], or absent           FLOAT32, or INT32 with scales
//   recurrent_bias       the same                             the same
//   initial_state        FLOAT32 [B, H] or [1, H], or absent  INT16, one scale
//   initial_cell         the same, for an LSTM                the same
//   mask                 BOOL [T, B], if the cell has one     the same
//
//   sequence             FLOAT32 [T, B, H]                    INT8 or INT16, one scale
//   final_state          FLOAT32 [B, H]                       INT16, one scale
//   final_cell           the same, for an LSTM                the same
//
// - Unless the cell is time-major, the input, the mask and the sequence have B first and T second.
// - An absent bias or initial state is zeros. An initial state of one row is broadcast to the batch.
// - Weights and biases are stored constants. INT8 weights are symmetric, with one scale or one for each row.
// - Only a GRU with the reset after the matmul needs two biases. Recognition gives every other cell one, `input_bias`.
// - Every output always exists. Ask `is_used()` to learn whether the model needs it.
// - An initial state that is a variable tensor, as in TFLite's own LSTM and RNN operators, is [B, H] and is overwritten
//   with the final state. State in a resource variable is read and assigned outside the layer.
#pragma once

#include "ir/op.h"
#include "portable/recurrent_cell.h"

namespace circleopt {

inline constexpr std::string_view kRecurrentLayerCode = "circleopt.recurrent";

namespace recurrent_operand {
enum Input : size_t {
  kInput,
  kInputWeights,
  kRecurrentWeights,
  kInputBias,
  kRecurrentBias,
  kInitialState,
  kInitialCell,
  kMask,
  kInputCount
};
enum Output : size_t { kSequence, kFinalState, kFinalCell };
}  // namespace recurrent_operand

// A typed view of the operator. To change a layer, edit a copy of its view and pass that to add_recurrent_layer
// (recurrent/layer_builder.h).
struct RecurrentLayer {
  co_recurrent_cell cell = {};  // `inputs` and `units` are those of the weights
  // How a matmul with INT8 weights may round a float row to 8 bits: FULLY_CONNECTED's `asymmetric_quantize_inputs`.
  bool asymmetric_quantize_inputs = false;

  Tensor* input = nullptr;
  Tensor* input_weights = nullptr;
  Tensor* recurrent_weights = nullptr;
  Tensor* input_bias = nullptr;
  Tensor* recurrent_bias = nullptr;
  Tensor* initial_state = nullptr;
  Tensor* initial_cell = nullptr;
  Tensor* mask = nullptr;

  Tensor* sequence = nullptr;
  Tensor* final_state = nullptr;
  Tensor* final_cell = nullptr;

  // The view of an operator for which is_recurrent_layer() holds.
  static RecurrentLayer of(const Op& op);

  size_t time_axis() const { return cell.time_major ? 0 : 1; }
  size_t batch_axis() const { return cell.time_major ? 1 : 0; }
  int64_t steps() const { return input->shape[time_axis()]; }   // negative if unknown
  int64_t batch() const { return input->shape[batch_axis()]; }  // negative if unknown
  int64_t features() const { return cell.inputs; }
  int64_t units() const { return cell.units; }
  int64_t gates() const { return co_cell_gates(cell.kind); }

  bool is_integer() const { return input->type != TensorType::FLOAT32; }
  bool keeps_state() const { return initial_state && initial_state->is_variable; }

  std::vector<Tensor*> inputs() const;   // by position, null where absent
  std::vector<Tensor*> outputs() const;  // two, or three for an LSTM
  OpInfo info() const;                   // the operator's code and attributes
};

// It is the internal operator, and its operands were found to fit.
inline bool is_recurrent_layer(const OpInfo& op) { return op.is_custom(kRecurrentLayerCode) && op.is_checked; }

// A cell with the usual activations (sigmoid gates, tanh), forward, time-major and without a mask.
co_recurrent_cell standard_cell(co_cell_kind kind);
// They compute the same step from the same weights. Direction, layout and mask are not compared.
bool same_step(const co_recurrent_cell& a, const co_recurrent_cell& b);

// The attributes are a FlexBuffer map whose keys are the descriptor's fields, less the two sizes, and
// `asymmetric_quantize_inputs`. The result has no tensors and no sizes. An unknown value is an Error.
RecurrentLayer decode_recurrent_attributes(const Bytes& attributes);

std::string_view name_of(co_cell_kind kind);         // "RNN", "GRU", "LSTM"
std::string_view name_of(co_activation activation);  // "tanh", "hard_sigmoid (Keras 2)"

}  // namespace circleopt
