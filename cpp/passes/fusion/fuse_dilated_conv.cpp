// TensorFlow computes a dilated convolution on interleaved copies of its input, and its converter does not always undo
// that:
//
//   x - SPACE_TO_BATCH_ND - [RESHAPE] - CONV_2D - [RESHAPE] - BATCH_TO_SPACE_ND
//
// becomes, with the blocks as the dilation,
//
//   x - [PAD] - [RESHAPE] - CONV_2D - [RESHAPE] - [SLICE]
#include "ir/constants.h"
#include "ops/nn/window.h"
#include "passes/layout/layout.h"
#include "passes/shared_passes.h"

namespace circleopt {
namespace {

using enum BuiltinOperator;
using namespace pattern;

Pattern dilated_conv() {
  // The two convolutions of a gated layer share their input.
  const Pattern split =
      op(SPACE_TO_BATCH_ND, {any("x"), constant("blocks"), constant("paddings")}).with_quantized().shared();
  const Pattern input = either({split.as("split"), layout::any_reshape(split.as("split")).shared()});
  const Pattern conv = op_among({CONV_2D, DEPTHWISE_CONV_2D}, {input}).with_activation().with_quantized().as("conv");
  const Pattern output = either({conv, layout::any_reshape(conv)});
  return op(BATCH_TO_SPACE_ND, {output, constant("merged_blocks"), constant("crops")}).with_quantized();
}

// A one-dimensional signal [B, N, C] as the convolution takes it, along its height or its width.
Shape as_image(Shape shape, bool along_height) {
  if (shape.size() == 3) shape.insert(shape.begin() + (along_height ? 2 : 1), 1);
  return shape;
}

Outcome fuse(const Match& match, Rewriter& rewriter) {
  const Op& conv = *match.op("conv");
  const Tensor& merged = *match.root().input(0);
  Tensor* x = match["x"];
  const std::vector<int64_t> blocks = *constant_ints(match["blocks"]);
  require(blocks == constant_ints(match["merged_blocks"]), "the blocks are not merged as they were split");
  require(x->has_static_shape(), "the shape ", x->shape, " is not static");
  require(x->rank() == blocks.size() + 2 && merged.rank() == x->rank(), "the blocks do not cover the spatial axes");
  require(padding_of(conv) == Padding::VALID, "the convolution pads each block");
  for (const char* option : {"stride_h", "stride_w", "dilation_h_factor", "dilation_w_factor"})
    require(conv.int_option(option) == 1, "the convolution has a stride or a dilation of its own");
  const bool along_height = conv.input(0)->shape[1] != 1;
  require(conv.input(0)->shape == as_image(match["split"]->shape, along_height) &&
              conv.output()->shape == as_image(merged.shape, along_height),
          "a reshape around the convolution does more than add or drop an axis");

  // What is padded only to fill the last block, and cropped again, need not be computed.
  std::vector<int64_t> paddings = *constant_ints(match["paddings"]);
  const std::vector<int64_t> crops = *constant_ints(match.root().input(2));
  for (size_t i = 1; i < crops.size(); i += 2) paddings[i] -= std::min(paddings[i], crops[i]);
  if (std::any_of(paddings.begin(), paddings.end(), [](int64_t amount) { return amount != 0; })) {
    paddings.insert(paddings.begin(), 2, 0);
    paddings.insert(paddings.end(), 2, 0);
    x = rewriter.op_like(*x, PAD, {x, rewriter.ints(paddings, {std::ssize(x->shape), 2})});
  }

  std::vector<Tensor*> inputs = conv.inputs();
  inputs[0] = rewriter.reshape(x, as_image(x->shape, along_height));
  Tensor* result = rewriter
                       .copy(conv, inputs,
                             {{"dilation_h_factor", blocks.size() == 2 || along_height ? blocks.front() : 1},
                              {"dilation_w_factor", blocks.size() == 2 || !along_height ? blocks.back() : 1}})
                       ->output();
  if (blocks.size() == 1)
    result = rewriter.reshape(result, {result->shape[0], result->shape[1] * result->shape[2], result->shape[3]});
  for (size_t i = 0; i < blocks.size(); ++i)
    result = rewriter.slice(result, i + 1, crops[2 * i], match.root().output()->shape[i + 1]);
  return result;
}

}  // namespace

const RegisterPass kFuseDilatedConv({
    .name = "fuse_dilated_conv",
    .help = "Replace a convolution between SPACE_TO_BATCH_ND and BATCH_TO_SPACE_ND by a dilated one.",
    .rules = [] { return std::vector<Rule>{{dilated_conv(), fuse}}; },
});

}  // namespace circleopt
