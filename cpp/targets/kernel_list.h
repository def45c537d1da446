// The operators, types and forms that a runtime was seen to compute rightly. Whatever the list omits is an obstacle.
#pragma once

#include <array>

#include "ir/op.h"
#include "support/error.h"

namespace circleopt {

// Sets of element types. Kernels treat an integer with a scale and one without as different types.
namespace types {
enum : unsigned {
  kFloat = 1 << 0,
  kInt8 = 1 << 1,  // with a scale, as are the next two
  kInt16 = 1 << 2,
  kUint8 = 1 << 3,
  kPlainInt8 = 1 << 4,
  kPlainInt16 = 1 << 5,
  kInt32 = 1 << 6,
  kInt64 = 1 << 7,
  kBool = 1 << 8,
  kOther = 1 << 9,
  kQuantized = kInt8 | kInt16,
  kPlainSmall = kPlainInt8 | kPlainInt16,
  kAny = ~0u,
};
unsigned of(const TensorInfo& tensor);
}  // namespace types

// Gives the words that complete "SPLIT_V has no kernel for ...", or nothing if the form is right. It sees only
// operators that inference has checked, and whose fixed operands are constant.
using FormLimit = std::string (*)(const Op&);

struct Kernels {
  std::vector<OpCode> codes;
  unsigned types;       // of the data operand
  size_t max_rank = 6;  // of every operand
  std::vector<FormLimit> limits;
};

// An operator may stand in several rows, with other types in each.
class KernelList {
 public:
  KernelList(std::initializer_list<Kernels> rows);
  bool has(OpCode code) const { return !rows_[static_cast<uint8_t>(code)].empty(); }
  std::string obstacle(const Op& op) const;

 private:
  std::array<std::vector<Kernels>, 256> rows_;
};

// The operand whose type chooses the kernel.
const Tensor* data_operand(const Op& op);

// An operand that holds axes, sizes or positions. Both runtimes read these as INT32, whatever their type.
struct IndexOperand {
  size_t position;
  bool is_fixed;  // it decides the result's shape, so it must be constant
};
std::vector<IndexOperand> index_operands(OpCode code);

// Limits that both runtimes have.
std::string one_quantization(const Op& op);  // the kernel copies its operands' integers, and rescales none
std::string no_activation(const Op& op);
std::string no_groups(const Op& op);  // CONV_2D
std::string non_negative_axes(const Op& op);
std::string one_range_for_each_axis(const Op& op);  // STRIDED_SLICE
std::string one_scale_for_weights(const Op& op);
std::string symmetric_int8_weights(const Op& op);
std::string float_weights(const Op& op);

template <unsigned kTypes>
std::string result_of(const Op& op) {
  return types::of(*op.output()) & kTypes ? "" : text(op.input(0)->type, " to ", op.output()->type);
}

}  // namespace circleopt
