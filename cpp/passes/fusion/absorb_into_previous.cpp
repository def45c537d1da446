// A scale or a shift of each channel goes into the layer that computes the channels.
#include "passes/fusion/absorption.h"
#include "passes/fusion/precision.h"

namespace circleopt::algebra {
namespace {

Pattern batch_norm_of(Pattern x) { return shift_of(scale_of(std::move(x))); }

std::function<std::vector<Rule>()> absorbing(Pattern (*step)(Pattern), const std::vector<OpCode>& layers) {
  return [=] { return std::vector<Rule>{{step(layer_among(layers)).with_activation(), absorb_into_layer}}; };
}

const RegisterPass kAddWithConv({
    .name = "fuse_add_with_conv",
    .help =
        "Move a constant that is added to each channel into the bias of the CONV_2D or DEPTHWISE_CONV_2D before it.",
    .in_o1 = true,
    .guards = kRegroupingGuards,
    .new_intermediates = true,
    .rules = absorbing(shift_of, {CONV_2D, DEPTHWISE_CONV_2D}),
});

const RegisterPass kAddWithTransposeConv({
    .name = "fuse_add_with_tconv",
    .help = "Move a constant that is added to each channel into the bias of the TRANSPOSE_CONV before it.",
    .in_o1 = true,
    .guards = kRegroupingGuards,
    .new_intermediates = true,
    .rules = absorbing(shift_of, {TRANSPOSE_CONV}),
});

const RegisterPass kAddWithFullyConnected({
    .name = "fuse_add_with_fully_connected",
    .help = "Move a constant that is added to each unit into the bias of the FULLY_CONNECTED before it.",
    .in_o1 = true,
    .guards = kRegroupingGuards,
    .new_intermediates = true,
    .rules = absorbing(shift_of, {FULLY_CONNECTED}),
});

const RegisterPass kMulWithConv({
    .name = "fuse_mul_with_conv",
    .help = "Move a constant factor of each channel into the CONV_2D or DEPTHWISE_CONV_2D before it.",
    .in_o1 = true,
    .guards = kRegroupingGuards,
    .new_intermediates = true,
    .rules = absorbing(scale_of, {CONV_2D, DEPTHWISE_CONV_2D}),
});

const RegisterPass kMulWithFullyConnected({
    .name = "fuse_mul_with_fullyconnected",
    .help = "Move a constant factor of each unit into the FULLY_CONNECTED before it.",
    .in_o1 = true,
    .guards = kRegroupingGuards,
    .new_intermediates = true,
    .rules = absorbing(scale_of, {FULLY_CONNECTED}),
});

const RegisterPass kMulWithRmsNorm({
    .name = "fuse_mul_with_rmsnorm",
    .help = "Move a constant factor of each channel into the gamma of the RMS_NORM before it.",
    .new_intermediates = true,
    .rules = absorbing(scale_of, {RMS_NORM}),
});

const RegisterPass kBatchNormWithConv({
    .name = "fuse_batchnorm_with_conv",
    .help = "Move a batch normalization (MUL, then ADD) into the CONV_2D before it.",
    .in_o1 = true,
    .guards = kRegroupingGuards,
    .new_intermediates = true,
    .rules = absorbing(batch_norm_of, {CONV_2D}),
});

const RegisterPass kBatchNormWithDepthwiseConv({
    .name = "fuse_batchnorm_with_dwconv",
    .help = "Move a batch normalization (MUL, then ADD) into the DEPTHWISE_CONV_2D before it.",
    .in_o1 = true,
    .guards = kRegroupingGuards,
    .new_intermediates = true,
    .rules = absorbing(batch_norm_of, {DEPTHWISE_CONV_2D}),
});

const RegisterPass kBatchNormWithTransposeConv({
    .name = "fuse_batchnorm_with_tconv",
    .help = "Move a batch normalization (MUL, then ADD) into the TRANSPOSE_CONV before it.",
    .in_o1 = true,
    .guards = kRegroupingGuards,
    .new_intermediates = true,
    .options = {&kFuseTransposeConvActivation},
    .rules = absorbing(batch_norm_of, {TRANSPOSE_CONV}),
});

}  // namespace
}  // namespace circleopt::algebra
