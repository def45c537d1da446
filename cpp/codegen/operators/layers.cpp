// Operators with weights or windows: dense layers, matmuls, convolutions and pools.
#include "codegen/operators/parameters.h"
#include "ir/constants.h"
#include "ops/core/operands.h"
#include "ops/nn/window.h"

namespace circleopt::codegen {
namespace {

using enum BuiltinOperator;

bool is_constant_or_absent(const Tensor* tensor) { return !tensor || tensor->is_constant(); }

// What portable/product.h needs to know of an operator. `channel_axis` is that of the weights' scales.
struct Product {
  const Op& op;
  const Tensor &input, &weights;
  const Tensor* bias;
  size_t channel_axis;
  bool rounds_once = false;

  bool is_real() const { return input.type == TensorType::FLOAT32; }
  Access real_bias(Lowering& out) const { return real_operand(is_real() ? bias : nullptr, out).whole(); }

  Fields fields(Lowering& out) const {
    const Tensor& output = *op.output();
    Fields fields = {{"product.input", spelled(element_type(input.type))},
                     {"product.weights", spelled(element_type(weights.type))},
                     {"product.output", spelled(element_type(output.type))}};
    check(is_real() == (output.type == TensorType::FLOAT32), "it turns ", input.type, " into ", output.type);
    if (is_real()) {
      const Range<float> range = activation_range(op.activation());
      fields.insert(fields.end(), {{"product.low", range.low}, {"product.high", range.high}});
      if (weights.type == TensorType::FLOAT32) return fields;
      check(weights.type == TensorType::INT8, "its weights are ", weights.type);
    }
    std::vector<Affine> channels = channel_affines(described(weights), channel_axis);
    const auto has_first_zero_point = [&](Affine channel) { return channel.zero_point == channels[0].zero_point; };
    check(!channels.empty() && std::ranges::all_of(channels, has_first_zero_point), "its weights' zero points differ");
    if (std::ranges::count(channels, channels[0]) == std::ssize(channels)) channels.resize(1);
    fields.emplace_back("product.weights_zero_point", channels[0].zero_point);
    fields.emplace_back("product.channel_step", channels.size() > 1 ? 1 : 0);
    if (is_real()) {
      std::vector<float> scales;
      for (const Affine& channel : channels) scales.push_back(channel.scale);
      fields.emplace_back("product.scales", out.name_of(out.constant("scales", TensorType::FLOAT32, scales)));
    } else {
      add_requantization(channels, fields, out);
    }
    return fields;
  }

