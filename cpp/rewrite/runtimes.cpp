#include "rewrite/runtimes.h"

#include <algorithm>

namespace circleopt {
namespace {

using enum BuiltinOperator;

// clang-format off
constexpr OpCode kOnBothMicros[] = {
    ABS, ADD, ADD_N, ARG_MAX, ARG_MIN, AVERAGE_POOL_2D, BATCH_MATMUL, BATCH_TO_SPACE_ND, CAST, CEIL, CONCATENATION,
    CONV_2D, COS, DEPTHWISE_CONV_2D, DEQUANTIZE, DIV, ELU, EQUAL, EXP, EXPAND_DIMS, FILL, FLOOR, FLOOR_DIV, FLOOR_MOD,
    FULLY_CONNECTED, GATHER, GATHER_ND, GREATER, GREATER_EQUAL, L2_NORMALIZATION, L2_POOL_2D, LEAKY_RELU, LESS,
    LESS_EQUAL, LOG, LOGICAL_AND, LOGICAL_NOT, LOGICAL_OR, LOGISTIC, LOG_SOFTMAX, MAXIMUM, MAX_POOL_2D, MEAN, MINIMUM,
    MUL, NEG, NOT_EQUAL, PACK, PAD, QUANTIZE, REDUCE_MAX, RELU, RELU6, RESHAPE, ROUND, RSQRT, SELECT_V2, SHAPE, SIN,
    SLICE, SOFTMAX, SPACE_TO_BATCH_ND, SPACE_TO_DEPTH, SPLIT, SPLIT_V, SQRT, SQUARE, SQUARED_DIFFERENCE,
    STRIDED_SLICE, SUB, SUM, SVDF, TANH, TRANSPOSE, TRANSPOSE_CONV, UNPACK, WHILE, ZEROS_LIKE};
constexpr OpCode kOnlyOnOnertMicro[] = {GRU, REDUCE_PROD};
constexpr OpCode kOnlyOnTfliteMicro[] = {
    ASSIGN_VARIABLE, BROADCAST_ARGS, BROADCAST_TO, CALL_ONCE, CUMSUM, CUSTOM, DEPTH_TO_SPACE, DYNAMIC_UPDATE_SLICE,
    EMBEDDING_LOOKUP, HARD_SWISH, IF, MIRROR_PAD, PADV2, PRELU, READ_VARIABLE, REDUCE_ALL, REDUCE_MIN,
    RESIZE_BILINEAR, RESIZE_NEAREST_NEIGHBOR, REVERSE_V2, SQUEEZE, UNIDIRECTIONAL_SEQUENCE_LSTM, VAR_HANDLE};
// clang-format on

bool lists(std::span<const OpCode> codes, OpCode code) { return std::count(codes.begin(), codes.end(), code); }

}  // namespace

Dialect dialect_of(Target target) {
  return target == Target::kTflite || target == Target::kTfliteMicro ? Dialect::kTflite : Dialect::kCircle;
}

bool target_has(Target target, OpCode code) {
  if (target == Target::kOnertMicro) return lists(kOnBothMicros, code) || lists(kOnlyOnOnertMicro, code);
  if (target == Target::kTfliteMicro) return lists(kOnBothMicros, code) || lists(kOnlyOnTfliteMicro, code);
  return holds(dialect_of(target), code);
}

bool target_has(const Context& context, OpCode code) {
  return target_has(context.target.value_or(Target::kCircle), code);
}

}  // namespace circleopt
