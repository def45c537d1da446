// A layer as a STABLEHLO_COMPOSITE, and back. docs/delegate.md specifies the stored format.
//
//   x -> circleopt.recurrent -> y   <=>   x -> STABLEHLO_COMPOSITE("circleopt.recurrent") -> y
//                                              whose decomposition is x -> FULLY_CONNECTED -> WHILE(steps) -> y
//
// Our delegate computes the composite from its attributes. Any other LiteRT runs the decomposition, whose constants are
// on the buffers of the composite's operands.
#include <algorithm>
#include <bit>

#include "recurrent/layer_builder.h"
#include "recurrent/lower/cost_model.h"
#include "recurrent/lower/loop_builder.h"
#include "recurrent/lower/optimize_for.h"
#include "rewrite/views.h"
#include "schema/flex_map.h"

namespace circleopt {
namespace {

constexpr int64_t kVersion = 1;
constexpr char kOperandsKey[] = "operands";
constexpr char kOutputsKey[] = "outputs";

// The fields of a view, in the order of the operator's operands.
constexpr Tensor* RecurrentLayer::* kOperands[] = {&RecurrentLayer::input,
                                                   &RecurrentLayer::input_weights,
                                                   &RecurrentLayer::recurrent_weights,
                                                   &RecurrentLayer::input_bias,
                                                   &RecurrentLayer::recurrent_bias,
                                                   &RecurrentLayer::initial_state,
                                                   &RecurrentLayer::initial_cell,
                                                   &RecurrentLayer::mask};

bool has_constant_parameters(const RecurrentLayer& layer) {
  const auto parameters = {layer.input_weights, layer.recurrent_weights, layer.input_bias, layer.recurrent_bias};
  return std::all_of(parameters.begin(), parameters.end(), [](const Tensor* x) { return !x || x->is_constant(); });
}

// Drops the null tensors, and returns a bit for the position of each one that stays.
int64_t compact(std::vector<Tensor*>& tensors) {
  int64_t bits = 0;
  for (size_t i = 0; i < tensors.size(); ++i) bits |= int64_t{tensors[i] != nullptr} << i;
  std::erase(tensors, nullptr);
  return bits;
}

// The way back: null at each of `count` positions whose bit is clear.
std::vector<Tensor*> expand(const std::vector<Tensor*>& tensors, int64_t bits, size_t count, std::string_view key) {
  require(bits >= 0 && bits >> count == 0 && std::popcount(static_cast<uint64_t>(bits)) == std::ssize(tensors) &&
              std::count(tensors.begin(), tensors.end(), nullptr) == 0,
          "its attribute `", key, "` does not describe its ", key);
  std::vector<Tensor*> expanded(count);
  for (size_t i = 0, next = 0; i < count; ++i)
    if (bits >> i & 1) expanded[i] = tensors[next++];
  return expanded;
}

std::vector<Tensor*> needed_results(const RecurrentLayer& layer, const LayerResults& results) {
  return {is_needed(layer.sequence) ? results.sequence : nullptr,
          is_needed(layer.final_state) ? results.final_state : nullptr,
          is_needed(layer.final_cell) ? results.final_cell : nullptr};
}

// LiteRT applies XNNPACK to the loops of a decomposition, but not to the decomposition itself.
Schedule decomposition_schedule(const RecurrentLayer& layer, const Context& context) {
  const int64_t max_written_steps = context.options[kOptimizeFor] == Goal::kMemory ? 1 : layer.steps();
  Schedule schedule = fastest_schedule(layer, max_written_steps, /*must_loop=*/layer.steps() > 1);
  schedule.style.whole_matrices = true;
  return schedule;
}

Graph* decomposition(Model& model, const RecurrentLayer& layer, const Context& context) {
  Builder builder(*model.add_graph(std::string(kRecurrentLayerCode)), nullptr, "step");
  RecurrentLayer inner = layer;
  for (const auto field : kOperands) {
    const Tensor* operand = layer.*field;
    if (!operand) continue;
    Tensor* input = input_like(builder, *operand);
    inner.*field = operand->is_constant() ? constant_like(builder, *operand, operand->shape, operand->data) : input;
  }
  std::vector<Tensor*> outputs =
      needed_results(layer, emit_steps(builder, inner, decomposition_schedule(layer, context)));
  compact(outputs);
  builder.graph().set_outputs(outputs);
  erase_unused(builder);
  return &builder.graph();
}

std::string why_not_composite(const RecurrentLayer& layer, const Context&) {
  if (layer.is_integer()) return "it computes in integers";
  if (layer.steps() == 0 || layer.batch() == 0) return "it has no step to compute";
  return has_constant_parameters(layer) ? "" : "its weights are computed";
}

LayerResults as_composite(Builder& builder, const RecurrentLayer& layer, const Context& context) {
  std::vector<Tensor*> operands = layer.inputs();
  std::vector<Tensor*> outputs = needed_results(layer, {layer.sequence, layer.final_state, layer.final_cell});
  const int64_t output_bits = compact(outputs);
  FlexMap attributes = *FlexMap::decode(layer.info().custom_options);
  attributes.entries.emplace_back(kOperandsKey, compact(operands));
  attributes.entries.emplace_back(kOutputsKey, output_bits);
  const Bytes encoded = attributes.encode();
  const std::span<const uint8_t> bytes = encoded.as<uint8_t>();

  OpInfo info = Builder::info(OpCode::STABLEHLO_COMPOSITE,
                              {{"name", std::string(kRecurrentLayerCode)},
                               {"version", kVersion},
                               {"composite_attributes", std::vector<int64_t>(bytes.begin(), bytes.end())}});
  info.callees = {decomposition(builder.graph().model(), layer, context)};
  const std::vector<Tensor*> results =
      expand(builder.op_n(std::move(info), operands, outputs.size()), output_bits, 3, kOutputsKey);
  return {results[0], results[1], results[2], "a composite"};
}

// Every key must be one that this version writes, with a value of the type that it writes.
void require_known_attributes(const FlexMap& found, const RecurrentLayer& layer) {
  FlexMap known = *FlexMap::decode(layer.info().custom_options);
  known.entries.emplace_back(kOperandsKey, int64_t{0});
  known.entries.emplace_back(kOutputsKey, int64_t{0});
  for (const auto& [key, value] : found.entries)
    require(known.find(key), "its attribute ", quote(key), " is not known");
  for (const auto& [key, value] : known.entries) {
    const FlexValue* given = found.find(key);
    require(given && given->index() == value.index(), "its attribute `", key, "` is missing, or of another type");
  }
}

void require_same_interface(const Op& composite, const std::vector<Tensor*>& results) {
  const Graph& graph = *composite.callees[0];
  for (size_t i = 0; i < results.size(); ++i) {
    const Tensor& given = *graph.outputs()[i];
    require(given.type == results[i]->type && (!given.ranked || shapes_fit(given.shape, results[i]->shape)),
            "its decomposition gives ", given.type, " ", given.shape, ", where the layer gives ", results[i]->type, " ",
            results[i]->shape);
  }
}

// The operator's own checks find what else may be wrong with a file, which is no fault of ours.
template <class Read>
RecurrentLayer or_decline(const Read& read) {
  try {
    return read();
  } catch (const Error& error) {
    return decline(error.what());
  }
}

// A file's suffix alone chooses the target tflite, so its user may not mean to give the delegate up.
bool loses_delegate(const Context& context) {
  const auto has_form = [&](const LayerForm& form) {
    return std::ranges::count(context.target().layer_forms, &form) > 0;
  };
  return context.target().dialect == Dialect::kTflite && has_form(kFastestSteps) && !has_form(kCompositeForm);
}

Outcome read_composite(const Match& match, Rewriter& rewriter) {
  const Op& composite = match.root();
  if (composite.string_option("name") != kRecurrentLayerCode) return skip();
  const int64_t version = composite.int_option("version");
  require(version == kVersion, "it has version ", version, ", and this release reads version ", kVersion);
  const std::vector<int64_t> stored = composite.ints_option("composite_attributes");
  const Bytes bytes = Bytes::adopt(std::vector<uint8_t>(stored.begin(), stored.end()));
  RecurrentLayer layer = or_decline([&] { return decode_recurrent_attributes(bytes); });
  const FlexMap attributes = *FlexMap::decode(bytes);
  require_known_attributes(attributes, layer);

  const std::vector<Tensor*> operands =
      expand(composite.inputs(), attributes.integer(kOperandsKey), std::size(kOperands), kOperandsKey);
  for (size_t i = 0; i < operands.size(); ++i) {
    require(!operands[i] || !operands[i]->is_variable, "it has a variable among its operands");
    layer.*kOperands[i] = operands[i];
  }
  require(layer.input && !layer.is_integer(), "its input is not FLOAT32");
  require(has_constant_parameters(layer), "its weights are not constant");
  const std::vector<Tensor*> all = or_decline([&] { return add_recurrent_layer(rewriter, layer); }).outputs();

  const std::vector<Tensor*> outputs =
      expand(composite.outputs(), attributes.integer(kOutputsKey), all.size(), kOutputsKey);
  std::vector<Tensor*> results;
  for (size_t i = 0; i < all.size(); ++i)
    if (outputs[i]) results.push_back(all[i]);
  require_same_interface(composite, results);
  if (loses_delegate(rewriter.context))
    rewriter.warn(
        "this composite becomes builtins, which our delegate does not take; --target tflite-delegate keeps it");
  return Outcome(results).saying(text("the ", name_of(layer.cell.kind), " that it holds"));
}

}  // namespace

const LayerForm kCompositeForm = {.is_fused = true, .why_not = why_not_composite, .emit = as_composite};

Rule composite_to_layer_rule() {
  return {pattern::op(OpCode::STABLEHLO_COMPOSITE).with_quantized(), read_composite, /*may_retype=*/true};
}

}  // namespace circleopt
