// tflite-micro: what both TFLite Micro's reference kernels and CMSIS-NN's, which devices run, compute rightly. Some of
// what the list leaves out gives wrong numbers, and no error. tests/targets/test_sweep.py holds it to the runtime.
#include <algorithm>

#include "ir/constants.h"
#include "ir/verify.h"
#include "targets/kernel_list.h"
#include "targets/legalize/recurrent.h"
#include "targets/legalize/shared_views.h"
#include "targets/memory/arena.h"
#include "targets/memory/kernel_memory.h"
#include "targets/microcontroller.h"

namespace circleopt {
namespace {

using enum BuiltinOperator;
using namespace types;

constexpr size_t kMaxConcatenated = 10;

std::string few_parts(const Op& op) {
  return op.inputs().size() > kMaxConcatenated ? text("more than ", kMaxConcatenated, " inputs") : "";
}

std::string adjacent_axes(const Op& op) {
  const std::vector<int64_t> axes = *constant_ints(op.input(1));
  const auto [minimum, maximum] = std::minmax_element(axes.begin(), axes.end());
  return *maximum - *minimum < std::ssize(axes) ? "" : "axes that are not adjacent";
}

// The kernel pads with a variable that it never sets.
std::string no_padding(const Op& op) {
  const std::vector<int64_t> paddings = *constant_ints(op.input(2));
  return paddings == std::vector<int64_t>(paddings.size()) ? "" : "padding";
}

// The sum of exponentials has 12 integer bits, and a shift by more than 31 aborts from 512 on.
std::string narrow_rows(const Op& op) {
  constexpr int64_t kMaxClasses = 511;
  return op.input(0)->shape.back() > kMaxClasses ? text("more than ", kMaxClasses, " quantized classes") : "";
}

// CMSIS-NN's probability of 1 wraps around to -1.
std::string several_classes(const Op& op) { return op.input(0)->shape.back() > 1 ? "" : "one quantized class"; }

// CMSIS-NN writes nothing, or the wrong row, where the filter does not reach.
std::string filter_covers_result(const Op& op) {
  for (size_t axis : {1, 2}) {
    const int64_t stride = op.int_option(axis == 1 ? "stride_h" : "stride_w");
    const int64_t taps = op.input(1)->shape[axis];
    if (taps < stride || op.output()->shape[axis] > (op.input(2)->shape[axis] - 1) * stride + taps)
      return "rows or columns that its filter does not reach";
    if (op.output()->shape[axis] < op.input(2)->shape[axis] * stride) return "a result that ends within a stride";
  }
  return "";
}

// The wrapper of CMSIS-NN reads the type of a bias that is absent.
std::string has_bias(const Op& op) { return op.input(3) ? "" : "a missing bias"; }

std::string int8_or_int4_weights(const Op& op) {
  return op.input(1)->type == TensorType::INT4 && op.input(1)->is_quantized() ? "" : symmetric_int8_weights(op);
}

// CMSIS-NN takes a scale for each row only with INT8 weights.
std::string one_scale_for_int4(const Op& op) {
  return op.input(1)->type == TensorType::INT4 ? one_scale_for_weights(op) : "";
}

std::string plain_weight_order(const Op& op) { return op.int_option("weights_format") ? "shuffled weights" : ""; }

// The wrapper of CMSIS-NN asserts both.
std::string matrix_result(const Op& op) {
  const size_t rank = op.output()->rank();
  const bool has_one_scale = op.input(0)->type == TensorType::INT8 && one_scale_for_weights(op).empty();
  return rank == 2 || (rank > 2 && rank <= 4 && !has_one_scale) ? "" : text("a result of ", rank, " dimensions");
}

// CMSIS-NN sums the weights once, when the model is loaded.
std::string constant_weights(const Op& op) { return op.input(1)->is_constant() ? "" : "computed quantized weights"; }

std::string same_operand_types(const Op& op) {
  return op.input(0)->type == op.input(1)->type ? "" : text(op.input(0)->type, " with ", op.input(1)->type);
}

std::string dequantizes_nothing(const Op& op) {
  return op.input(1)->type == op.output()->type ? "" : text(op.input(1)->type, " to ", op.output()->type);
}

std::string plain_lstm(const Op& op) {
  for (size_t position : {9, 10, 11, 16, 17, 20, 21, 22, 23})
    if (op.input(position)) return "peepholes, a projection or layer normalization";
  if (!op.input(1)) return "coupled input and forget gates";
  if (op.activation() != Activation::TANH) return text("the activation ", op.activation());
  return op.input(0)->type == TensorType::FLOAT32 ? float_weights(op) : "";
}

constexpr unsigned kNumbers = kFloat | kQuantized | kInt32;
constexpr unsigned kStored = kNumbers | kPlainSmall;
constexpr unsigned kCastable = kStored | kBool;

// clang-format off
const KernelList kKernels = {
    // Layers
    {{CONV_2D, DEPTHWISE_CONV_2D, TRANSPOSE_CONV, SVDF}, kFloat, 4, {float_weights}},
    {{CONV_2D, DEPTHWISE_CONV_2D}, kInt8, 4, {int8_or_int4_weights}},
    {{CONV_2D}, kInt16, 4, {symmetric_int8_weights, no_groups}},
    {{DEPTHWISE_CONV_2D}, kInt16, 4, {symmetric_int8_weights}},
    {{TRANSPOSE_CONV}, kInt8, 4, {symmetric_int8_weights, no_activation, filter_covers_result}},
    {{TRANSPOSE_CONV}, kInt16, 4, {symmetric_int8_weights, no_activation, has_bias}},
    {{SVDF}, kInt8},
    {{FULLY_CONNECTED}, kFloat, 6, {float_weights, plain_weight_order, matrix_result}},
    {{FULLY_CONNECTED}, kInt8, 6,
     {int8_or_int4_weights, one_scale_for_int4, plain_weight_order, constant_weights, matrix_result}},
    {{FULLY_CONNECTED}, kInt16, 6, {symmetric_int8_weights, one_scale_for_weights, plain_weight_order, matrix_result}},
    {{BATCH_MATMUL}, kFloat | kQuantized, 4, {same_operand_types, one_scale_for_weights}},
    {{UNIDIRECTIONAL_SEQUENCE_LSTM}, kFloat | kQuantized, 3, {plain_lstm}},
    {{AVERAGE_POOL_2D, MAX_POOL_2D, RESIZE_NEAREST_NEIGHBOR}, kFloat | kQuantized, 4, {one_quantization}},
    {{RESIZE_BILINEAR}, kFloat | kInt8, 4, {one_quantization}},
    {{L2_POOL_2D}, kFloat},
    {{L2_NORMALIZATION}, kFloat | kInt8, 4, {no_activation}},
    {{SOFTMAX}, kFloat},
    {{SOFTMAX}, kInt16, 6, {several_classes}},
    {{SOFTMAX}, kInt8, 6, {narrow_rows}},
    {{LOG_SOFTMAX}, kFloat | kInt8},

    // Elementwise
    {{CEIL, COS, EXP, FLOOR, LOG, NEG, ROUND, SIN, SQRT, SQUARE}, kFloat},
    {{ELU, HARD_SWISH}, kFloat | kInt8},
    {{ABS, LEAKY_RELU, LOGISTIC, RELU, RSQRT, TANH}, kFloat | kQuantized},
    {{RELU6}, kFloat | kQuantized, 6, {one_quantization}},
    {{PRELU}, kFloat | kInt8, 4},
    {{ADD}, kFloat | kQuantized, 4},
    {{ADD}, kInt32, 4, {no_activation}},
    {{MUL, SUB, SQUARED_DIFFERENCE}, kNumbers, 4},
    {{DIV}, kFloat | kInt8 | kInt32, 4},
    {{FLOOR_DIV, FLOOR_MOD}, kFloat, 4},
    {{MAXIMUM, MINIMUM}, kStored | kInt64, 4, {one_quantization}},
    {{ADD_N}, kFloat | kInt8, 6, {one_quantization}},
    {{GREATER, GREATER_EQUAL, LESS, LESS_EQUAL}, kFloat | kInt8 | kInt32 | kInt64, 4},
    {{EQUAL, NOT_EQUAL}, kFloat | kInt8 | kInt32 | kInt64 | kBool, 4},
    {{LOGICAL_AND, LOGICAL_OR}, kBool, 4},
    {{LOGICAL_NOT}, kBool},
    {{SELECT_V2}, kFloat | kQuantized | kPlainSmall, 5, {one_quantization}},
    {{CAST}, kCastable, 6, {result_of<kCastable>}},
    {{QUANTIZE}, kFloat | kInt32, 6, {result_of<kQuantized>}},
    {{QUANTIZE}, kInt16, 6, {result_of<kQuantized | kInt32>}},
    {{QUANTIZE}, kInt8, 6, {result_of<kQuantized | kInt32 | kUint8>}},
    {{QUANTIZE}, kUint8, 6, {result_of<kInt8>}},
    {{DEQUANTIZE}, kQuantized | kUint8},

    // Reductions
    {{MEAN, SUM}, kFloat | kQuantized, 5},
    {{REDUCE_MAX, REDUCE_MIN}, kFloat | kInt8, 5, {one_quantization}},
    {{REDUCE_ALL}, kBool, 5},
    {{ARG_MAX, ARG_MIN}, kFloat | kInt8 | kPlainInt8, 6, {result_of<kInt32>}},
    {{CUMSUM}, kFloat},

    // Data movement
    {{RESHAPE, SQUEEZE}, kStored | kUint8 | kInt64 | kBool},
    {{EXPAND_DIMS}, kFloat | kQuantized | kPlainSmall},
    {{TRANSPOSE}, kFloat | kInt16 | kPlainInt16, 5, {non_negative_axes}},
    {{TRANSPOSE}, kInt8 | kPlainInt8, 4, {non_negative_axes}},
    {{CONCATENATION}, kStored | kInt64 | kBool, 6, {few_parts, no_activation, one_quantization}},
    {{PACK}, kStored | kInt64, 6, {one_quantization}},
    {{SPLIT, SPLIT_V, UNPACK}, kStored, 6, {one_quantization}},
    {{SLICE}, kStored | kBool, 5},
    {{STRIDED_SLICE}, kStored | kBool, 4, {one_range_for_each_axis}},
    {{DYNAMIC_UPDATE_SLICE}, kStored, 6, {one_quantization}},
    {{PAD, PADV2}, kFloat | kInt16 | kInt32, 5, {one_quantization}},
    {{PAD, PADV2}, kInt8, 4, {one_quantization}},
    {{MIRROR_PAD}, kFloat | kInt8 | kPlainInt8, 5, {one_quantization}},
    {{GATHER, GATHER_ND}, kFloat | kInt8 | kPlainInt8},
    {{EMBEDDING_LOOKUP}, kFloat | kInt8, 6, {dequantizes_nothing}},
    {{REVERSE_V2}, kStored | kUint8 | kInt64 | kBool, 6, {non_negative_axes, adjacent_axes}},
    {{BROADCAST_TO}, kStored | kUint8 | kInt64 | kBool, 5},
    {{DEPTH_TO_SPACE, SPACE_TO_DEPTH, BATCH_TO_SPACE_ND}, kFloat | kInt8 | kPlainInt8, 4},
    {{SPACE_TO_BATCH_ND}, kFloat | kInt8, 4, {no_padding}},
    {{FILL}, kFloat | kInt8 | kPlainInt8 | kInt32},
    {{ZEROS_LIKE}, kFloat | kPlainInt8 | kInt32 | kInt64},
    {{SHAPE}, kAny, 6, {result_of<kInt32>}},
    {{BROADCAST_ARGS}, kInt32 | kInt64},

    // Control flow and state
    {{WHILE, IF, CALL_ONCE, VAR_HANDLE, READ_VARIABLE, ASSIGN_VARIABLE, CUSTOM}, kAny},
};
// clang-format on

bool has_custom_kernel(std::string_view code) {
  return code.starts_with("Signal") || code == "CIRCULAR_BUFFER" || code == "ethos-u" || code == "TFLM_DECODE" ||
         code == "TFLite_Detection_PostProcess";
}

std::string form_limit(const Op& op) {
  if (op.code == CUSTOM) return has_custom_kernel(op.custom_code) ? "" : printable(op.name()) + " has no kernel";
  const std::string why = kKernels.obstacle(op);
  return why.empty() && op.code == WHILE ? loop_limit(op) : why;
}

// The runtime prepares every subgraph, but plans the scratch buffers of only those that subgraph 0 reaches. Any other
// scratch buffer can crash it. CMSIS-NN's kernels ask for more of them than the reference kernels do.
void check_other_signatures(Legalizer& legalizer) {
  Model& model = legalizer.model;
  if (model.entry_graphs().size() <= 1) return;
  constexpr char kRemedy[] = "--remove_other_signatures keeps only subgraph 0";
  constexpr int kHostPointerBytes = 8;
  const std::vector<Graph*> planned = reachable_graphs({&model.main()});
  const auto crashing = legalizer.ops_where([&](const Op& op) {
    return !kernel_memory(op, kHostPointerBytes).scratch.empty() && !std::ranges::count(planned, &op.graph());
  });
  if (!crashing.empty()) {
    throw TargetError(legalizer.target, text("it runs subgraph 0 alone, and can crash on ", crashing[0]->describe(),
                                             " of another signature (", kRemedy, ")"));
  }
  legalizer.context.warn(
      kLoweringName, nullptr,
      text("TFLite Micro runs subgraph 0 alone, and with CMSIS-NN it may crash on the other signatures; ", kRemedy));
}

const RegisterTarget kTarget({
    .name = "tflite-micro",
    .dialect = Dialect::kTflite,
    .can = {.dynamic_shapes = false,
            .float16_weights = false,
            .int64_arithmetic = false,
            .int32_gather = false,
            .hybrid_kernels = false,
            .loops_by_default = false,
            .max_concatenated = kMaxConcatenated},
    .kernels = [](OpCode code) { return kKernels.has(code); },
    .form_limit = form_limit,
    .layer_forms = {&kTfliteLayerForm, &kLoopForMemory, &kUnrolledSteps},
    .lowering = {refuse_unknown_dimensions, legalize_for_microcontroller, check_other_signatures},
    // Users try such a file on LiteRT first.
    .finishing = {store_data_in_flatbuffer, separate_shared_views},
    .arena = tflite_micro_arena,
});

}  // namespace
}  // namespace circleopt
