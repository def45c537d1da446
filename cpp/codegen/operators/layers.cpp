// Operators with weights or windows: dense layers, matmuls, convolutions and pools.
#include "codegen/operators/parameters.h"
#include "codegen/operators/product.h"
#include "ir/constants.h"
#include "ops/core/operands.h"
#include "ops/nn/window.h"

namespace circleopt::codegen {
namespace {

using enum BuiltinOperator;

bool is_constant_or_absent(const Tensor* tensor) { return !tensor || tensor->is_constant(); }

// `left` is [batch..., rows, depth] and `right` is [batch..., depth, columns], as views of the stored operands.
void multiply(const Product& product, View left, View right, Lowering& out) {
  const size_t last = left.shape.size() - 1;
  const int64_t depth = left.shape[last], columns = right.shape[last];
  Fields fields = product.fields("product", out);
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
  const Access result = out.result(&product.output).at(View(joined(space, {columns})).strides, columns);
  out.include("matmul");
  out.layer().multiply_adds = element_count(space) * depth * columns;
  out.add({.space = space,
           .accesses = {result, row, matrix, bias},
           .code = text("co_matmul_row(", out.describe("co_matmul_params", fields), ", $1, $2, $3, $0);")});
}

void fully_connected(const Op& op, Lowering& out) {
  const Tensor &input = *op.input(0), &weights = stored_weights(*op.input(1));
  check(!weights.is_stored() || weights.is_constant(), "its weights are sparse or compressed");
  check(op.int_option("weights_format") == 0, "its weights are shuffled");
  const int64_t units = weights.shape[0], depth = weights.shape[1], rows = element_count(input.shape) / depth;
  const bool has_offsets = weights.quantization && std::ranges::any_of(weights.quantization->zero_point,
                                                                       [](int64_t point) { return point != 0; });
  // The hybrid kernel rounds its input, which a layer whose weights are dequantized first must not.
  const bool can_pack = op.input(1)->is_constant() && is_constant_or_absent(op.input(2)) && !has_offsets &&
                        input.type != TensorType::UINT8 && input.type == op.output()->type;
  if (!can_pack) {
    const Product product{input, weights, *op.output(), op.input(2), op.activation(), 0, "CO_ROUND_ONCE"};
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
  multiply({*op.input(0), *op.input(1), *op.output(), nullptr, Activation::NONE, channel_axis},
           factor(0, "adjoint_lhs"), factor(1, "adjoint_rhs"), out);
}

// The result, the images and the number of the pixel, over the space [images, pixels]. The kernel takes a run of pixels
// of one image. `shape` is that of the result.
Step over_pixels(const Op& op, const Tensor& input, const Shape& shape, Lowering& out) {
  const int64_t image_size = element_count(input.shape) / std::max<int64_t>(shape[0], 1), pixels = shape[1] * shape[2];
  Access image = out.operand(&input).at({image_size}, image_size);
  image.run_stride = 0;
  const Access result = out.result(op.output()).at({pixels * shape[3], shape[3]}, shape[3]);
  return {.space = {shape[0], pixels}, .accesses = {result, image, out.counter({0, 1})}};
}

// An image without the zeros that a PAD put around it, as in a causal convolution. The kernels supply those themselves.
struct Unpadded {
  const Tensor* image;
  ImageMargins margins;
};

std::optional<Unpadded> without_padding(const Tensor& image) {
  const Op* pad = image.producer();
  while (pad && (pad->code == RESHAPE || pad->code == EXPAND_DIMS) && pad->input(0)) pad = pad->input(0)->producer();
  if (!pad || pad->code != PAD || !pad->is_checked || pad->input(2)) return std::nullopt;
  const std::optional<std::vector<int64_t>> sizes = constant_ints(pad->input(1));
  const Shape& padded = pad->output()->shape;
  if (!sizes || element_count(pad->input(0)->shape) <= 0 || !same_quantization(*pad->output(), image))
    return std::nullopt;
  Unpadded result{pad->input(0)};
  for (size_t axis = 0; axis < padded.size(); ++axis) {
    if (padded[axis] == pad->input(0)->shape[axis]) continue;
    const auto is_that_axis = [&](size_t own) {
      return image.shape[own] == padded[axis] && element_count(image.shape, 0, own) == element_count(padded, 0, axis);
    };
    if (!is_that_axis(1) && !is_that_axis(2)) return std::nullopt;
    result.margins.before[is_that_axis(2)] = (*sizes)[2 * axis];
    result.margins.after[is_that_axis(2)] = (*sizes)[2 * axis + 1];
  }
  return result;
}

void convolution(const Op& op, Lowering& out) {
  const std::optional<Unpadded> unpadded = without_padding(*op.input(0));
  const PackedLayer packed = pack_convolution(op, unpadded ? unpadded->margins : ImageMargins());
  const Tensor &input = unpadded ? *unpadded->image : *op.input(0), &filter = *op.input(1);
  const Shape& shape = op.output()->shape;
  Step step = over_pixels(op, input, shape, out);
  step.accesses.push_back(out.scratch(packed.scratch_bytes));
  const std::string call = text(packed.function, "(", out.describe(packed), ", $1, $0, ");
  step.run_code = call + "$2, #, $3);";
  const bool is_pointwise =
      !unpadded && filter.shape[1] * filter.shape[2] == 1 && sub_shape(input.shape, 0, 3) == sub_shape(shape, 0, 3);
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
  const Tensor &filter = stored_weights(*op.input(1)), &input = *op.input(2);
  const Shape& shape = op.output()->shape;
  const Product product{input, filter, *op.output(), op.input(3), op.activation()};
  // The filter slides over the output, whose size decides the padding.
  const Window rows(padding_of(op), shape[1], filter.shape[1], op.int_option("stride_h"));
  const Window columns(padding_of(op), shape[2], filter.shape[2], op.int_option("stride_w"));
  Fields fields = product.fields("product", out);
  fields.insert(fields.end(), {{"rows", sliding(input.shape[1], shape[1], rows)},
                               {"columns", sliding(input.shape[2], shape[2], columns)},
                               {"input_channels", input.shape[3]},
                               {"output_channels", shape[3]}});
  Step step = over_pixels(op, input, shape, out);
  step.accesses.insert(step.accesses.end(), {out.operand(&filter).whole(), product.real_bias(out)});
  step.run_code =
      text("co_transpose_conv(", out.describe("co_transpose_conv_params", fields), ", $1, $3, $4, $0, $2, #);");
  out.include("transpose_conv");
  out.layer().multiply_adds = element_count(input.shape, 0, 3) * element_count(filter.shape);
  out.add(std::move(step));
}

// Where the windows tile an axis, each stretch of it is an image of its own, so the input need not be stored whole.
bool cut_into_images(Window& window, int64_t& images) {
  if (window.size != window.stride || window.input != window.output * window.size) return false;
  images *= window.output;
  window = Window(Padding::VALID, window.size, window.size, window.size);
  return true;
}

void pool(const Op& op, Lowering& out) {
  const Tensor& input = *op.input(0);
  const bool is_real = input.type == TensorType::FLOAT32;
  Window rows(padding_of(op), input.shape[1], op.int_option("filter_height"), op.int_option("stride_h"));
  Window columns(padding_of(op), input.shape[2], op.int_option("filter_width"), op.int_option("stride_w"));
  int64_t images = input.shape[0];
  if (cut_into_images(rows, images) && rows.size == 1) cut_into_images(columns, images);
  const Shape shape = {images, rows.output, columns.output, input.shape[3]};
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
  Step step = over_pixels(op, input, shape, out);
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
