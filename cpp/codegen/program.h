// What lies between a graph and its C: buffers, and steps that read and write them.
//
// A step is a nest of loops around a few lines of C, and says which elements of which buffers each iteration touches.
// That is all that fusing loops (schedule.h) and planning memory (memory_plan.h) need, so neither knows any operator.
//
//   FULLY_CONNECTED [49, 64] -> [49, 12]      space     [49]
//                                             accesses  output: stride 12, extent 12; input: stride 64, extent 64
//                                             run_code  "co_dense_f32(&layer, $1, $0, #, $2);"
#pragma once

#include <set>

#include "ir/op.h"

namespace circleopt::codegen {

struct Buffer {
  enum class Kind {
    kTemporary,  // in the arena, for a part of one call
    kScratch,    // in the arena, and means nothing from one iteration of its step to the next
    kState,      // in the arena, from call to call
    kInput,
    kOutput,
    kConstant,
    kCounter,  // no memory: an access to it gives the index itself
  };
  Kind kind = Kind::kTemporary;
  std::string name;  // in C
  TensorType type = TensorType::UINT8;
  int64_t count = 0;
  int64_t frames = 1;  // into which it divides if it is a sequence, or an image of rows
  Bytes data;          // a constant's elements, or those of a state after a reset

  bool is_in_arena() const { return kind == Kind::kTemporary || kind == Kind::kScratch || kind == Kind::kState; }
};

// Offsets, strides and extents count elements.
struct Access {
  size_t buffer = 0;
  int64_t offset = 0;
  std::vector<int64_t> strides;  // one for each axis of the step's space
  int64_t extent = 1;            // the elements that one iteration touches, from its position on
  int64_t run_stride = 1;        // the stride that `run_code` assumes between its iterations
  bool is_written = false;
};

struct Step {
  enum class Order { kAny, kForward, kBackward };

  Shape space;
  std::vector<Access> accesses;  // the first is the result
  // One iteration. $2 stands for a pointer to the position of access 2, and @2 for the element there.
  std::string code;
  // Several iterations of the innermost loop at once; # stands for their number. Either code may be empty.
  std::string run_code;
  Order order = Order::kAny;  // of its iterations
  bool is_in_place = false;   // the result may overwrite an operand that it walks in the same way
  bool is_copy = false;       // so it is left out where source and result are the same memory
  bool is_eager = false;      // it runs as soon as it can, since it frees memory
  size_t layer = 0;
};

// An operator of the graph, for comments and for the report.
struct Layer {
  std::string kind;  // "FULLY_CONNECTED", "GRU"
  std::string name;  // of its result, as in the model
  Shape shape;
  int64_t multiply_adds = 0;
};

// A constant array or a kernel's descriptor. It is written only if the code, or a later definition, names it.
struct Definition {
  std::string name;
  std::string declaration;  // "static const float name[64]"
  std::string initializer;  // of a descriptor
  TensorType type = TensorType::UINT8;
  Bytes elements;  // of an array
  size_t layer = 0;
  Bytes paired_rows;  // of a PackedMatrix: its elements where CO_PAIRED_ROWS is defined
};

struct Port {
  size_t buffer;
  const Tensor* tensor;
};

struct Program {
  std::vector<Buffer> buffers;
  std::vector<Step> steps;  // in an order in which they could run
  std::vector<Layer> layers;
  std::vector<Definition> definitions;
  std::set<std::string> headers;  // of runtime/: "portable/layers_s8.h"
  std::vector<Port> inputs, outputs;
  std::vector<size_t> streaming_states;  // their buffers, in the order of the model's ports
};

}  // namespace circleopt::codegen
