// The arithmetic in which a step is written. The step emitter (step.h) and the forms built on it know the cell's
// equations and where its data flows. An Arithmetic knows the types, the scales and the weights.
//
//   activate(kGate, sigmoid, x)   in float:      x -> LOGISTIC
//                                 in integers:   x -> LOGISTIC, whose result is INT16 with the scale 2^-15
#pragma once

#include "ops/recurrent/layer.h"
#include "rewrite/builder.h"

namespace circleopt {

// W x + bw, or U h + bu.
enum class Side { kInput, kRecurrent };

// Consecutive gates, in the order of runtime/portable/recurrent_cell.h.
struct Gates {
  int64_t first = 0;
  int64_t count = 1;
  auto operator<=>(const Gates&) const = default;
};

// What an intermediate value of a step means, so that integer arithmetic can give it a scale.
enum class Signal {
  kPreActivation,    // the sum that a gate or the candidate is computed from
  kGate,             // z and r; i, f and o
  kCandidate,        // n; g
  kResetProduct,     // r * (Un h + bun), where the reset comes after the matmul
  kResetState,       // r * h, where it comes before
  kStateDifference,  // h - n
  kUpdate,           // z * (h - n)
  kForgotten,        // f * c
  kAdmitted,         // i * g
  kCell,             // the new c. It must have the type and the scale of the layer's final cell state
  kCellActivated,    // O(c)
  kHidden,           // the new h, likewise of the final state. A simple cell's activation gives it
};

// One instance writes into one graph, which may be a loop's body. The weights and biases of its layer are tensors of
// that graph; the layer's other tensors are only there for their types and scales.
class Arithmetic {
 public:
  Arithmetic(Builder& builder, const RecurrentLayer& layer) : builder_(builder), layer_(layer) {}
  virtual ~Arithmetic() = default;

  // The layer's input, whole or one step of it, as `matmul` takes it.
  virtual Tensor* input(Tensor* x) { return x; }
  // States, as [rows, columns], in the type of the layer's sequence.
  virtual Tensor* output(Tensor* states) { return states; }

  // x times the transposed weights of `gates`, plus their bias. The result is [rows, gates.count * units], where the
  // rows are all of x's leading axes, which it may also keep apart. Every step calls this, so its constants should be
  // made once.
  virtual Tensor* matmul(Side side, Gates gates, Tensor* x) = 0;
  // ADD, SUB or MUL.
  virtual Tensor* binary(Signal result, OpCode code, Tensor* a, Tensor* b) = 0;
  virtual Tensor* activate(Signal result, co_activation function, Tensor* x) = 0;
  // The cell state, held within the layer's `cell_clip`.
  virtual Tensor* clip(Tensor* cell) = 0;

  // `fresh` in the rows where the step's mask, [batch, 1], is true, and `old` in the others.
  virtual Tensor* choose(Tensor* mask, Tensor* fresh, Tensor* old) {
    return builder_.op_like(*fresh, OpCode::SELECT_V2, {mask, fresh, old});
  }

 protected:
  Builder& builder_;
  const RecurrentLayer layer_;
};

struct FloatStyle {
  // XNNPACK puts a RESHAPE before each FULLY_CONNECTED that lacks `keep_num_dims`.
  bool keeps_dimensions = false;
  // A matmul reads the layer's matrix whole and its result is sliced, so that a composite shares the buffer.
  bool whole_matrices = false;
};

// It takes FLOAT32, FLOAT16 and INT8 weights as they are stored. `choose` also takes a FLOAT32 mask of ones and zeros.
std::unique_ptr<Arithmetic> float_arithmetic(Builder& builder, const RecurrentLayer& layer, FloatStyle style);

// For a layer that is_integer().
std::unique_ptr<Arithmetic> integer_arithmetic(Builder& builder, const RecurrentLayer& layer);

// `count` rows of a matrix or elements of a bias, from `first`. A constant gives a view of its data, with the scales of
// those rows. FLOAT16 comes out behind a DEQUANTIZE. Null gives null.
Tensor* weight_rows(Builder& builder, Tensor* weights, int64_t first, int64_t count);

}  // namespace circleopt
