"""Seeded small models over every operator, type, axis, broadcast and option, for sweeps of a real runtime.

`random_model(seed)` draws an operator and a type. A float model has up to three operators, so that tensors are computed
and shared. Some draws are not valid models: the sweep keeps those that LiteRT runs.
"""

import numpy as np

import circleopt

TYPES = {"float32": 55, "int8": 18, "int16": 9, "int32": 9, "bool": 3, "int64": 2, "uint8": 2, "raw int8": 2}
ACTIVATIONS = ["NONE", "NONE", "RELU", "RELU6", "RELU_N1_TO_1"]
# Ordinary values, and four kinds that find other faults: ties and halves, zeros, no positive value, and large ones.
VALUES = [np.asarray] * 6 + [lambda x: np.round(2 * x) / 2, np.zeros_like, lambda x: -np.abs(x), lambda x: 40 * x]
MAKERS = {}


def makes(codes):
    def register(maker):
        MAKERS.update(dict.fromkeys(codes.split(), maker))
        return maker

    return register


class Draw:
    """A model under construction, with its sample."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.kind = self.rng.choice(list(TYPES), p=np.array(list(TYPES.values())) / 100)
        self.dtype = self.kind.split()[-1]
        self.is_quantized = self.kind in ("int8", "int16", "uint8")
        self.builder, self.sample, self.previous = circleopt.Builder(), [], None
        self.values_of = self.pick(*VALUES)

    def int(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def pick(self, *choices):
        return choices[self.int(0, len(choices) - 1)]

    def flip(self, chance=0.5):
        return bool(self.rng.random() < chance)

    def shape(self, low=1, high=5):
        rank = min(high, max(low, self.pick(0, 1, 2, 2, 3, 3, 3, 4, 4, 4, 5, 6)))
        return [self.int(1, 4) for _ in range(rank)]

    def axis(self, rank):
        return self.int(-rank, rank - 1)

    def indices(self, values):
        return np.array(values, "int64" if self.flip(0.15) else "int32")

    def quantization(self, reach=None):
        if not self.is_quantized:
            return None
        levels = 32767 if self.dtype == "int16" else 127
        zero_point = {"int8": self.int(-20, 20), "uint8": self.int(108, 148), "int16": 0}[self.dtype]
        return circleopt.Quantization([(reach or self.rng.uniform(3, 9)) / levels], [zero_point])

    def values(self, shape, dtype, quantization=None, positive=False):
        reals = self.rng.uniform(0.5, 3, shape) if positive else self.rng.uniform(-3, 3, shape)
        if not positive and not quantization:
            reals = self.values_of(reals)
        if quantization:
            return np.asarray(np.round(reals / quantization.scale[0] + quantization.zero_point[0])).astype(dtype)
        return np.asarray(reals > 0 if dtype == "bool" else reals if dtype == "float32" else np.ceil(3 * reals), dtype)

    def given(self, array, quantization=None):
        self.sample.append(array)
        return self.builder.input(f"x{len(self.sample)}", list(array.shape), array.dtype.name, quantization)

    def tensor(self, shape, *, constant=0.0, positive=False, like=None, dtype=None):
        """An input, a constant, or in float the result of another operator."""
        quantization = like.quantization if like is not None else None if dtype else self.quantization()
        array = self.values(shape, dtype or self.dtype, quantization, positive)
        if self.flip(constant):
            return self.builder.constant(array, quantization=quantization)
        x = self.given(array, quantization)
        return self.builder.op("ABS" if positive else "NEG", x) if array.dtype == "float32" and self.flip(0.3) else x

    def x(self, low=1, high=5, **more):
        """The first operand: the previous result if its rank will do."""
        previous, self.previous = self.previous, None
        if previous is not None and not more and low <= len(previous.shape) <= high:
            return previous
        return self.tensor(self.shape(low, high), **more)

    def channels(self):
        """Tuned kernels have other paths for many channels."""
        return self.int(16, 21) if self.flip(0.25) else self.int(1, 4)

    def image(self, channels=None):
        return self.tensor([self.int(1, 2), self.int(3, 7), self.int(3, 7), channels or self.channels()])

    def narrowed(self, shape):
        """A shape that broadcasts to this one."""
        shape = [1 if self.flip(0.3) else size for size in shape]
        return shape[self.int(0, len(shape)) :] if self.flip(0.3) else shape

    def weights(self, shape, axis, x):
        """A layer's weights and bias. The weights are INT8 in a quantized layer, and now and then in a float one."""
        channels = shape[axis]
        if self.kind == "uint8" or not (self.is_quantized or self.flip(0.1)):
            weights = self.tensor(shape, constant=0.9)
            scales = weights.quantization.scale if self.is_quantized else []
        else:
            scales = self.rng.uniform(0.002, 0.01, channels if self.flip(0.7) else 1).tolist()
            quantization = circleopt.Quantization(scales, [0] * len(scales), axis)
            weights = self.builder.constant(self.rng.integers(-127, 128, shape, "int8"), quantization=quantization)
        if not self.is_quantized:
            return weights, self.tensor([channels], constant=0.9)
        quantization = circleopt.Quantization([scale * x.quantization.scale[0] for scale in scales], [0] * len(scales))
        bias = self.rng.integers(-500, 500, channels, "int64" if self.kind == "int16" else "int32")
        return weights, self.builder.constant(bias, quantization=quantization)

    def op(self, code, *operands, **options):
        return self.builder.op(code, *operands, **options)

    def rescaled(self, code, *operands, quantization=None, **options):
        """An operator whose quantized result has a scale of its own."""
        like = circleopt.TensorSpec(self.dtype, quantization=quantization or self.quantization(12))
        return self.builder.op(code, *operands, like=like if self.is_quantized else None, **options)

    def activation(self):
        return {"fused_activation_function": self.pick(*ACTIVATIONS)}

    def window(self, dilated=False):
        options = {"padding": self.pick("SAME", "VALID"), "stride_h": self.int(1, 2), "stride_w": self.int(1, 2)}
        if dilated and self.flip(0.4):
            options |= {"dilation_h_factor": self.int(1, 2), "dilation_w_factor": self.int(1, 2)}
        return options | self.activation()


