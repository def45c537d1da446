// Which of LiteRT's nodes are layers that the kernels can run. Files are untrusted, so every operand is checked.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "delegate/litert.h"
#include "simd/simd.h"

namespace circleopt::delegate {

// W or U, and its bias. A composite has one tensor for all gates, the first here; TFLite's LSTM has one for each.
struct MatrixTensors {
  std::array<int, 4> weights = {litert::kAbsent, litert::kAbsent, litert::kAbsent, litert::kAbsent};
  std::array<int, 4> biases = weights;
};

// A layer, with its tensors as indices.
struct LayerNode {
  co_recurrent_cell cell = {};
  bool asymmetric_quantize_inputs = false;
  bool is_tflite_lstm = false;  // Its initial states are variables, which take the final states.
  MatrixTensors input_matrix, recurrent_matrix;
  int input = litert::kAbsent, mask = litert::kAbsent;
  int initial_hidden = litert::kAbsent, initial_cell = litert::kAbsent;
  int sequence = litert::kAbsent, final_hidden = litert::kAbsent, final_cell = litert::kAbsent;

  std::vector<int> parameters() const;  // The weights and biases that are present.
};

// Finds the layers of one subgraph, while LiteRT applies the delegate to it.
class LayerFinder {
 public:
  explicit LayerFinder(litert::Context& context);

  const std::vector<int>& nodes() const { return nodes_; }
  // Nothing for a node that is to be left to LiteRT.
  std::optional<LayerNode> layer_at(int node_index) const;

 private:
  bool has_fitting_operands(const LayerNode& layer) const;

  litert::Context& context_;
  std::vector<int> nodes_;
  // By tensor:
  std::vector<int> consumers_;
  std::vector<bool> is_constant_;  // Stored in the file, or dequantized from a tensor that is.
};

// The layer's parameters as they are now. Nothing if a type, a shape or a scale does not fit.
std::optional<co_simd_layer_source> source_of(const litert::Context& context, const LayerNode& layer);

// Whether the tensor is dense, and has this type, this shape and the size that follows.
bool has_form(const litert::Tensor& tensor, litert::Type type, std::initializer_list<int64_t> shape);

}  // namespace circleopt::delegate
