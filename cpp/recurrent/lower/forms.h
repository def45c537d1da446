// The forms in which a target can run a recurrent layer. A target's record lists its forms, best first, and each layer
// becomes the first one that applies.
//
//   x -> circleopt.recurrent -> y    =>    x -> GRU -> y
//                                    or    x -> FULLY_CONNECTED -> WHILE(steps) -> y, and so on
#pragma once

#include "ops/recurrent/layer.h"
#include "rewrite/pass.h"

namespace circleopt {

// How a model spells a layer before it is recognized. kShortSteps are unrolled as we do it: they share one projection
// of the input, and have no more operators than ours.
enum class Spelling { kLoop, kUnrolled, kShortSteps, kSingleStep, kOperator };

struct LayerResults {
  Tensor* sequence = nullptr;  // each may be null where the layer's own output is unused
  Tensor* final_state = nullptr;
  Tensor* final_cell = nullptr;
  std::string description = {};       // for the report: "49 unrolled steps"
  bool is_sequence_reversed = false;  // it stands for the result of reversal_of(layer)
};

// The layer's outputs tell which results are needed: those that are used.
struct LayerForm {
  // One operator computes the layer. The other forms spell its steps out.
  bool is_fused = false;
  // Why the layer cannot take this form, or nothing.
  std::string (*why_not)(const RecurrentLayer&, const Context&);
  LayerResults (*emit)(Builder&, const RecurrentLayer&, const Context&);
  // Why it may be no better than the steps that the model has unrolled already, or nothing. Null: it always is.
  std::string (*why_no_better)(const RecurrentLayer&, Spelling, const Context&) = nullptr;
};

extern const LayerForm kCircleGruForm;    // Circle's GRU, where ONE's kernels compute it or a chain of it rightly
extern const LayerForm kTfliteLayerForm;  // TFLite's LSTM or RNN operator, for a layer that keeps its state already
extern const LayerForm kCompositeForm;    // a STABLEHLO_COMPOSITE, which our delegate takes
extern const LayerForm kFastestSteps;     // unrolled or in a loop, whichever the cost model finds faster on LiteRT
extern const LayerForm kUnrolledSteps;
extern const LayerForm kLoopForMemory;  // static shapes and one step an iteration, with --optimize_for memory

// Circle's GRU in its general form, with the transposes and reversals that the layer needs.
std::string why_not_circle_gru(const RecurrentLayer& layer);
LayerResults as_circle_gru(Builder& builder, const RecurrentLayer& layer, bool with_sequence);

// UNIDIRECTIONAL_SEQUENCE_LSTM, or _RNN for a simple cell. Its state is kept from call to call, whether the layer's was
// or not. It gives no final cell state.
std::string why_not_tflite_operator(const RecurrentLayer& layer);
LayerResults as_tflite_operator(Builder& builder, const RecurrentLayer& layer);

// The flags that help where unrolling would make `operators`, which is more than --unroll_limit: "use ...".
std::string past_unroll_limit(int64_t operators, const Context& context);

// Why the target would run the layer no better than the model has it now, or nothing. -O1 then keeps the original.
std::string why_no_gain(const RecurrentLayer& layer, Spelling spelling, const Context& context);

// A composite of a version that we know becomes the layer that it holds. Any other stays, with a reason.
Rule composite_to_layer_rule();

}  // namespace circleopt
