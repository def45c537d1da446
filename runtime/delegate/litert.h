// The part of LiteRT's C interface for plug-ins that the delegate uses. No package of LiteRT ships its header, and the
// layouts are stable. LiteRT owns every Context, Node and Tensor, so a struct that is never copied or indexed may end
// after the last field that is read.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace circleopt::litert {

enum Status : int { kOk = 0, kError = 1 };

// These are not the schema's numbers.
enum Type : int { kFloat32 = 1, kBool = 6, kInt8 = 9, kFloat16 = 10 };

enum BuiltinCode : int32_t { kDequantize = 6, kUnidirectionalSequenceLstm = 44, kStablehloComposite = 206 };

inline constexpr int kAbsent = -1;             // In place of a tensor's index.
inline constexpr int kStoredInFile = 1;        // An allocation type.
inline constexpr int kAffineQuantization = 1;  // A quantization type.
inline constexpr int64_t kAllowDynamicTensors = 1;

// The elements follow the size.
template <class T>
struct Array {
  int size;
  std::span<const T> elements() const { return {reinterpret_cast<const T*>(this + 1), static_cast<size_t>(size)}; }
};
using IntArray = Array<int>;

struct AffineQuantization {
  Array<float>* scales;
  IntArray* zero_points;
  int32_t dimension;
};

struct Tensor {
  Type type;
  void* data;
  IntArray* dims;
  float scale;
  int32_t zero_point;
  int allocation_type;
  size_t bytes;
  const void* allocation;
  const char* name;
  void* delegate;
  int buffer_handle;
  bool data_is_stale;
  bool is_variable;
  struct {
    int type;
    void* parameters;
  } quantization;
  void* sparsity;
  const IntArray* dims_signature;
};

struct Node {
  IntArray* inputs;
  IntArray* outputs;
  IntArray* intermediates;
  IntArray* temporaries;
  void* user_data;
  void* builtin_data;
};

struct Context;

struct Registration {
  void* (*init)(Context*, const char* buffer, size_t length);
  void (*free)(Context*, void* user_data);
  Status (*prepare)(Context*, Node*);
  Status (*invoke)(Context*, Node*);
  void* profiling_string;
  int32_t builtin_code;
  const char* custom_name;
  int version;
  void* registration_external;
  void* async_kernel;
  uint64_t inplace_operator;
};

struct Delegate {
  void* data;
  Status (*prepare)(Context*, Delegate*);
  void* copy_from_buffer_handle;
  void* copy_to_buffer_handle;
  void* free_buffer_handle;
  int64_t flags;
  void* opaque_delegate_builder;
};

struct Context {
  size_t tensor_count;
  Status (*get_execution_plan)(Context*, IntArray** plan);
  Tensor* tensors;  // It moves whenever an operator adds a tensor.
  void* impl;
  Status (*resize_tensor)(Context*, Tensor*, IntArray* dims);  // It takes over `dims`, which is from malloc.
  void (*report_error)(Context*, const char* format, ...);
  void* add_tensors;
  Status (*get_node_and_registration)(Context*, int index, Node**, Registration**);
  Status (*replace_nodes_with_delegate_kernels)(Context*, Registration, const IntArray* nodes, Delegate*);
  int recommended_threads;
};

// What a delegate kernel's `init` gets as its buffer.
struct DelegateParams {
  Delegate* delegate;
  IntArray* nodes;
  IntArray* inputs;
  IntArray* outputs;
};

struct CompositeParams {
  const char* name;
  int32_t subgraph;
  int32_t version;
  const uint8_t* attributes;
  size_t attributes_size;
};

enum FusedActivation : int { kRelu = 1, kTanh = 4, kSigmoid = 6 };

struct SequenceLstmParams {
  FusedActivation activation;
  float cell_clip;
  float projection_clip;
  bool time_major;
  bool asymmetric_quantize_inputs;
};

static_assert(sizeof(void*) != 8 || (sizeof(Tensor) == 112 && sizeof(Registration) == 88 && sizeof(Delegate) == 56));

}  // namespace circleopt::litert
