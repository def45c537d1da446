"""Dense layers and convolutions of random sizes, in each of the kernels' number formats."""

import numpy as np

from helpers.oracle import const, draw, given, one_op, result

# Around the widths of every path's vectors and blocks.
SIZES = [1, 2, 3, 4, 5, 7, 8, 9, 12, 13, 15, 16, 17, 20, 24, 31, 32, 33, 40, 48, 64, 70, 100, 113]
CODES = ["FULLY_CONNECTED", "CONV_2D", "DEPTHWISE_CONV_2D"]


def _geometry(rng, code):
    """The shapes of the input and the weights, and the options."""

    def size(limit=1000):
        return int(rng.choice([n for n in SIZES if n <= limit]))

    options = {"fused_activation_function": str(rng.choice(["NONE", "NONE", "RELU", "RELU6"]))}
    if code == "FULLY_CONNECTED":
        depth = size() if rng.random() < 0.8 else 1100  # which needs more than 32 bits with int16
        return (size(9), depth), (size(17 if depth > 1000 else 1000), depth), options
    taps, strides, dilations = rng.integers(1, 4, 2), rng.integers(1, 3, 2), rng.choice([1, 1, 2], 2)
    if rng.random() < 0.25:
        taps[:] = 1
    image = (taps - 1) * dilations + 1 + rng.integers(0, [3, 8])
    options |= {"padding": str(rng.choice(["SAME", "VALID"])), "stride_h": int(strides[0]), "stride_w": int(strides[1])}
    options |= {"dilation_h_factor": int(dilations[0]), "dilation_w_factor": int(dilations[1])}
    many = int(rng.choice([1, 1, 1, 2, 3]))  # groups, or the depth multiplier
    if code == "CONV_2D":
        channels = size(20)
        return (1, *image.tolist(), channels * many), (size(33) * many, *taps.tolist(), channels), options
    channels = size(40)
    return (1, *image.tolist(), channels), (1, *taps.tolist(), channels * many), options | {"depth_multiplier": many}


def random_layer(rng, code, numbers):
    """A model of one operator, and its sample. `numbers` is float32, hybrid, int8, uint8 or int16."""
    shape, weights_shape, options = _geometry(rng, code)
    axis = 3 if code == "DEPTHWISE_CONV_2D" else 0
    outputs = weights_shape[axis]
    depth = np.prod(weights_shape) // outputs
    if numbers == "float32":
        weights = const(draw(rng, weights_shape) / np.float32(np.sqrt(depth)))
        return one_op(code, [draw(rng, shape), weights, const(draw(rng, outputs))], **options)

    scales = rng.uniform(0.5, 2, outputs) / 127 / np.sqrt(depth)
    weights = const(draw(rng, weights_shape, "int8").clip(-127), scale=scales, axis=axis)
    if numbers == "hybrid":
        return one_op(code, [draw(rng, shape), weights, const(draw(rng, outputs))], **options)
    if numbers == "uint8":
        scales = scales[:1]
        weights = const(draw(rng, weights_shape, "uint8"), scale=scales, zero_point=int(rng.integers(100, 156)))

    input_scale = 3 / (32768 if numbers == "int16" else 128)
    zero_points = [0, 0] if numbers == "int16" else draw(rng, 2, numbers).tolist()
    bias = rng.normal(size=outputs) / (input_scale * scales)
    bias = const(bias, "int64" if numbers == "int16" else "int32", scale=input_scale * scales)
    x = given(draw(rng, shape, numbers), scale=input_scale, zero_point=zero_points[0])
    y = result(numbers, input_scale * rng.choice([1.7, 1.7, 1.7, 0.002]), zero_points[1])  # or a factor above 1
    return one_op(code, [x, weights, bias], [y], **options)
