// onert-micro: what ONE's kernels for microcontrollers compute rightly.
#include <algorithm>

#include "ir/constants.h"
#include "recurrent/lower/circle_gru.h"
#include "targets/legalize/recurrent.h"
#include "targets/memory/arena.h"
#include "targets/microcontroller.h"

namespace circleopt {
namespace {

using enum BuiltinOperator;

constexpr size_t kMaxInputs = 6;
constexpr size_t kMaxOutputs = 5;

// clang-format off
constexpr OpCode kOperators[] = {
    ABS, ADD, ADD_N, ARG_MAX, ARG_MIN, AVERAGE_POOL_2D, BATCH_MATMUL, BATCH_TO_SPACE_ND, CAST, CEIL, CONCATENATION,
    CONV_2D, COS, DEPTHWISE_CONV_2D, DEQUANTIZE, DIV, ELU, EQUAL, EXP, EXPAND_DIMS, FILL, FLOOR, FLOOR_DIV, FLOOR_MOD,
    FULLY_CONNECTED, GATHER, GATHER_ND, GREATER, GREATER_EQUAL, GRU, L2_NORMALIZATION, L2_POOL_2D, LEAKY_RELU, LESS,
    LESS_EQUAL, LOG, LOGICAL_AND, LOGICAL_NOT, LOGICAL_OR, LOGISTIC, LOG_SOFTMAX, MAXIMUM, MAX_POOL_2D, MEAN, MINIMUM,
    MUL, NEG, NOT_EQUAL, PACK, PAD, QUANTIZE, REDUCE_MAX, REDUCE_PROD, RELU, RELU6, RESHAPE, ROUND, RSQRT, SELECT_V2,
    SHAPE, SIN, SLICE, SOFTMAX, SPACE_TO_BATCH_ND, SPACE_TO_DEPTH, SPLIT, SPLIT_V, SQRT, SQUARE, SQUARED_DIFFERENCE,
    STRIDED_SLICE, SUB, SUM, SVDF, TANH, TRANSPOSE, TRANSPOSE_CONV, UNPACK, WHILE, ZEROS_LIKE};
// clang-format on

std::string form_limit(const Op& op) {
  if (std::string why = operand_limit(op); !why.empty()) return why;
  if (op.inputs().size() > kMaxInputs || op.outputs().size() > kMaxOutputs)
    return text(op.code, " has more than ", kMaxInputs, " inputs or ", kMaxOutputs, " outputs");
  if (op.code == GRU) return gru_fault_in_one(op);
  if (op.code == SPLIT || op.code == SPLIT_V) {
    const std::optional<int64_t> axis = constant_int(op.input(op.code == SPLIT ? 0 : 2));
    if (axis.value_or(-1) < 0)
      return text(op.code, axis ? " has a negative axis" : " has an axis that is not constant");
  }
  if (op.code == MEAN && op.is_checked && op.input(0)->rank() == 3) {
    const std::vector<int64_t> axes = constant_ints(op.input(1)).value_or(std::vector<int64_t>{0});
    const auto like_first = [&](int64_t axis) { return (axis - axes[0]) % 3 == 0; };
    if (!axes.empty() && std::all_of(axes.begin(), axes.end(), like_first)) return "MEAN is over one axis of rank 3";
  }
  return op.code == WHILE ? loop_limit(op) : "";
}

const RegisterTarget kTarget({
    .name = "onert-micro",
    .dialect = Dialect::kCircle,
    .can = {.dynamic_shapes = false,
            .float16_weights = false,
            .int64_arithmetic = false,
            .int32_gather = false,
            .hybrid_kernels = false,
            .int16_activations = false,
            .max_concatenated = kMaxInputs},
    .kernels = [](OpCode code) { return std::count(std::begin(kOperators), std::end(kOperators), code) > 0; },
    .form_limit = form_limit,
    .layer_forms = {&kCircleGruForm, &kUnrolledSteps},
    .lowering = {refuse_unknown_dimensions, legalize_for_microcontroller},
    .arena = live_tensor_bytes,
});

}  // namespace
}  // namespace circleopt