@makes("ABS CEIL COS ELU EXP FLOOR HARD_SWISH NEG RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1 ROUND SIGN SIN SQUARE")
def elementwise(d, code):
    return d.rescaled(code, d.x(0, 6))


@makes("LOG SQRT RSQRT")
def of_positive(d, code):
    return d.rescaled(code, d.x(0, 6, positive=True))


@makes("GELU LEAKY_RELU")
def with_option(d, code):
    return d.rescaled(
        code, d.x(), **({"approximate": d.flip()} if code == "GELU" else {"alpha": d.pick(0.1, 0.5, 2.0)})
    )


@makes("LOGISTIC TANH SOFTMAX LOG_SOFTMAX L2_NORMALIZATION")
def fixed_range(d, code):
    scale, zero_point = {"TANH": (1 / 128, 0), "L2_NORMALIZATION": (1 / 128, 0), "LOG_SOFTMAX": (1 / 16, 127)}.get(
        code, (1 / 256, -128)
    )
    scale, zero_point = {"int16": (1 / 32768, 0), "uint8": (scale, zero_point + 128)}.get(d.kind, (scale, zero_point))
    x = d.tensor([1, 600]) if code == "SOFTMAX" and d.flip(0.1) else d.x()
    options = {"beta": d.pick(1.0, 0.5)} if code == "SOFTMAX" else {}
    return d.rescaled(code, x, quantization=circleopt.Quantization([scale], [zero_point]), **options)


@makes("ADD SUB MUL DIV SQUARED_DIFFERENCE MAXIMUM MINIMUM FLOOR_DIV FLOOR_MOD PRELU")
@makes("EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL")
def binary(d, code):
    shape = d.shape(0, 6)
    x = d.tensor(d.narrowed(shape), constant=0.2) if code != "PRELU" and d.flip(0.4) else d.x(0, 6)
    shape = shape if list(x.shape) == [] or (len(x.shape) <= len(shape) and fits(x.shape, shape)) else list(x.shape)
    keeps_scale = code in ("MAXIMUM", "MINIMUM")
    other = d.narrowed(list(x.shape) if code == "PRELU" else shape) if d.flip(0.6) else list(x.shape)
    y = d.tensor(other, constant=0.4, positive="DIV" in code or "MOD" in code, like=x if keeps_scale else None)
    if ("DIV" in code or "MOD" in code) and d.kind in ("float32", "int32") and d.flip():
        y = d.op("NEG", y)
    if keeps_scale:
        return d.op(code, x, y, like=x)
    if "EQUAL" in code or code in ("LESS", "GREATER"):
        return d.op(code, x, y)
    return d.rescaled(code, x, y, **(d.activation() if code in ("ADD", "SUB", "MUL", "DIV") else {}))


