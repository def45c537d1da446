// MaxPoolWithArgmax as MAX_POOL_2D, and an ARG_MAX over the taps of each window.
//
// A tap in the padding reads the nearest pixel instead, which lies in the same window. So no value is too low to be
// found, and the first of equal values wins, as in TensorFlow.
#include <algorithm>

#include "ops/nn/window.h"
#include "passes/fusion/algebra.h"
#include "schema/flex_map.h"

namespace circleopt::algebra {
namespace {

constexpr char kName[] = "resolve_customop_max_pool_with_argmax";
constexpr int64_t kMaxTableEntries = 1 << 22;

// The row or column of the input that a tap reads at a position of the window.
int64_t place(const Window& window, int64_t position, int64_t tap) {
  return std::clamp<int64_t>(window.at(position).origin + tap, 0, window.input - 1);
}

// A constant of `rank` dimensions that holds 0, step, 2 * step, ... along the first.
Tensor* ramp(Builder& builder, int64_t count, int64_t step, size_t rank) {
  require(count <= kMaxTableEntries, "the image is too large for tables of its indices");
  std::vector<int64_t> values(count);
  for (int64_t i = 0; i < count; ++i) values[i] = i * step;
  Shape shape(rank, 1);
  shape[0] = count;
  return builder.ints(values, shape);
}

// [N, H, W, C] becomes [N, rows, columns, C, taps].
Tensor* windows_of(Builder& builder, Tensor* image, const Window& y, const Window& x) {
  const int64_t batch = image->shape[0], channels = image->shape[3];
  for (int64_t axis : {1, 2}) {
    const Window& window = axis == 1 ? y : x;
    std::vector<int64_t> places;
    for (int64_t i = 0; i < window.output * window.size; ++i)
      places.push_back(place(window, i / window.size, i % window.size));
    image = builder.op(GATHER, {image, builder.ints(places)}, {{"axis", axis}});
  }
  image = builder.transpose(builder.reshape(image, {kUnknown, y.size, x.output, x.size, channels}), {0, 2, 4, 1, 3});
  return builder.reshape(image, {batch, y.output, x.output, channels, y.size * x.size});
}

Tensor* indices_of_maxima(Builder& builder, Tensor* image, const Window& y, const Window& x, bool counts_batch) {
  const int64_t channels = image->shape[3], taps = y.size * x.size;
  const int64_t range = element_count(image->shape, counts_batch ? 0 : 1);
  require(range >= 0, "the sizes are not known before the model runs");
  require(range > 0 && y.output > 0 && x.output > 0, "the result is empty");
  require(range <= INT32_MAX && taps <= kMaxTableEntries / (y.output + x.output),
          "the image is too large for tables of its indices");
  Tensor* best = builder.op(ARG_MAX, {windows_of(builder, image, y, x), builder.int_scalar(4)},
                            {{"output_type", TensorType::INT32}});
  Tensor* index = ramp(builder, channels, 1, 1);
  // The row and the column each add a part, which a table gives for the position of the window and the best tap.
  for (const bool is_row : {true, false}) {
    const Window& window = is_row ? y : x;
    const int64_t step = is_row ? x.input * channels : channels;
    std::vector<int64_t> parts;
    for (int64_t i = 0; i < window.output * taps; ++i)
      parts.push_back(step * place(window, i / taps, is_row ? i % taps / x.size : i % x.size));
    Tensor* entry = builder.op(ADD, {best, ramp(builder, window.output, taps, is_row ? 3 : 2)});
    index = builder.op(ADD, {builder.op(GATHER, {builder.ints(parts), entry}), index});
  }
  if (!counts_batch) return index;
  return builder.op(ADD, {index, ramp(builder, image->shape[0], element_count(image->shape, 1), 4)});
}

constexpr Guard kNeedsGather = {"the target may lack a GATHER of INT32"};

Outcome resolve(const Match& match, Rewriter& rewriter) {
  const Op& pool = match.root();
  Tensor* image = pool.input(0);
  check_float(*image);
  const FlexMap options = FlexMap::decode(pool.custom_options).value_or(FlexMap{});
  const std::vector<int64_t> sizes = options.integers("ksize"), strides = options.integers("strides");
  const Padding padding = options.string("padding") == "SAME" ? Padding::SAME : Padding::VALID;
  Tensor* maxima = rewriter.op(MAX_POOL_2D, {image},
                               {{"padding", padding},
                                {"stride_h", strides[1]},
                                {"stride_w", strides[2]},
                                {"filter_height", sizes[1]},
                                {"filter_width", sizes[2]}});
  if (!pool.output(1)->is_used()) return std::vector<Tensor*>{maxima, nullptr};
  if (!rewriter.context.target().can.int32_gather)
    rewriter.hold_back(kNeedsGather, "the target may lack a GATHER of INT32");
  const Window y(padding, image->shape[1], sizes[1], strides[1]), x(padding, image->shape[2], sizes[2], strides[2]);
  Tensor* indices = indices_of_maxima(rewriter, image, y, x, options.integer("include_batch_in_index") != 0);
  if (const TensorType type = pool.output(1)->type; type != TensorType::INT32)
    indices = rewriter.op_like({.type = type}, CAST, {indices},
                               {{"in_data_type", TensorType::INT32}, {"out_data_type", type}});
  return std::vector<Tensor*>{maxima, indices};
}

const RegisterPass kPass({
    .name = kName,
    .help = "Replace the custom operator MaxPoolWithArgmax by MAX_POOL_2D and an ARG_MAX over each window.",
    .in_o1 = true,
    .guards = {&kTargetHasKernels, &kWeightsDoNotGrow, &kNeedsGather},
    .new_intermediates = true,
    .rules = one_rule([] { return custom("MaxPoolWithArgmax"); }, resolve),
});

}  // namespace
}  // namespace circleopt::algebra
