// A TRANSPOSE_CONV computes only the part of its result that a slice keeps.
//
// It has no option for an offset: how much is cut from the start follows from the kind of padding and the sizes of the
// result and the filter. So the filter gets rows and columns of zeros until that is the offset which the slice wants.
#include <algorithm>

#include "ops/nn/window.h"
#include "ops/tensor/slicing.h"
#include "passes/fusion/absorption.h"

namespace circleopt::algebra {
namespace {

constexpr char kName[] = "fuse_slice_with_tconv";

// One spatial axis of the new operator.
struct Axis {
  int64_t zeros_before = 0, taps = 0;
  bool is_regular = false;  // a convolution of the result would have the size of the input, as LiteRT demands
};

struct Crop {
  Padding padding;
  Axis height, width;

  bool is_regular() const { return height.is_regular && width.is_regular; }
  int64_t area() const { return height.taps * width.taps; }
};

std::optional<Axis> fit_axis(const Op& layer, size_t axis, const AxisSlice& kept, Padding padding) {
  const int64_t stride = layer.int_option(axis == 1 ? "stride_h" : "stride_w"), taps = layer.input(1)->shape[axis];
  const int64_t offset = Window(padding_of(layer), layer.output()->shape[axis], taps, stride).padding + kept.begin;
  Axis fitted{.taps = taps};
  if (padding == Padding::VALID) {
    if (offset != 0 || taps > kept.size) return std::nullopt;
  } else {
    // Half of the overhang, rounded down, is cut from the start.
    const int64_t overhang = (kept.size - 1) / stride * stride + taps - kept.size;
    fitted.zeros_before = std::max<int64_t>(overhang - 2 * offset - 1, 0);
    fitted.taps += fitted.zeros_before + std::max<int64_t>(2 * offset - overhang, 0);
  }
  fitted.is_regular = Window(padding, kept.size, fitted.taps, stride).output == layer.input(2)->shape[axis];
  return fitted;
}

// SAME padding always fits. A regular operator is better than a small filter.
Crop best_crop(const Op& layer, const Slicing& slicing) {
  const auto fit = [&](size_t axis, Padding padding) { return fit_axis(layer, axis, slicing.axes[axis], padding); };
  const Crop same{Padding::SAME, *fit(1, Padding::SAME), *fit(2, Padding::SAME)};
  const std::optional<Axis> height = fit(1, Padding::VALID), width = fit(2, Padding::VALID);
  if (!height || !width) return same;
  const Crop valid{Padding::VALID, *height, *width};
  return same.is_regular() && !valid.is_regular() ? same : valid;
}

Tensor* cropped_filter(Builder& builder, const Op& layer, const Crop& crop, const AxisSlice& channels) {
  const Shape& old = layer.input(1)->shape;
  const Shape shape = {channels.size, crop.height.taps, crop.width.taps, old[3]};
  if (shape == old) return layer.input(1);
  const std::span<const float> weights = weights_of(layer);
  constexpr int64_t kMaxGrowth = 64;
  require(crop.area() <= kMaxGrowth * old[1] * old[2], "the filter would grow from ", old, " to ", shape);
  Floats values(element_count(shape));
  for (int64_t channel = 0; channel < channels.size; ++channel) {
    for (int64_t row = 0; row < old[1]; ++row) {
      const int64_t to = (channel * shape[1] + crop.height.zeros_before + row) * shape[2] + crop.width.zeros_before;
      const int64_t from = ((channels.begin + channel) * old[1] + row) * old[2];
      std::copy_n(weights.begin() + from * old[3], old[2] * old[3], values.begin() + to * old[3]);
    }
  }
  return builder.floats(std::move(values), shape);
}

constexpr Guard kPadsFilter = {"the filter would be padded with zeros"};
constexpr Guard kNeedsCircle = {"the result is for Circle only and the target is another"};

Outcome crop_layer(const Match& match, Rewriter& rewriter) {
  const Op& layer = *match.op("layer");
  const Shape& whole = layer.output()->shape;
  const std::optional<Slicing> slicing = slicing_of(match.root());
  if (!slicing || !is_static(whole) || !is_static(slicing->shape) || !layer.input(1)->has_static_shape())
    return decline("the sizes are not known before the model runs");
  const auto is_plain = [](const AxisSlice& axis) { return axis.stride == 1 && axis.size > 0 && !axis.shrunk; };
  if (slicing->shape.size() != 4 || !std::all_of(slicing->axes.begin(), slicing->axes.end(), is_plain) ||
      !slicing->axes[0].takes_all(whole[0]))
    return decline("the slice does more than crop the height, the width and the channels");

  const Crop crop = best_crop(layer, *slicing);
  if (crop.area() > element_count(layer.input(1)->shape, 1, 3))
    rewriter.hold_back(kPadsFilter, "it would add zeros to the filter");
  if (!crop.is_regular()) {
    const std::string only_circle = "only Circle has a TRANSPOSE_CONV that crops its result so far";
    const Target& target = rewriter.context.target();
    require(target.dialect == Dialect::kCircle, only_circle);
    if (!rewriter.context.requested_target || !target.can.cropping_transpose_conv)
      rewriter.hold_back(kNeedsCircle, only_circle);
    if (!rewriter.context.requested_target) rewriter.warn(only_circle + ": LiteRT refuses it");
  }

  const AxisSlice& channels = slicing->axes[3];
  std::vector<Tensor*> operands = layer.inputs();
  operands[0] = rewriter.ints(slicing->shape);
  operands[1] = cropped_filter(rewriter, layer, crop, channels);
  if (layer.input(3) && channels.size != whole[3]) {
    const std::span<const float> bias = floats_of(*layer.input(3)).subspan(channels.begin, channels.size);
    operands[3] = rewriter.floats({bias.begin(), bias.end()}, {channels.size});
  }
  return rewriter.copy(layer, operands, {{"padding", crop.padding}})->outputs();
}

const RegisterPass kPass({
    .name = kName,
    .help = "Let a TRANSPOSE_CONV compute only what the slice after it keeps; most such operators are for Circle only.",
    .in_o1 = true,
    .guards = {&kTargetHasKernels, &kWeightsDoNotGrow, &kPadsFilter, &kNeedsCircle},
    .new_intermediates = true,
    .rules =
        one_rule([] { return op_among({SLICE, STRIDED_SLICE}, {op(TRANSPOSE_CONV).as("layer").with_activation()}); },
                 crop_layer),
});

}  // namespace
}  // namespace circleopt::algebra