  void add_requantization(const std::vector<Affine>& channels, Fields& fields, Lowering& out) const {
    const Affine from = affine_of(described(input));
    const Value output = described(*op.output());
    std::vector<int32_t> multipliers;
    for (const Affine& channel : channels) {
      const Multiplier multiplier(double{from.scale} * channel.scale / affine_of(output).scale);
      multipliers.insert(multipliers.end(), {multiplier.mantissa, multiplier.shift});
    }
    const bool is_wide = input.type == TensorType::INT16 && (!bias || bias->type == TensorType::INT64);
    fields.emplace_back("product.input_zero_point", from.zero_point);
    fields.emplace_back("product.rounding", rounds_once ? "CO_ROUND_ONCE"
                                            : is_wide   ? "CO_ROUND_WIDE"
                                                        : "CO_ROUND_TWICE");
    fields.emplace_back("product.multipliers",
                        out.name_of(out.constant("multipliers", TensorType::INT32, multipliers)));
    fields.emplace_back("product.range", spelled(output_range(output, op.activation())));
    if (!bias) return;
    std::optional<std::vector<int64_t>> terms = constant_ints(bias);
    check(terms.has_value(), "its bias is no integer constant");
    for (int64_t& term : *terms) term = std::clamp(term, -(int64_t{1} << 60), int64_t{1} << 60);
    fields.emplace_back("product.bias", out.name_of(out.constant("bias", TensorType::INT64, *terms)));
  }
};

// `left` is [batch..., rows, depth] and `right` is [batch..., depth, columns], as views of the stored operands.
void multiply(const Product& product, View left, View right, Lowering& out) {
  const size_t last = left.shape.size() - 1;
  const int64_t depth = left.shape[last], columns = right.shape[last];
  Fields fields = product.fields(out);
  fields.insert(fields.end(), {{"depth", depth},
                               {"columns", columns},
                               {"left_step", left.strides[last]},
                               {"right_depth_step", right.strides[last - 1]},
                               {"right_column_step", right.strides[last]}});
  const Shape space = sub_shape(left.shape, 0, last);
  const int64_t row_extent = std::max<int64_t>(depth - 1, 0) * left.strides[last] + 1;
  const Access row = out.operand(&product.input).at(sub_shape(left.strides, 0, last), row_extent);
  const Access matrix = out.operand(&product.weights).at(sub_shape(right.strides, 0, last - 1), depth * columns);
  const Access bias = product.real_bias(out);
  const Access result = out.result(product.op.output()).at(View(joined(space, {columns})).strides, columns);
  out.include("matmul");
  out.layer().multiply_adds = element_count(space) * depth * columns;
  out.add({.space = space,
           .accesses = {result, row, matrix, bias},
           .code = text("co_matmul_row(", out.describe("co_matmul_params", fields), ", $1, $2, $3, $0);")});
}

void fully_connected(const Op& op, Lowering& out) {
  const Tensor &input = *op.input(0), &weights = *op.input(1);
  check(!weights.is_stored() || weights.is_constant(), "its weights are sparse or compressed");
  check(op.int_option("weights_format") == 0, "its weights are shuffled");
  const int64_t units = weights.shape[0], depth = weights.shape[1], rows = element_count(input.shape) / depth;
  const bool has_offsets = weights.quantization && std::ranges::any_of(weights.quantization->zero_point,
                                                                       [](int64_t point) { return point != 0; });
  const bool can_pack = weights.is_constant() && is_constant_or_absent(op.input(2)) && !has_offsets &&
                        input.type != TensorType::UINT8 && input.type == op.output()->type;
  if (!can_pack) {
    const Product product{op, input, weights, op.input(2), 0, true};
    return multiply(product, View({rows, depth}), View(weights.shape).permute({1, 0}), out);
  }
  const PackedLayer packed = pack_dense(op);
  const Access x = out.operand(&input).rows(depth);
  const Access y = out.result(op.output()).rows(units);
  out.layer().multiply_adds = rows * units * depth;
  out.add({.space = {rows},
           .accesses = {y, x, out.scratch(packed.scratch_bytes)},
           .run_code = text(packed.function, "(", out.describe(packed), ", $1, $0, #, $2);")});
}

void batch_matmul(const Op& op, Lowering& out) {
  const Shape& shape = op.output()->shape;
  const auto factor = [&](size_t index, std::string_view option) {
    View view(op.input(index)->shape);
    if (op.int_option(option)) {
      std::swap(view.shape.end()[-1], view.shape.end()[-2]);
      std::swap(view.strides.end()[-1], view.strides.end()[-2]);
    }
    return view.broadcast_to(joined(sub_shape(shape, 0, shape.size() - 2), {view.shape.end()[-2], view.shape.back()}));
  };
  const size_t channel_axis = op.input(1)->rank() - (op.int_option("adjoint_rhs") ? 2 : 1);
  multiply({op, *op.input(0), *op.input(1), nullptr, channel_axis}, factor(0, "adjoint_lhs"), factor(1, "adjoint_rhs"),
           out);
}

// The result, the images and the number of the pixel, over the space [images, pixels]. The kernel takes a run of pixels
// of one image.
Step over_pixels(const Op& op, const Tensor& input, Lowering& out) {
  const Shape& shape = op.output()->shape;
  const int64_t image_size = element_count(input.shape, 1), pixels = shape[1] * shape[2];
  Access image = out.operand(&input).at({image_size}, image_size);
  image.run_stride = 0;
  const Access result = out.result(op.output()).at({pixels * shape[3], shape[3]}, shape[3]);
  return {.space = {shape[0], pixels}, .accesses = {result, image, out.counter({0, 1})}};
}

void convolution(const Op& op, Lowering& out) {
  const PackedLayer packed = pack_convolution(op);
  const Tensor &input = *op.input(0), &filter = *op.input(1);
  const Shape& shape = op.output()->shape;
  Step step = over_pixels(op, input, out);
  step.accesses.push_back(out.scratch(packed.scratch_bytes));
  const std::string call = text(packed.function, "(", out.describe(packed), ", $1, $0, ");
  step.run_code = call + "$2, #, $3);";
  const bool is_pointwise =
      filter.shape[1] * filter.shape[2] == 1 && sub_shape(input.shape, 0, 3) == sub_shape(shape, 0, 3);
  if (packed.reads_whole_input) {
    step.space[1] = 1;
    step.accesses[0].extent = element_count(shape, 1);
    step.code = text(call, "0, ", shape[1] * shape[2], ", $3);");
    step.run_code.clear();
  } else if (is_pointwise && shape[0] == 1) {
    // Any run of pixels is an image of its own, so the input need not be stored whole.
    step.accesses[1] = out.operand(&input).at({0, input.shape[3]}, input.shape[3]);
    step.run_code = call + "0, #, $3);";
  }
  out.layer().multiply_adds = element_count(shape, 0, 3) * element_count(filter.shape);
  out.add(std::move(step));
}

std::string sliding(int64_t input, int64_t output, const Window& window) {
  check(window.size < 1 << 28 && window.stride < 1 << 28, "its window reaches too far");
  return text("{", input, ", ", output, ", ", window.size, ", ", window.stride, ", ", window.padding, "}");
}

void transpose_conv(const Op& op, Lowering& out) {
  const Tensor &filter = *op.input(1), &input = *op.input(2);
  const Shape& shape = op.output()->shape;
  const Product product{op, input, filter, op.input(3), 0};
  // The filter slides over the output, whose size decides the padding.
  const Window rows(padding_of(op), shape[1], filter.shape[1], op.int_option("stride_h"));
  const Window columns(padding_of(op), shape[2], filter.shape[2], op.int_option("stride_w"));
  Fields fields = product.fields(out);
  fields.insert(fields.end(), {{"rows", sliding(input.shape[1], shape[1], rows)},
                               {"columns", sliding(input.shape[2], shape[2], columns)},
                               {"input_channels", input.shape[3]},
                               {"output_channels", shape[3]}});
  Step step = over_pixels(op, input, out);
  step.accesses.insert(step.accesses.end(), {out.operand(&filter).whole(), product.real_bias(out)});
  step.run_code =
      text("co_transpose_conv(", out.describe("co_transpose_conv_params", fields), ", $1, $3, $4, $0, $2, #);");
  out.include("transpose_conv");
  out.layer().multiply_adds = element_count(input.shape, 0, 3) * element_count(filter.shape);
  out.add(std::move(step));
}

void pool(const Op& op, Lowering& out) {
  const Tensor& input = *op.input(0);
  const bool is_real = input.type == TensorType::FLOAT32;
  const Window rows(padding_of(op), input.shape[1], op.int_option("filter_height"), op.int_option("stride_h"));
  const Window columns(padding_of(op), input.shape[2], op.int_option("filter_width"), op.int_option("stride_w"));
  const co_type type = element_type(input.type);
  Range<float> range = activation_range(op.activation());
  if (!is_real) {
    check(op.code != L2_POOL_2D, "it takes ", input.type);
    const int64_t terms = std::min(rows.size, rows.input) * std::min(columns.size, columns.input);
    check(op.code == MAX_POOL_2D || terms << bit_width(input.type) <= INT32_MAX, "the sum of a window could overflow");
    const Range<int32_t> stored = activation_range(op.activation(), described(*op.output()));
    range = {static_cast<float>(stored.low), static_cast<float>(stored.high)};
  }
  const char* kind = op.code == MAX_POOL_2D  ? "CO_POOL_MAXIMUM"
                     : op.code == L2_POOL_2D ? "CO_POOL_L2"
                                             : "CO_POOL_AVERAGE";
  const std::string params =
      out.describe("co_pool_params", {{"kind", kind},
                                      {"type", spelled(type)},
                                      {"rows", sliding(rows.input, rows.output, rows)},
                                      {"columns", sliding(columns.input, columns.output, columns)},
                                      {"channels", input.shape[3]},
                                      {"low", range.low},
                                      {"high", range.high}});
  Step step = over_pixels(op, input, out);
  step.run_code = text(is_real ? "co_pool_float(" : "co_pool_quantized(", params, ", $1, $0, $2, #);");
  out.include("pool");
  out.add(std::move(step));
}

const RegisterEmitters kEmitters = {
    {FULLY_CONNECTED, fully_connected},
    {BATCH_MATMUL, batch_matmul},
    {CONV_2D, convolution},
    {DEPTHWISE_CONV_2D, convolution},
    {TRANSPOSE_CONV, transpose_conv},
    {AVERAGE_POOL_2D, pool},
    {MAX_POOL_2D, pool},
    {L2_POOL_2D, pool},
};

}  // namespace
}  // namespace circleopt::codegen
