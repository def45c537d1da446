#include "targets/obstacles.h"

#include <algorithm>

#include "ir/constants.h"
#include "ir/verify.h"
#include "rewrite/runtimes.h"

namespace circleopt {
namespace {

using enum BuiltinOperator;

constexpr size_t kOnertMaxInputs = 6, kOnertMaxOutputs = 5, kTfliteMicroMaxConcatenated = 10;

bool has_static_results(const Op& op) {
  return std::all_of(op.outputs().begin(), op.outputs().end(), [](auto* output) { return output->has_static_shape(); });
}

// Float arithmetic on integer weights, which dynamic-range quantization gives.
bool is_hybrid(const Op& op) {
  constexpr OpCode kLayers[] = {BATCH_MATMUL, CONV_2D,        DEPTHWISE_CONV_2D,           FULLY_CONNECTED,
                                SVDF,         TRANSPOSE_CONV, UNIDIRECTIONAL_SEQUENCE_LSTM};
  const Tensor* weights = op.input(op.code == UNIDIRECTIONAL_SEQUENCE_LSTM ? 2 : 1);
  return std::count(std::begin(kLayers), std::end(kLayers), op.code) && op.output() && weights &&
         op.output()->type == TensorType::FLOAT32 && weights->type != TensorType::FLOAT32;
}

std::string operand_limit(const Op& op) {
  using enum TensorType;
  constexpr TensorType kTypes[] = {FLOAT32, INT4, INT8, UINT8, INT16, INT32, UINT32, INT64, BOOL, RESOURCE};
  if (is_hybrid(op)) return text(op.code, " has no kernel for float inputs with quantized weights");
  for (const auto* side : {&op.inputs(), &op.outputs()}) {
    for (const Tensor* operand : *side) {
      if (!operand || op.code == CUSTOM) continue;
      if (operand->sparsity) return text(op.code, " has no kernel for sparse operands");
      if (op.code != RESHAPE && !std::count(std::begin(kTypes), std::end(kTypes), operand->type))
        return text(op.code, " has no kernel for ", operand->type);
    }
  }
  return "";
}

std::string onert_micro_limit(const Op& op) {
  if (op.inputs().size() > kOnertMaxInputs || op.outputs().size() > kOnertMaxOutputs)
    return text(op.code, " has more than ", kOnertMaxInputs, " inputs or ", kOnertMaxOutputs, " outputs");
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
  if (op.code == WHILE)
    for (const Graph* graph : op.callees)
      for (const Op* inner = graph->first(); inner; inner = inner->next())
        if (!has_static_results(*inner)) return "WHILE holds tensors whose shapes are not static";
  return "";
}

std::string dialect_limit(const Op& op, Dialect dialect) {
  constexpr auto kShuffled = static_cast<int>(FullyConnectedOptionsWeightsFormat::SHUFFLED16x1FLOAT32);
  if (!holds(dialect, op.code)) return text(op.code, " is an operator of Circle only");
  if (dialect == Dialect::kTflite && op.code == FULLY_CONNECTED && op.int_option("weights_format") == kShuffled)
    return "the weights format SHUFFLED16x1FLOAT32 is of Circle only";
  for (const auto* side : {&op.inputs(), &op.outputs()})
    for (const Tensor* operand : *side)
      if (operand && !holds(dialect, operand->type))
        return text(name_of(dialect), " has no tensor type ", operand->type);
  return "";
}

std::string flag_for(const Tensor& input) {
  std::string sizes;
  for (size_t axis = 0; axis < input.rank(); ++axis)
    sizes += text(axis ? "," : "", input.shape[axis] >= 0 ? text(input.shape[axis]) : axis ? "N" : "1");
  const bool only_batch = input.ranked && element_count(input.shape, 1) >= 0;
  return text(only_batch ? "--dynamic_batch_to_single_batch or " : "", "--input_shape ", printable(input.name), "=",
              input.ranked ? sizes : "SIZES");
}

}  // namespace

bool is_microcontroller(Target target) { return target == Target::kOnertMicro || target == Target::kTfliteMicro; }

size_t max_concatenated(Target target) {
  return target == Target::kOnertMicro ? kOnertMaxInputs : kTfliteMicroMaxConcatenated;
}

bool is_flex(const Op& op) { return op.code == CUSTOM && op.custom_code.starts_with("Flex"); }

std::string gru_fault_in_one(const Op& op) {
  if (op.code != GRU || !op.is_checked) return "";
  const Shape& input = op.input(0)->shape;
  if (op.int_option("return_sequences")) return "GRU returns a sequence";
  if (input[1] != 1) return input[1] < 0 ? "GRU has an unknown batch" : text("GRU has a batch of ", input[1]);
  return input[0] == 0 ? "GRU has no steps" : "";
}

std::string obstacle_of(const Op& op, Target target) {
  if (std::string why = dialect_limit(op, dialect_of(target)); !why.empty() || !is_microcontroller(target)) return why;
  if (!target_has(target, op.code) || is_flex(op)) return printable(op.name()) + " has no kernel";
  if (op.code == WHILE && target == Target::kTfliteMicro) return "WHILE is a loop";
  if (std::string why = operand_limit(op); !why.empty()) return why;
  return target == Target::kOnertMicro ? onert_micro_limit(op) : tflite_micro_limit(op);
}

std::vector<Obstacle> unknown_dimensions(const Model& model, Target target) {
  std::vector<Obstacle> found;
  if (!is_microcontroller(target)) return found;
  for (const Graph* graph : model.entry_graphs()) {
    for (const Tensor* input : graph->inputs()) {
      if (input->has_static_shape()) continue;
      std::string axes;
      for (size_t axis = 0; axis < input->rank(); ++axis)
        if (input->shape[axis] < 0) axes += text(axes.empty() ? "" : " and ", "dimension ", axis);
      found.push_back({text("input ", quote(input->name), " has the shape ", input->shape, ", with ",
                            input->ranked ? axes : "its rank", " unknown (", flag_for(*input), " fixes that)")});
    }
  }
  return found;
}

std::vector<Obstacle> find_obstacles(const Model& model, Target target) {
  std::vector<Obstacle> found = unknown_dimensions(model, target);
  const bool needs_shapes = is_microcontroller(target) && found.empty();
  std::map<std::string, size_t> places;
  for (const Graph* graph : reachable_graphs(model.entry_graphs())) {
    for (Op* op = graph->first(); op; op = op->next()) {
      std::string what = obstacle_of(*op, target);
      if (what.empty() && needs_shapes && !has_static_results(*op)) what = "the shape of a result is not static";
      if (what.empty()) continue;
      const auto [place, is_new] = places.try_emplace(what, found.size());
      if (is_new) found.push_back({std::move(what), op, 0});
      ++found[place->second].count;
    }
  }
  return found;
}

}  // namespace circleopt
