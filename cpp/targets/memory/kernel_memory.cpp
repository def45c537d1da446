// The sizes are those of the structs in TFLite Micro's source of August 2026, as GCC lays them out for x86-64 and Arm.
#include "targets/memory/kernel_memory.h"

#include <algorithm>

namespace circleopt {
namespace {

using enum BuiltinOperator;

struct Kernel {
  std::vector<OpCode> codes;
  StructSize options;
  StructSize data;
};

const std::vector<Kernel>& kernels() {
  static const std::vector<Kernel> kKernels = {
      {{ADD}, {8, 2}, {60}},
      {{SUB}, {8, 2}, {52}},
      {{MUL}, {4, 1}, {36}},
      {{DIV}, {4, 1}, {28}},
      {{SQUARED_DIFFERENCE}, {}, {112}},
      {{ADD_N, CUMSUM, LOG_SOFTMAX}, {}, {40}},
      {{ABS, RSQRT, RELU, PRELU, LEAKY_RELU, HARD_SWISH, MIRROR_PAD, QUANTIZE, DEQUANTIZE}, {}, {32}},
      {{EQUAL, NOT_EQUAL, GREATER, GREATER_EQUAL, LESS, LESS_EQUAL}, {}, {32}},
      {{LOGISTIC, TANH, RELU6, SELECT_V2, EMBEDDING_LOOKUP, ASSIGN_VARIABLE, SPACE_TO_BATCH_ND}, {}, {16}},
      {{ELU}, {}, {256}},
      {{CONV_2D, DEPTHWISE_CONV_2D}, {28}, {72, 64}},
      {{TRANSPOSE_CONV}, {20, 16}, {80}},
      {{FULLY_CONNECTED}, {16, 5}, {64, 80}},
      {{BATCH_MATMUL}, {3}, {32, 16}},
      {{AVERAGE_POOL_2D, MAX_POOL_2D, L2_POOL_2D}, {40}, {32, 36}},
      {{SOFTMAX}, {4}, {80, 64}},
      {{MEAN, SUM, REDUCE_MAX, REDUCE_MIN, REDUCE_ALL}, {1}, {44}},
      {{CONCATENATION}, {8}, {40, 24}},
      {{PAD, PADV2}, {}, {56}},
      {{STRIDED_SLICE}, {24}, {84}},
      {{RESHAPE, SQUEEZE}, {36}, {}},
      {{GATHER, PACK, UNPACK, SPLIT, SPLIT_V, CAST, ARG_MAX, ARG_MIN, SHAPE}, {8, 4}, {}},
      {{WHILE, IF, CALL_ONCE, L2_NORMALIZATION}, {8}, {8}},
      {{VAR_HANDLE}, {16, 8}, {4}},
      {{SVDF}, {12, 8}, {36}},
      {{UNIDIRECTIONAL_SEQUENCE_LSTM}, {16}, {688}},
  };
  return kKernels;
}

constexpr int64_t kSoftmaxTableBytes = 513 * 2;
// CMSIS-NN's depthwise convolution for Helium works on this many channels at once.
constexpr int64_t kHeliumChannelBlock = 124;

// A dimension of an operand, or 1 where the file has none.
int64_t dim(const Tensor* tensor, size_t axis) {
  if (!tensor) return 1;
  const std::vector<int32_t> shape = tensor->shape_to_store().shape;
  return axis < shape.size() ? std::max(shape[axis], 0) : 1;
}

int64_t count(const Tensor* tensor) {
  if (!tensor) return 0;
  Shape shape;
  for (int32_t size : tensor->shape_to_store().shape) shape.push_back(std::max(size, 0));
  return element_count(shape);
}

bool is_type(const Tensor* tensor, TensorType type) { return tensor && tensor->type == type; }
bool is_narrow_integer(const Tensor* x) { return is_type(x, TensorType::INT8) || is_type(x, TensorType::INT16); }

// A multiplier and a shift for each channel.
void add_channel_scales(KernelMemory& memory, int64_t channels) {
  memory.persistent.insert(memory.persistent.end(), 2, 4 * channels);
}

void add_cmsis_nn_buffers(KernelMemory& memory, const Op& op) {
  if (!is_narrow_integer(op.input(0))) return;
  const Tensor* weights = op.input(1);
  const int64_t taps = dim(weights, 1) * dim(weights, 2);
  if (op.code == CONV_2D && taps > 1) memory.scratch.push_back(4 * taps * dim(weights, 3));
  if (op.code == DEPTHWISE_CONV_2D)
    memory.scratch.push_back(taps * std::max(2 * dim(weights, 3), 4 * kHeliumChannelBlock));
  if (op.code == AVERAGE_POOL_2D) memory.scratch.push_back(4 * dim(op.input(0), 3));
  if (op.code == FULLY_CONNECTED) memory.scratch.push_back(8 * dim(weights, 0));
}

}  // namespace

int64_t stored_bytes(const Tensor& tensor) { return (count(&tensor) * std::max(bit_width(tensor.type), 8) + 7) / 8; }

KernelMemory kernel_memory(const Op& op, int pointer_bytes) {
  KernelMemory memory;
  for (const Kernel& kernel : kernels()) {
    if (!std::count(kernel.codes.begin(), kernel.codes.end(), op.code)) continue;
    memory.options = kernel.options(pointer_bytes);
    memory.persistent.push_back(kernel.data(pointer_bytes));
  }
  const Tensor* x = op.input(0);
  const Tensor* weights = op.input(1);
  if (is_type(weights, TensorType::INT4)) memory.scratch.push_back(count(weights));
  switch (op.code) {
    case CONV_2D:
      add_channel_scales(memory, dim(weights, 0));
      break;
    case DEPTHWISE_CONV_2D:
      add_channel_scales(memory, dim(weights, 3));
      break;
    case TRANSPOSE_CONV:
      add_channel_scales(memory, dim(weights, 0));
      if (is_narrow_integer(op.output())) memory.scratch.push_back(4 * stored_bytes(*op.output()));
      break;
    case FULLY_CONNECTED:
      if (is_narrow_integer(x) && weights && weights->is_quantized() && weights->quantization->scale.size() > 1)
        add_channel_scales(memory, std::ssize(weights->quantization->scale));
      break;
    case BATCH_MATMUL:  // it keeps transposed copies of its operands for good
      if (x && op.int_option("adjoint_lhs")) memory.persistent.push_back(stored_bytes(*x) + 64);
      if (weights && !op.int_option("adjoint_rhs")) memory.persistent.push_back(stored_bytes(*weights) + 64);
      break;
    case SOFTMAX:
      if (is_type(x, TensorType::INT16)) memory.persistent.insert(memory.persistent.end(), 2, kSoftmaxTableBytes);
      break;
    case MEAN:
    case SUM:
      if (is_narrow_integer(x)) memory.scratch.push_back(4 * count(op.output()));
      [[fallthrough]];
    case REDUCE_MAX:
    case REDUCE_MIN:
    case REDUCE_ALL:
    case MIRROR_PAD:
      memory.scratch.insert(memory.scratch.end(), 2, 16);
      break;
    case ADD_N:
      memory.scratch.push_back(pointer_bytes * std::ssize(op.inputs()));
      break;
    case SVDF:
      memory.scratch.push_back(4 * dim(x, 0) * dim(weights, 0));
      if (is_narrow_integer(x)) memory.scratch.push_back(4 * count(op.output()));
      break;
    case UNIDIRECTIONAL_SEQUENCE_LSTM:
      if (const Tensor* cell = op.input(19)) memory.scratch.insert(memory.scratch.end(), 4, stored_bytes(*cell));
      break;
    default:
      break;
  }
  if (pointer_bytes == 4) add_cmsis_nn_buffers(memory, op);
  return memory;
}

}  // namespace circleopt
