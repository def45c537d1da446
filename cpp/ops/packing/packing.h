// Packs a layer for the C kernels of runtime/portable: its weights in the kernels' layout, and its scales as integers.
//
// The result is both a descriptor that the host can run, and the text that generated C needs to define the same one:
//
//   static const int8_t layer_weights[] CO_ALIGNED = {...};
//   static const TYPE layer = {.FIELD = VALUE, ...};
//
// An int8 array needs CO_ALIGNED (portable/paths.h), and scratch memory an alignment of 8 bytes.
// What a kernel cannot compute is an Error.
#pragma once

#include <any>
#include <variant>

#include "ir/op.h"

namespace circleopt {

struct RecurrentLayer;

// An int8 matrix in the two layouts of portable/matvec_int.h, which have the same size. Generated C holds both, and
// compiles `paired_rows` where CO_PAIRED_ROWS is defined.
struct PackedMatrix {
  std::vector<int8_t> strips, paired_rows;
};

struct DescriptorField {
  // A std::string is a C identifier: an enumerator or a function. A float may be infinite. No array is empty.
  using Content = std::variant<int64_t, float, std::string, std::vector<int8_t>, std::vector<int32_t>,
                               std::vector<int64_t>, std::vector<float>, PackedMatrix>;
  std::string designator;  // "input.weights"
  Content content;
};

struct PackedLayer {
  PackedLayer() = default;
  PackedLayer(PackedLayer&&) = default;  // never copied: the descriptor points into `fields`
  PackedLayer& operator=(PackedLayer&&) = default;

  std::vector<std::string> headers;     // "portable/layers_s8.h"
  std::string type;                     // of the descriptor: "co_s8_layer"
  std::string function;                 // "co_dense_s8"
  std::string output_function;          // of an integer recurrent layer: "co_recurrent_output_s8"
  std::vector<DescriptorField> fields;  // those that are left out are zero
  int64_t scratch_bytes = 0;
  // A convolution with float activations and int8 weights rounds its whole input on every call, so it should be
  // asked for all its pixels at once.
  bool reads_whole_input = false;
  std::any descriptor;
};

// FULLY_CONNECTED with constant weights and bias. With T the type of the activations (float, int8_t or int16_t):
//   function(&layer, const T* input, T* output, int32_t rows, void* scratch)
PackedLayer pack_dense(const Op& op);

// The rows and the columns at the edges of an image that are real zeros, and that the caller does not store.
struct ImageMargins {
  int64_t before[2] = {}, after[2] = {};
};

// CONV_2D or DEPTHWISE_CONV_2D with a constant filter and bias, and an image of known size. A call takes one image and
// computes `pixels` output pixels, counted row by row from `first`. `output` points at the first of them.
//   function(&layer, const T* image, T* output, int32_t first, int32_t pixels, void* scratch)
PackedLayer pack_convolution(const Op& op, const ImageMargins& margins = {});

// One step of one row of the batch. The states have `units` elements and are updated in place; `cell` is null but for
// an LSTM. Batch, direction and mask are the caller's: a masked step is simply not called.
//   function(&layer, const T* input, State* state, State* cell, void* scratch)
// In float, State is float and the step's output is the state. In integers, State is int16_t, in the scales of the
// final states, and this gives the step's output in the type and scale of the sequence:
//   output_function(&layer, const int16_t* state, Sequence* output)
PackedLayer pack_recurrent(const RecurrentLayer& layer);

}  // namespace circleopt
