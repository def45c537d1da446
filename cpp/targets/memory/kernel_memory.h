// What TFLite Micro's kernels ask of the arena, beside their tensors.
#pragma once

#include "ir/op.h"

namespace circleopt {

// The size of one of the runtime's structs.
struct StructSize {
  int64_t on_64_bits = 0;
  int64_t on_32_bits = on_64_bits;

  int64_t operator()(int pointer_bytes) const { return pointer_bytes == 8 ? on_64_bits : on_32_bits; }
};

struct KernelMemory {
  int64_t options = 0;              // the parsed options
  std::vector<int64_t> persistent;  // blocks that the kernel keeps
  std::vector<int64_t> scratch;     // blocks that it has while it runs
};

KernelMemory kernel_memory(const Op& op, int pointer_bytes);

// As the runtime sees it: with the file's placeholder for a dimension that is unknown.
int64_t stored_bytes(const Tensor& tensor);

}  // namespace circleopt
