// A scale or a shift of each channel goes into the layer that computes the channels.
#include "passes/fusion/absorption.h"

namespace circleopt::algebra {
namespace {

Pattern batch_norm_of(Pattern x) { return shift_of(scale_of(std::move(x))); }

std::function<std::vector<Rule>()> absorbing(Pattern (*step)(Pattern), const std::vector<OpCode>& layers) {
  return [=] { return std::vector<Rule>{{step(layer_among(layers)).with_activation(), absorb_into_layer}}; };
}

const RegisterRules kAddWithConv({
    .name = "fuse_add_with_conv",
    .help =
        "Move a constant that is added to each channel into the bias of the CONV_2D or DEPTHWISE_CONV_2D before it.",
    .in_o1 = true,
    .rules = absorbing(shift_of, {CONV_2D, DEPTHWISE_CONV_2D}),
});

const RegisterRules kAddWithTransposeConv({
    .name = "fuse_add_with_tconv",
    .help = "Move a constant that is added to each channel into the bias of the TRANSPOSE_CONV before it.",
    .in_o1 = true,
    .rules = absorbing(shift_of, {TRANSPOSE_CONV}),
});

const RegisterRules kAddWithFullyConnected({
    .name = "fuse_add_with_fully_connected",
    .help = "Move a constant that is added to each unit into the bias of the FULLY_CONNECTED before it.",
    .in_o1 = true,
    .rules = absorbing(shift_of, {FULLY_CONNECTED}),
});

const RegisterRules kMulWithConv({
    .name = "fuse_mul_with_conv",
    .help = "Move a constant factor of each channel into the CONV_2D or DEPTHWISE_CONV_2D before it.",
    .in_o1 = true,
    .rules = absorbing(scale_of, {CONV_2D, DEPTHWISE_CONV_2D}),
});

const RegisterRules kMulWithFullyConnected({
    .name = "fuse_mul_with_fullyconnected",
    .help = "Move a constant factor of each unit into the FULLY_CONNECTED before it.",
    .in_o1 = true,
    .rules = absorbing(scale_of, {FULLY_CONNECTED}),
});

const RegisterRules kMulWithRmsNorm({
    .name = "fuse_mul_with_rmsnorm",
    .help = "Move a constant factor of each channel into the gamma of the RMS_NORM before it.",
    .rules = absorbing(scale_of, {RMS_NORM}),
});

const RegisterRules kBatchNormWithConv({
    .name = "fuse_batchnorm_with_conv",
    .help = "Move a batch normalization (MUL, then ADD) into the CONV_2D before it.",
    .in_o1 = true,
    .rules = absorbing(batch_norm_of, {CONV_2D}),
});

const RegisterRules kBatchNormWithDepthwiseConv({
    .name = "fuse_batchnorm_with_dwconv",
    .help = "Move a batch normalization (MUL, then ADD) into the DEPTHWISE_CONV_2D before it.",
    .in_o1 = true,
    .rules = absorbing(batch_norm_of, {DEPTHWISE_CONV_2D}),
});

const RegisterRules kBatchNormWithTransposeConv({
    .name = "fuse_batchnorm_with_tconv",
    .help = "Move a batch normalization (MUL, then ADD) into the TRANSPOSE_CONV before it.",
    .in_o1 = true,
    .parameters = {{kFuseTransposeConvActivation, "", "false",
                    "Let passes fuse an activation into a TRANSPOSE_CONV. One that is fused already always stays so."}},
    .rules = absorbing(batch_norm_of, {TRANSPOSE_CONV}),
});

}  // namespace
}  // namespace circleopt::algebra
