// onert-micro: what ONE's kernels for microcontrollers compute rightly. Without assertions, that runtime returns wrong
// numbers and no error for most of what the list leaves out. bench/sweep.py holds the list to a build of it.
#include <algorithm>

#include "ir/constants.h"
#include "recurrent/lower/circle_gru.h"
#include "rewrite/views.h"
#include "targets/kernel_list.h"
#include "targets/legalize/recurrent.h"
#include "targets/memory/arena.h"
#include "targets/microcontroller.h"

namespace circleopt {
namespace {

using enum BuiltinOperator;
using namespace types;

constexpr size_t kMaxInputs = 6;
constexpr size_t kMaxOutputs = 5;
constexpr size_t kMaxIndex = 65535;  // operators and tensors are numbered in 16 bits

// The result is written over the first computed operand if their ranks agree. Their sizes are not compared.
std::string fits_in_place(const Op& op) {
  const Tensor& first = *op.input(op.input(0)->is_constant());
  const bool overflows = first.rank() == op.output()->rank() && first.shape != op.output()->shape;
  return overflows ? "a first computed operand that is broadcast at the result's rank" : "";
}

std::string no_broadcast(const Op& op) {
  const auto has_result_shape = [&](const Tensor* operand) { return operand->shape == op.output()->shape; };
  return std::all_of(op.inputs().begin(), op.inputs().end(), has_result_shape) ? "" : "broadcasting";
}

// A comparison broadcasts only if its operands differ in their number of elements.
std::string broadcast_shows_in_sizes(const Op& op) {
  const int64_t count = element_count(op.input(0)->shape);
  const bool is_hidden = count == element_count(op.input(1)->shape) && count != element_count(op.output()->shape);
  return is_hidden ? "broadcasting between operands of one size" : "";
}

std::string plain_matmul(const Op& op) {
  if (op.int_option("adjoint_lhs") || op.int_option("adjoint_rhs")) return "an adjoint";
  const Shape &left = op.input(0)->shape, &right = op.input(1)->shape;
  return std::equal(left.begin(), left.end() - 2, right.begin(), right.end() - 2) ? "" : "a broadcast batch";
}

std::string few_ascending_axes(const Op& op) {
  const std::vector<int64_t> axes = *constant_ints(op.input(1));
  if (axes.size() > 2) return "more than two axes";
  return axes.size() == 2 && axes[0] >= axes[1] ? "axes that do not ascend" : "";
}

// That case has a kernel of its own, which takes the result for an image.
std::string image_keeps_dims(const Op& op) {
  const bool is_over_image = op.input(0)->rank() == 4 && constant_ints(op.input(1)) == std::vector<int64_t>{1, 2};
  return is_over_image && !op.int_option("keep_dims") ? "an image without keep_dims" : "";
}

std::string equal_parts(const Op& op) {
  const auto is_like_first = [&](const Tensor* part) { return part->shape == op.output()->shape; };
  return std::all_of(op.outputs().begin(), op.outputs().end(), is_like_first) ? "" : "unequal parts";
}

std::string scale_for_each_channel(const Op& op) {
  return op.input(1)->quantization->scale.size() > 1 ? "" : "weights with one scale";
}

// The quantized kernels take the dilation of the height for both.
std::string equal_dilations(const Op& op) {
  return op.int_option("dilation_h_factor") == op.int_option("dilation_w_factor") ? "" : "unequal dilations";
}

// The kernel derives SAME padding from the size of its input, where that of its result is meant.
std::string valid_padding(const Op& op) {
  const bool is_valid = static_cast<Padding>(op.int_option("padding")) == Padding::VALID;
  const bool has_unit_strides = op.int_option("stride_h") == 1 && op.int_option("stride_w") == 1;
  return is_valid || has_unit_strides ? "" : "SAME padding with strides";
}

std::string float_or_int8_weights(const Op& op) {
  if (op.int_option("weights_format")) return "shuffled weights";
  if (op.input(1)->type == TensorType::FLOAT32) return "";
  const Tensor& weights = *op.input(1);
  const bool has_row_scales = weights.is_quantized() && std::ssize(weights.quantization->scale) == weights.shape[0];
  return has_row_scales ? symmetric_int8_weights(op) : "float inputs with weights of one scale";
}

std::string shape_operand(const Op& op) {
  return op.input(1) && op.output()->rank() > 0 ? "" : "a scalar result, or no shape operand";
}

constexpr unsigned kMovable = kFloat | kInt8 | kInt32;

// clang-format off
const KernelList kKernels = {
    // Layers
    {{CONV_2D}, kFloat, 4, {float_weights, no_groups}},
    {{CONV_2D}, kInt8, 4, {symmetric_int8_weights, no_groups, scale_for_each_channel, equal_dilations}},
    {{DEPTHWISE_CONV_2D, SVDF}, kFloat, 4, {float_weights}},
    {{DEPTHWISE_CONV_2D}, kInt8, 4, {symmetric_int8_weights, scale_for_each_channel, equal_dilations}},
    {{TRANSPOSE_CONV}, kFloat, 4, {float_weights, valid_padding}},
    {{FULLY_CONNECTED}, kFloat, 6, {float_or_int8_weights}},
    {{FULLY_CONNECTED}, kInt8, 6, {symmetric_int8_weights, one_scale_for_weights}},
    {{BATCH_MATMUL}, kFloat, 5, {float_weights, plain_matmul}},
    {{GRU}, kFloat},
    {{AVERAGE_POOL_2D, MAX_POOL_2D}, kFloat | kInt8, 4, {one_quantization}},
    {{L2_POOL_2D, LOG_SOFTMAX}, kFloat},
    {{SOFTMAX}, kFloat | kInt8},

    // Elementwise
    {{ABS, CEIL, COS, ELU, EXP, FLOOR, LEAKY_RELU, LOG, LOGISTIC, NEG, RELU, RELU6, ROUND, SIN, SQRT, SQUARE}, kFloat},
    // In INT8, these three truncate where they should round.
    {{RSQRT, TANH}, kFloat},
    {{SQUARED_DIFFERENCE}, kFloat, 4},
    {{ADD, SUB}, kFloat | kInt8 | kInt32, 4, {fits_in_place}},
    {{MUL}, kFloat | kInt32, 4, {fits_in_place}},
    {{DIV}, kFloat | kInt32, 4},
    {{EQUAL, NOT_EQUAL, GREATER, GREATER_EQUAL, LESS, LESS_EQUAL}, kFloat | kInt32, 4, {broadcast_shows_in_sizes}},
    {{FLOOR_DIV, FLOOR_MOD, MAXIMUM, MINIMUM}, kFloat, 4},
    {{ADD_N}, kFloat},
    {{LOGICAL_AND, LOGICAL_OR, LOGICAL_NOT}, kBool, 6, {no_broadcast}},
    {{SELECT_V2}, kFloat, 6, {no_broadcast}},
    {{CAST}, kFloat, 6, {result_of<kInt32 | kPlainSmall>}},
    {{QUANTIZE}, kFloat, 6, {result_of<kInt8>}},
    {{DEQUANTIZE}, kInt8},

    // Reductions
    {{MEAN}, kFloat, 5, {non_negative_axes, few_ascending_axes, image_keeps_dims}},
    {{SUM, REDUCE_MAX, REDUCE_PROD}, kFloat, 5, {non_negative_axes, few_ascending_axes}},
    {{ARG_MAX, ARG_MIN}, kFloat, 6, {result_of<kInt32>}},

    // Data movement
    {{RESHAPE}, kMovable | kPlainInt8 | kBool, 6, {shape_operand}},
    {{EXPAND_DIMS, GATHER_ND, ZEROS_LIKE}, kFloat},
    {{TRANSPOSE}, kFloat | kInt8, 5, {non_negative_axes}},
    {{CONCATENATION}, kMovable, 6, {no_activation, one_quantization}},
    {{PACK}, kMovable, 6, {non_negative_axes, one_quantization}},
    {{SPLIT, UNPACK}, kFloat | kInt8, 6, {non_negative_axes, one_quantization}},
    {{SPLIT_V}, kFloat, 6, {non_negative_axes, equal_parts}},
    {{SLICE}, kFloat | kInt32, 5},
    {{STRIDED_SLICE}, kMovable, 4, {one_range_for_each_axis}},
    {{PAD}, kFloat | kInt8, 5, {one_quantization}},
    {{GATHER}, kMovable, 6, {one_quantization}},
    {{SPACE_TO_DEPTH}, kFloat | kInt8, 4},
    {{SPACE_TO_BATCH_ND, BATCH_TO_SPACE_ND}, kFloat, 4},
    {{FILL}, kFloat | kInt32},
    {{SHAPE}, kMovable, 6, {result_of<kInt32>}},
    {{WHILE}, kAny},
};
// clang-format on

std::string form_limit(const Op& op) {
  if (op.inputs().size() > kMaxInputs || op.outputs().size() > kMaxOutputs)
    return text(op.code, " has more than ", kMaxInputs, " inputs or ", kMaxOutputs, " outputs");
  if (std::string why = kKernels.obstacle(op); !why.empty()) return why;
  if (reads_only_constants(op)) return text(op.code, " reads only constants");
  if (op.code == GRU) return gru_fault_in_one(op);
  return op.code == WHILE ? loop_limit(op) : "";
}

void refuse_large_graphs(Legalizer& legalizer) {
  for (const Graph* graph : legalizer.model.graphs()) {
    const size_t count = std::max(graph->op_count(), graph->tensors().size());
    if (count > kMaxIndex)
      legalizer.refuse({{.what = text("a subgraph has ", count, " operators or tensors, and it takes ", kMaxIndex,
                                      " (--stream gives a model of one step)")}});
  }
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
    .kernels = [](OpCode code) { return kKernels.has(code); },
    .form_limit = form_limit,
    .layer_forms = {&kCircleGruForm, &kUnrolledSteps},
    .lowering = {refuse_unknown_dimensions, legalize_for_microcontroller},
    .finishing = {store_data_in_flatbuffer, refuse_large_graphs},
    .arena = live_tensor_bytes,
});

}  // namespace
}  // namespace circleopt
