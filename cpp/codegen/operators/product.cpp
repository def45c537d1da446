#include "codegen/operators/product.h"

#include "codegen/operators/parameters.h"
#include "ir/constants.h"

namespace circleopt::codegen {
namespace {

void add_requantization(const Product& product, const std::vector<Affine>& channels, Fields& fields, Lowering& out) {
  const Affine from = affine_of(described(product.input));
  const Value output = described(product.output);
  std::vector<int32_t> multipliers;
  for (const Affine& channel : channels) {
    const Multiplier multiplier(double{from.scale} * channel.scale / affine_of(output).scale);
    multipliers.insert(multipliers.end(), {multiplier.mantissa, multiplier.shift});
  }
  const Tensor* bias = product.bias;
  const bool is_wide = product.input.type == TensorType::INT16 && (!bias || bias->type == TensorType::INT64);
  const std::string_view usual_rounding = is_wide ? "CO_ROUND_WIDE" : "CO_ROUND_TWICE";
  fields.emplace_back("input_zero_point", from.zero_point);
  fields.emplace_back("rounding", std::string(product.rounding.empty() ? usual_rounding : product.rounding));
  fields.emplace_back("multipliers", out.name_of(out.constant("multipliers", TensorType::INT32, multipliers)));
  fields.emplace_back("range", spelled(output_range(output, product.activation)));
  if (!bias) return;
  std::optional<std::vector<int64_t>> terms = constant_ints(bias);
  check(terms.has_value(), "its bias is no integer constant");
  for (int64_t& term : *terms) term = std::clamp(term, -(int64_t{1} << 60), int64_t{1} << 60);
  fields.emplace_back("bias", out.name_of(out.constant("bias", TensorType::INT64, *terms)));
}

void add_weight_scales(const Product& product, Fields& fields, Lowering& out) {
  std::vector<Affine> channels = channel_affines(described(product.weights), product.channel_axis);
  const auto has_first_zero_point = [&](Affine channel) { return channel.zero_point == channels[0].zero_point; };
  check(!channels.empty() && std::ranges::all_of(channels, has_first_zero_point), "its weights' zero points differ");
  if (std::ranges::count(channels, channels[0]) == std::ssize(channels)) channels.resize(1);
  fields.emplace_back("weights_zero_point", channels[0].zero_point);
  fields.emplace_back("channel_step", channels.size() > 1 ? 1 : 0);
  if (product.input.type != TensorType::FLOAT32) return add_requantization(product, channels, fields, out);
  check(product.weights.type == TensorType::INT8, "its weights are ", product.weights.type);
  std::vector<float> scales;
  for (const Affine& channel : channels) scales.push_back(channel.scale);
  fields.emplace_back("scales", out.name_of(out.constant("scales", TensorType::FLOAT32, scales)));
}

}  // namespace

Fields Product::fields(std::string_view name, Lowering& out) const {
  const bool is_real = input.type == TensorType::FLOAT32;
  check(is_real == (output.type == TensorType::FLOAT32), "it turns ", input.type, " into ", output.type);
  Fields fields = {{"input", spelled(element_type(input.type))},
                   {"weights", spelled(element_type(weights.type))},
                   {"output", spelled(element_type(output.type))}};
  if (is_real) {
    const Range<float> range = activation_range(activation);
    fields.insert(fields.end(), {{"low", range.low}, {"high", range.high}});
  }
  if (!is_real || weights.type != TensorType::FLOAT32) add_weight_scales(*this, fields, out);
  for (Field& field : fields) field.name = text(name, ".", field.name);
  return fields;
}

Access Product::real_bias(Lowering& out) const {
  return real_operand(input.type == TensorType::FLOAT32 ? bias : nullptr, out).whole();
}

const Tensor& stored_weights(const Tensor& weights) {
  const Op* producer = weights.producer();
  if (!producer || producer->code != OpCode::DEQUANTIZE || weights.is_output()) return weights;
  const Tensor& stored = *producer->input(0);
  if (!stored.is_constant() || stored.type != TensorType::INT8 || !stored.quantization) return weights;
  const Quantization& scales = *stored.quantization;
  const bool is_by_row = scales.scale.size() == 1 || scales.quantized_dimension == 0;
  const bool is_symmetric = std::ranges::count(scales.zero_point, 0) == std::ssize(scales.zero_point);
  const auto multiplies = [](const Use& use) {
    return use.index == 1 && (use.op->code == OpCode::FULLY_CONNECTED || use.op->code == OpCode::TRANSPOSE_CONV);
  };
  return is_by_row && is_symmetric && std::ranges::all_of(weights.uses(), multiplies) ? stored : weights;
}

}  // namespace circleopt::codegen