def fits(narrow, shape):
    return all(a in (1, b) for a, b in zip(narrow[::-1], shape[::-1], strict=False))


@makes("POW")
def power(d, code):
    return d.op(code, d.x(positive=True), np.array(d.pick(2, 3, 4, -1, 0.5, 1.7), d.dtype))


@makes("LOGICAL_AND LOGICAL_OR LOGICAL_NOT")
def logical(d, code):
    shape = d.shape()
    return d.op(code, *(d.tensor(d.narrowed(shape), dtype="bool") for _ in range(1 if code == "LOGICAL_NOT" else 2)))


@makes("SELECT SELECT_V2")
def select(d, code):
    x = d.x()
    narrowed = d.narrowed if code == "SELECT_V2" and d.flip() else list
    condition = d.tensor(narrowed(x.shape), dtype="bool", constant=0.1)
    return d.op(code, condition, x, d.tensor(narrowed(x.shape), like=x, constant=0.4), like=x)


@makes("CAST")
def cast(d, code):
    return d.op(code, d.x(positive=True), out_data_type=d.pick("FLOAT32", "FLOAT32", "INT32", "INT32", "BOOL", "INT16"))


@makes("QUANTIZE DEQUANTIZE")
def convert(d, code):
    if code == "DEQUANTIZE":
        return d.op(code, d.x(), like=circleopt.TensorSpec("float32"))
    return d.rescaled(code, d.tensor(d.shape(), dtype="float32") if d.flip() else d.x())


@makes("MEAN SUM REDUCE_MAX REDUCE_MIN REDUCE_PROD REDUCE_ANY REDUCE_ALL")
def reduction(d, code):
    x = d.tensor(d.shape(), dtype="bool") if code in ("REDUCE_ANY", "REDUCE_ALL") else d.x()
    axes = [1, 2] if len(x.shape) == 4 and d.flip(0.4) else [d.axis(len(x.shape)) for _ in range(d.pick(1, 1, 2, 3))]
    axes = d.indices(axes[0] if len(axes) == 1 and d.flip(0.3) else axes)
    if code in ("MEAN", "SUM") and d.flip():
        return d.rescaled(code, x, axes, keep_dims=d.flip())
    return d.op(code, x, axes, keep_dims=d.flip(), like=x)


@makes("ARG_MAX ARG_MIN")
def arg_extreme(d, code):
    x = d.x()
    return d.op(code, x, d.indices(d.axis(len(x.shape))), output_type="INT64" if d.flip(0.2) else "INT32")


@makes("CUMSUM")
def cumulative_sum(d, code):
    x = d.x()
    return d.rescaled(code, x, np.int32(d.axis(len(x.shape))), exclusive=d.flip(), reverse=d.flip())


@makes("FULLY_CONNECTED")
def dense(d, code):
    x = d.x(1, 4) if d.flip() else d.tensor([*d.shape(1, 3), d.channels()])
    weights, bias = d.weights([d.channels(), x.shape[-1]], 0, x)
    return d.rescaled(code, x, weights, bias if d.flip(0.8) else None, keep_num_dims=d.flip(), **d.activation())


@makes("BATCH_MATMUL")
def matmul(d, code):
    batch, (rows, depth, columns) = d.shape(0, 3), (d.int(1, 4) for _ in range(3))
    adj_x, adj_y = d.flip(0.3), d.flip(0.3)
    x = d.tensor(d.narrowed(batch) + [rows, depth][:: -1 if adj_x else 1])
    y = d.tensor(d.narrowed(batch) + [depth, columns][:: -1 if adj_y else 1], constant=0.3)
    return d.rescaled(code, x, y, adjoint_lhs=adj_x, adjoint_rhs=adj_y)


