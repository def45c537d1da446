// tflite-micro: what TFLite Micro's kernels take. Some of what they do not take gives wrong numbers, and no error.
#include <algorithm>

#include "ir/constants.h"
#include "targets/legalize/recurrent.h"
#include "targets/memory/arena.h"
#include "targets/microcontroller.h"

namespace circleopt {
namespace {

using enum BuiltinOperator;
using enum TensorType;

constexpr size_t kMaxConcatenated = 10;

// clang-format off
constexpr OpCode kOperators[] = {
    ABS, ADD, ADD_N, ARG_MAX, ARG_MIN, ASSIGN_VARIABLE, AVERAGE_POOL_2D, BATCH_MATMUL, BATCH_TO_SPACE_ND,
    BROADCAST_ARGS, BROADCAST_TO, CALL_ONCE, CAST, CEIL, CONCATENATION, CONV_2D, COS, CUMSUM, CUSTOM,
    DEPTHWISE_CONV_2D, DEPTH_TO_SPACE, DEQUANTIZE, DIV, DYNAMIC_UPDATE_SLICE, ELU, EMBEDDING_LOOKUP, EQUAL, EXP,
    EXPAND_DIMS, FILL, FLOOR, FLOOR_DIV, FLOOR_MOD, FULLY_CONNECTED, GATHER, GATHER_ND, GREATER, GREATER_EQUAL,
    HARD_SWISH, IF, L2_NORMALIZATION, L2_POOL_2D, LEAKY_RELU, LESS, LESS_EQUAL, LOG, LOGICAL_AND, LOGICAL_NOT,
    LOGICAL_OR, LOGISTIC, LOG_SOFTMAX, MAXIMUM, MAX_POOL_2D, MEAN, MINIMUM, MIRROR_PAD, MUL, NEG, NOT_EQUAL, PACK,
    PAD, PADV2, PRELU, QUANTIZE, READ_VARIABLE, REDUCE_ALL, REDUCE_MAX, REDUCE_MIN, RELU, RELU6, RESHAPE,
    RESIZE_BILINEAR, RESIZE_NEAREST_NEIGHBOR, REVERSE_V2, ROUND, RSQRT, SELECT_V2, SHAPE, SIN, SLICE, SOFTMAX,
    SPACE_TO_BATCH_ND, SPACE_TO_DEPTH, SPLIT, SPLIT_V, SQRT, SQUARE, SQUARED_DIFFERENCE, SQUEEZE, STRIDED_SLICE, SUB,
    SUM, SVDF, TANH, TRANSPOSE, TRANSPOSE_CONV, UNIDIRECTIONAL_SEQUENCE_LSTM, UNPACK, VAR_HANDLE, WHILE, ZEROS_LIKE};
// clang-format on

template <class T>
bool among(T value, std::initializer_list<T> values) {
  return std::count(values.begin(), values.end(), value);
}

struct Kernels {
  std::vector<TensorType> types;  // of the data operand
  std::vector<OpCode> codes;
};

// An operator that is not listed takes any type.
const Kernels kKernels[] = {
    {{FLOAT32}, {CEIL, COS, CUMSUM, EXP, FLOOR, FLOOR_DIV, FLOOR_MOD, L2_POOL_2D, LOG, NEG, ROUND, SIN, SQRT, SQUARE}},
    {{FLOAT32, INT8},
     {ADD_N,      ARG_MAX,    ARG_MIN,         BATCH_TO_SPACE_ND, DEPTH_TO_SPACE, ELU,        EMBEDDING_LOOKUP,
      GATHER,     GATHER_ND,  HARD_SWISH,      L2_NORMALIZATION,  LOG_SOFTMAX,    MIRROR_PAD, PRELU,
      REDUCE_MAX, REDUCE_MIN, RESIZE_BILINEAR, SPACE_TO_BATCH_ND, SPACE_TO_DEPTH, SVDF}},
    {{FLOAT32, INT8, INT16},
     {ABS,
      AVERAGE_POOL_2D,
      BATCH_MATMUL,
      CONV_2D,
      DEPTHWISE_CONV_2D,
      EXPAND_DIMS,
      FULLY_CONNECTED,
      LEAKY_RELU,
      LOGISTIC,
      MAX_POOL_2D,
      MEAN,
      RELU,
      RELU6,
      RESIZE_NEAREST_NEIGHBOR,
      RSQRT,
      SELECT_V2,
      SOFTMAX,
      SUM,
      TANH,
      TRANSPOSE,
      TRANSPOSE_CONV,
      UNIDIRECTIONAL_SEQUENCE_LSTM}},
    {{FLOAT32, INT8, INT32}, {DIV, FILL}},
    {{FLOAT32, INT8, INT16, INT32},
     {ADD, DYNAMIC_UPDATE_SLICE, MUL, PAD, PADV2, SPLIT, SPLIT_V, SQUARED_DIFFERENCE, SUB, UNPACK}},
    {{FLOAT32, INT8, INT16, INT32, BOOL}, {SLICE, STRIDED_SLICE}},
    {{FLOAT32, INT8, INT16, INT32, UINT32, BOOL}, {CAST}},
    {{FLOAT32, INT8, INT16, INT32, INT64}, {GREATER, MAXIMUM, MINIMUM, PACK}},
    {{FLOAT32, INT8, INT16, INT32, INT64, BOOL}, {CONCATENATION}},
    {{FLOAT32, INT8, INT32, INT64}, {GREATER_EQUAL, LESS, LESS_EQUAL, ZEROS_LIKE}},
    {{FLOAT32, INT8, INT32, INT64, BOOL}, {EQUAL, NOT_EQUAL}},
    {{INT8, INT16, UINT8}, {DEQUANTIZE}},
    {{FLOAT32, INT8, INT16, INT32, UINT8}, {QUANTIZE}},
};

constexpr std::pair<OpCode, size_t> kMaxRanks[] = {{CONCATENATION, 6}, {PAD, 5},           {PADV2, 5},    {PRELU, 4},
                                                   {SLICE, 5},         {STRIDED_SLICE, 4}, {TRANSPOSE, 5}};

constexpr std::pair<OpCode, size_t> kConstantOperands[] = {{BROADCAST_TO, 1},
                                                           {EXPAND_DIMS, 1},
                                                           {FILL, 0},
                                                           {PAD, 1},
                                                           {PADV2, 1},
                                                           {RESIZE_BILINEAR, 1},
                                                           {RESIZE_NEAREST_NEIGHBOR, 1},
                                                           {REVERSE_V2, 1},
                                                           {SPLIT, 0},
                                                           {SPLIT_V, 2},
                                                           {STRIDED_SLICE, 1},
                                                           {STRIDED_SLICE, 2},
                                                           {STRIDED_SLICE, 3},
                                                           {TRANSPOSE, 1}};

const Tensor* data_operand(const Op& op) {
  return op.input(op.code == TRANSPOSE_CONV ? 2 : among(op.code, {EMBEDDING_LOOKUP, FILL, SELECT_V2, SPLIT}));
}

bool takes_type(OpCode code, TensorType type) {
  for (const Kernels& kernels : kKernels)
    if (std::count(kernels.codes.begin(), kernels.codes.end(), code))
      return std::count(kernels.types.begin(), kernels.types.end(), type);
  return true;
}

bool gives_type(OpCode code, TensorType from, TensorType to) {
  if (code == ARG_MAX || code == ARG_MIN) return to == INT32;
  if (code == CAST) return takes_type(CAST, to);
  if (code == QUANTIZE) return to == UINT8 ? from == INT8 : from == UINT8 ? to == INT8 : to != INT4;
  return true;
}

bool are_adjacent(std::vector<int64_t> axes, size_t rank) {
  for (int64_t& axis : axes) axis += axis < 0 ? static_cast<int64_t>(rank) : 0;
  const auto [minimum, maximum] = std::minmax_element(axes.begin(), axes.end());
  return axes.empty() || *maximum - *minimum < static_cast<int64_t>(axes.size());
}

// Completes "SPLIT_V has no kernel for ...".
std::string unsupported_form(const Op& op, const Tensor& x) {
  if (!takes_type(op.code, x.type)) return text(x.type);
  if (op.output() && !gives_type(op.code, x.type, op.output()->type)) return text(x.type, " to ", op.output()->type);
  for (const auto& [code, maximum] : kMaxRanks)
    if (op.code == code && x.rank() > maximum) return text("more than ", maximum, " dimensions");
  for (const auto& [code, index] : kConstantOperands)
    if (op.code == code && op.input(index) && !op.input(index)->is_constant())
      return text("an operand ", index, " that is not constant");
  if (among(op.code, {GATHER, GATHER_ND, MIRROR_PAD, PAD, PADV2}) && op.input(1) && op.input(1)->type != INT32)
    return text("indices of ", op.input(1)->type);
  if (op.code == CONCATENATION && op.activation() != Activation::NONE) return "a fused activation";
  if (!op.is_checked) return "";
  switch (op.code) {
    case CONCATENATION:
      if (op.inputs().size() > kMaxConcatenated) return text("more than ", kMaxConcatenated, " inputs");
      for (const Tensor* part : op.inputs())
        if (!same_quantization(*part, *op.output())) return "parts that are quantized differently";
      return "";
    case DEQUANTIZE:
      return x.quantization && x.quantization->scale.size() > 1 ? "a scale for each channel" : "";
    case REVERSE_V2:
      return are_adjacent(*constant_ints(op.input(1)), x.rank()) ? "" : "axes that are not adjacent";
    case SPACE_TO_BATCH_ND: {  // it pads with the integer 0
      const auto pads = constant_ints(op.input(2));
      const bool is_offset = x.is_quantized() && x.quantization->zero_point != std::vector<int64_t>{0};
      return is_offset && (!pads || *pads != std::vector<int64_t>(pads->size())) ? "padding with a zero point" : "";
    }
    case SPLIT_V: {
      const auto is_empty = [](const Tensor* part) { return std::count(part->shape.begin(), part->shape.end(), 0); };
      return std::any_of(op.outputs().begin(), op.outputs().end(), is_empty) ? "an empty result" : "";
    }
    case STRIDED_SLICE: {
      const bool is_plain = !op.int_option("ellipsis_mask") && !op.int_option("new_axis_mask") &&
                            !op.int_option("offset") && op.input(1)->type == INT32 &&
                            element_count(op.input(1)->shape) == static_cast<int64_t>(x.rank());
      return is_plain ? "" : "anything but one INT32 range for each axis";
    }
    default:
      return "";
  }
}

bool has_custom_kernel(std::string_view code) {
  return code.starts_with("Signal") ||
         among<std::string_view>(code, {"CIRCULAR_BUFFER", "ethos-u", "TFLite_Detection_PostProcess"});
}

std::string form_limit(const Op& op) {
  if (std::string why = operand_limit(op); !why.empty()) return why;
  if (op.code == WHILE) return loop_limit(op);
  if (op.code == CUSTOM) return has_custom_kernel(op.custom_code) ? "" : printable(op.name()) + " has no kernel";
  const Tensor* x = data_operand(op);
  const std::string form = x ? unsupported_form(op, *x) : "";
  return form.empty() ? form : text(op.code, " has no kernel for ", form);
}

void warn_of_signatures(Legalizer& legalizer) {
  if (legalizer.model.entry_graphs().size() <= 1) return;
  legalizer.context.warn(kLoweringName, nullptr,
                         "TFLite Micro runs subgraph 0 alone, and may crash on a model that has other signatures; "
                         "in Python, model.main.extract() gives one without them");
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
    .kernels = [](OpCode code) { return std::count(std::begin(kOperators), std::end(kOperators), code) > 0; },
    .form_limit = form_limit,
    .layer_forms = {&kTfliteLayerForm, &kLoopForMemory, &kUnrolledSteps},
    .lowering = {refuse_unknown_dimensions, warn_of_signatures, legalize_for_microcontroller},
    .arena = tflite_micro_arena,
});

}  // namespace
}  // namespace circleopt
