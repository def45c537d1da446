// A target is a record of what is known to work on one runtime. Each has a file in cpp/targets. Passes ask it for
// abilities, never for its name.
#pragma once

#include <functional>

#include "ir/model.h"

namespace circleopt {

class Legalizer;   // targets/legalize/legalizer.h
struct LayerForm;  // recurrent/lower/forms.h

// The defaults describe a full runtime for TFLite files.
struct Abilities {
  bool dynamic_shapes = true;            // sizes that are known only when the model runs
  bool float16_weights = true;           // behind a DEQUANTIZE
  bool int64_arithmetic = true;          // ADD and the like
  bool int32_gather = true;              // GATHER from a table of INT32
  bool shuffled_weights = false;         // FULLY_CONNECTED in SHUFFLED16x1FLOAT32
  bool any_sparse_layout = false;        // FULLY_CONNECTED reads every sparse layout, and DENSIFY every type
  bool cropping_transpose_conv = false;  // a result smaller than the padding implies
  bool recurrent_layer = false;          // the internal operator itself, which is then not lowered
  bool hybrid_kernels = true;            // float operators on quantized weights
  bool int16_activations = true;         // quantized operators in 16 bits
  bool loops_by_default = true;          // else a WHILE stays only with --optimize_for memory, for the sake of NPUs
  size_t max_concatenated = SIZE_MAX;    // inputs of one CONCATENATION
};

struct Target {
  std::string name;
  Dialect dialect = Dialect::kTflite;
  Abilities can;
  // Whether it has a kernel for the operator, for some types at least. Unset: all that the dialect holds.
  std::function<bool(OpCode)> kernels;
  // Why it cannot run an operator for which it has a kernel, or nothing. Unset: it runs every form.
  std::function<std::string(const Op&)> form_limit;
  // What a recurrent layer may become, best first.
  std::vector<const LayerForm*> layer_forms;
  // What makes a model fit, in order. The steps run after the passes, and again if simplifying changed their result.
  std::vector<std::function<void(Legalizer&)>> lowering;
  // Steps that run once, at the very end, since simplifying would undo them.
  std::vector<std::function<void(Legalizer&)>> finishing;
  // The RAM that a model needs, for pointers of 4 or 8 bytes. Null for a runtime that is not short of it.
  int64_t (*arena)(const Model& model, int pointer_bytes) = nullptr;

  bool has_kernel(OpCode code) const;
  // Why it cannot run the operator, such as "TILE has no kernel", or nothing. Unknown dimensions are not looked at.
  std::string obstacle(const Op& op) const;
  bool runs(const Op& op) const { return obstacle(op).empty(); }
};

// At file scope: const RegisterTarget kTarget({.name = "tflite", ...});
struct RegisterTarget {
  explicit RegisterTarget(Target target);
};

std::vector<const Target*> all_targets();          // by name
const Target& find_target(std::string_view name);  // with - or _; an unknown one is an Error
const Target& default_target(Dialect dialect);     // the one that runs all of the dialect

bool is_flex(const Op& op);  // it needs TensorFlow's own kernels

// The model holds what the target cannot run, even after lowering.
struct TargetError : Error {
  TargetError(const Target& target, std::string obstacles)
      : Error(text("the target ", target.name, " cannot run this model: ", obstacles)),
        obstacles(std::move(obstacles)) {}

  std::string obstacles;
};

}  // namespace circleopt