@makes("CONV_2D DEPTHWISE_CONV_2D")
def convolution(d, code):
    groups, size = d.pick(1, 1, 1, 2), [d.int(1, 3), d.int(1, 3)]
    x = d.image(groups * d.channels())
    if code == "CONV_2D":
        weights = d.weights([groups * d.channels(), *size, x.shape[3] // groups], 0, x)
    else:
        weights = d.weights([1, *size, groups * x.shape[3]], 3, x)
    return d.rescaled(code, x, *weights, **d.window(dilated=True))


@makes("TRANSPOSE_CONV")
def transposed_convolution(d, code):
    x, window, size, channels = d.image(), d.window(), [d.int(1, 4), d.int(1, 4)], d.int(1, 3)
    strides = window["stride_h"], window["stride_w"]
    lengths = [
        (length - 1) * stride + (taps if window["padding"] == "VALID" else 1) + d.int(0, stride - 1)
        for length, stride, taps in zip(x.shape[1:3], strides, size, strict=True)
    ]
    weights, bias = d.weights([channels, *size, x.shape[3]], 0, x)
    shape = np.int32([x.shape[0], *lengths, channels])
    return d.rescaled(code, shape, weights, x, *[bias] * d.flip(), **window)


@makes("AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D")
def pool(d, code):
    x = d.image()
    return d.op(code, x, filter_height=d.int(1, 3), filter_width=d.int(1, 3), like=x, **d.window())


@makes("RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR")
def resize(d, code):
    x = d.image()
    options = d.pick({}, {"align_corners": True}, {"half_pixel_centers": True})
    return d.op(code, x, np.int32([d.int(1, 9), d.int(1, 9)]), like=x, **options)


@makes("SPACE_TO_DEPTH DEPTH_TO_SPACE")
def blocks(d, code):
    return d.op(code, d.tensor([d.int(1, 2), 2 * d.int(1, 3), 2 * d.int(1, 3), 4 * d.int(1, 2)]), block_size=2)


@makes("SPACE_TO_BATCH_ND BATCH_TO_SPACE_ND")
def batches(d, code):
    block = [d.int(1, 2) for _ in range(d.int(1, 2))]
    x = d.tensor([4, *(2 * d.int(2, 3) for _ in block), d.int(1, 3)])
    return d.op(code, x, np.int32(block), np.int32([d.pick([0, 0], [1, 1], [0, 2]) for _ in block]), like=x)


@makes("RESHAPE SQUEEZE EXPAND_DIMS")
def view(d, code):
    x = d.x(0, 5)
    if code == "RESHAPE":
        return d.op(code, x, np.int32(d.pick([-1], [1, -1], list(x.shape)[::-1])))
    return d.op(code, x) if code == "SQUEEZE" else d.op(code, x, d.indices(d.axis(len(x.shape) + 1)))


@makes("TRANSPOSE")
def transpose(d, code):
    x = d.x(1, 6)
    return d.op(code, x, np.int32([axis - len(x.shape) * d.flip(0.1) for axis in d.rng.permutation(len(x.shape))]))


@makes("CONCATENATION PACK ADD_N")
def join(d, code):
    x, count = d.x(code != "PACK"), d.pick(1, 2, 2, 3, 7, 12)
    axis, shapes = d.axis(len(x.shape) + (code == "PACK")), [list(x.shape) for _ in range(count)]
    for shape in shapes * (code == "CONCATENATION"):
        shape[axis] = d.int(1, 3)
    parts = [x, *(d.tensor(shape, like=x, constant=0.3) for shape in shapes)]
    if code == "CONCATENATION" and d.flip(0.1):
        empty = list(x.shape)
        empty[axis] = 0
        parts.append(d.op("SLICE", x, np.zeros(len(empty), "i"), np.int32(empty)))
    return d.op(code, *parts, like=x, **({} if code == "ADD_N" else {"axis": axis}))


@makes("SPLIT SPLIT_V UNPACK")
def split(d, code):
    shape, count = d.shape(), d.pick(1, 2, 3, 7)
    axis = d.axis(len(shape))
    sizes = (
        [d.int(1, 3) for _ in range(count)] if code == "SPLIT_V" else [1 if code == "UNPACK" else d.int(1, 2)] * count
    )
    shape[axis] = sum(sizes)
    x = d.tensor(shape)
    if code == "SPLIT_V":
        return d.op(code, x, np.int32([-1, *sizes[1:]] if d.flip(0.3) else sizes), np.int32(axis))
    return d.op(code, x, axis=axis) if code == "UNPACK" else d.op(code, np.int32(axis), x, num_splits=count)


@makes("SLICE")
def plain_slice(d, code):
    x = d.x(1, 6)
    begin = [d.int(0, size - 1) for size in x.shape]
    size = [d.pick(-1, d.int(1, length - first)) for length, first in zip(x.shape, begin, strict=True)]
    begin, size = d.indices([begin, size])
    return d.op(code, x, d.given(begin) if size.min() > 0 and d.flip(0.2) else begin, size)


@makes("STRIDED_SLICE")
def strided_slice(d, code):
    x = d.x()
    lengths = x.shape[: d.int(1, len(x.shape))] if d.flip(0.3) else x.shape
    strides = [d.pick(1, 1, 1, 2, -1, -2) for _ in lengths]
    firsts = [d.int(0, length - 1) for length in lengths]
    begin = [first - length * d.flip(0.2) for first, length in zip(firsts, lengths, strict=True)]
    end = [
        d.int(f + 1, n + 1) if s > 0 else d.int(-1, f - 1) - n for f, n, s in zip(firsts, lengths, strides, strict=True)
    ]
    masks = {name: d.int(0, 2 ** len(lengths) - 1) for name in ("begin_mask", "end_mask") if d.flip()}
    special = d.pick(None, None, "shrink_axis_mask", "new_axis_mask", "ellipsis_mask")
    if special and min(strides) > 0:
        masks = {special: 1 << d.int(0, len(lengths) - 1)}
    return d.op(code, x, np.int32(begin), np.int32(end), np.int32(strides), **masks)


@makes("PAD PADV2 MIRROR_PAD")
def pad(d, code):
    x = d.x()
    paddings = d.indices([[d.int(0, min(2, size - (code == "MIRROR_PAD"))) for _ in "ab"] for size in x.shape])
    if code == "MIRROR_PAD":
        return d.op(code, x, paddings, like=x, mode=d.pick("REFLECT", "SYMMETRIC"))
    return d.op(code, x, paddings, *[d.tensor([], like=x, constant=1)] * (code == "PADV2"), like=x)


@makes("GATHER GATHER_ND EMBEDDING_LOOKUP")
def gather(d, code):
    x = d.tensor(d.shape(2, 4), constant=0.4)
    axis = d.axis(len(x.shape)) if code == "GATHER" else 0
    if code == "GATHER_ND":
        indices = d.indices(d.rng.integers(0, x.shape[:2], [*d.shape(0, 2), 2]))
    else:
        indices = d.indices(d.rng.integers(0, x.shape[axis], d.shape(0, 2) if code == "GATHER" else 3))
    indices = d.given(indices) if d.flip() or x.is_constant else indices
    if code == "EMBEDDING_LOOKUP":
        return d.op(code, indices, x, like=x)
    return d.op(code, x, indices, **({"axis": axis} if code == "GATHER" else {}))


@makes("REVERSE_V2")
def reverse(d, code):
    x = d.x()
    return d.op(code, x, np.int32(sorted({d.int(0, len(x.shape) - 1) for _ in range(d.int(1, 2))})))


@makes("TILE BROADCAST_TO")
def repeat(d, code):
    shape = d.shape()
    if code == "TILE":
        return d.op(code, d.tensor(shape), d.indices([d.int(1, 3) for _ in shape]))
    return d.op(code, d.tensor(d.narrowed(shape)), d.indices(shape))


@makes("DYNAMIC_UPDATE_SLICE")
def update(d, code):
    x = d.x(1, 4)
    sizes = [d.int(1, size) for size in x.shape]
    starts = np.int32([d.int(0, whole - part) for whole, part in zip(x.shape, sizes, strict=True)])
    return d.op(code, x, d.tensor(sizes, like=x), d.given(starts) if d.flip(0.3) else starts, like=x)


@makes("ONE_HOT")
def one_hot(d, code):
    indices = d.given(d.rng.integers(0, 4, d.shape(1, 3), "int32"))
    on, off = d.tensor([], constant=1), d.tensor([], constant=1)
    return d.op(code, indices, np.int32(4), on, off, axis=d.int(-1, len(indices.shape)), like=on)


@makes("SHAPE RANK ZEROS_LIKE FILL")
def from_shape(d, code):
    if code == "FILL":
        value = d.tensor([])
        return d.op(code, d.indices(d.shape()), value, like=value)
    x = d.x()
    return d.op(code, x, like=x) if code == "ZEROS_LIKE" else d.op(code, x)


def random_model(seed):
    """A description, a model and its sample; or None if the draw is no valid model."""
    d = Draw(seed)
    codes, outputs = [], []
    try:
        for _ in range(d.pick(1, 2, 3) if d.kind == "float32" else 1):
            codes.append(d.pick(*MAKERS))
            made = MAKERS[codes[-1]](d, codes[-1])
            made = made if isinstance(made, list) else [made]
            is_float = made[0].dtype == "float32"
            d.previous = made[0] if is_float and codes[-1] not in ("EXP", "REDUCE_PROD") else None
            outputs += [d.op("NEG", made[0]), *made[1:]] if is_float and d.flip(0.3) else made
        outputs = [y for y in outputs if not y.uses or d.flip(0.3)]
        return f"{d.kind} {' '.join(codes)}", d.builder.build(outputs), d.sample
    except circleopt.Error:
        return None
