"""Seeded float graphs of what trips a quantizer: huge and tiny gains, dead layers, masks, shared tensors and views."""

import numpy as np

import circleopt

SIDE = 4
STEPS = {"stride_h": 1, "stride_w": 1}


class RandomNetwork:
    """Every tensor is [1, SIDE, SIDE, channels], so that any operator can follow any other."""

    def __init__(self, seed):
        self.rng = rng = np.random.default_rng(seed)
        self.channels = int(rng.choice([3, 4, 8]))
        self.shape = [1, SIDE, SIDE, self.channels]
        self.model = circleopt.Model()
        self.builder = self.model.main.builder()
        self.op = self.builder.op
        self.tensors = [self.builder.input(f"x{i}", self.shape) for i in range(rng.integers(1, 3))]
        self.inputs = [(self.gain(), rng.choice([0, 0, 0, 3, -3])) for _ in self.tensors]
        makers = [self.unary, self.unary, self.binary, self.binary, self.layer, self.layer, self.move, self.reduction]
        for _ in range(rng.integers(1, 7)):
            maker = self.attention if rng.random() < 0.05 else makers[rng.integers(len(makers))]
            self.tensors.append(maker(self.tensors[-1] if rng.random() < 0.7 else self.any_tensor()))
        computed = self.tensors[len(self.inputs) :]
        self.model.main.outputs = [tensor for tensor in computed if not tensor.uses or rng.random() < 0.1]

    def samples(self, count):
        return [
            [self.normal(*self.shape, gain=gain) + np.float32(gain * mean) for gain, mean in self.inputs]
            for _ in range(count)
        ]

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def gain(self):
        return 1.0 if self.rng.random() < 0.6 else 10 ** self.rng.uniform(-4, 4)

    def normal(self, *shape, gain=1.0):
        return (self.rng.normal(size=shape) * gain).astype(np.float32)

    def any_tensor(self):
        return self.pick(*self.tensors)

    def activation(self):
        return {"fused_activation_function": self.pick("NONE", "NONE", "RELU", "RELU6", "RELU_N1_TO_1")}

    def unary(self, x):
        plain = ["ABS", "ELU", "HARD_SWISH", "L2_NORMALIZATION", "LOGISTIC", "LOG_SOFTMAX", "NEG", "RELU", "RELU6"]
        code = self.pick(*plain, "SQUARE", "TANH", "LEAKY_RELU", "PRELU", "RSQRT", "SOFTMAX", "EXP")
        if code == "RSQRT":
            return self.op(code, self.op("ADD", self.op("ABS", x), self.gain()))
        if code == "EXP":
            return self.op(code, self.op("MINIMUM", x, 3.0))
        if code == "PRELU":
            return self.op(code, x, self.normal(1, 1, self.channels, gain=self.gain()))
        options = {"LEAKY_RELU": {"alpha": self.pick(0.01, 0.3, 2.0)}, "SOFTMAX": {"beta": self.pick(1.0, 1.0, 0.1)}}
        return self.op(code, x, **options.get(code, {}))

    def binary(self, x):
        constant = self.normal(*self.pick([], [self.channels], self.shape), gain=self.gain())
        other = self.pick(self.any_tensor(), self.any_tensor(), constant)
        code = self.pick("ADD", "ADD", "SUB", "MUL", "MUL", "MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE")
        options = self.activation() if code in ("ADD", "SUB", "MUL") else {}
        return self.op(code, *self.pick((x, other), (other, x)), **options)

    def layer(self, x):
        n = self.channels
        gain = self.pick(0.0, *[self.gain()] * 9)
        bias = self.normal(n, gain=self.pick(0.0, gain, gain, self.gain()))
        code = self.pick("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "TRANSPOSE_CONV", "BATCH_MATMUL")
        if code == "BATCH_MATMUL":
            return self.op(code, self.op(code, x, self.any_tensor(), adj_y=True), self.any_tensor())
        if code == "FULLY_CONNECTED":
            weights = self.normal(n, n, gain=gain / 3)
            return self.op(code, x, weights, self.pick(bias, None), keep_num_dims=True, **self.activation())
        if code == "DEPTHWISE_CONV_2D":
            weights = self.normal(1, 3, 3, n, gain=gain / 3)
            return self.op(code, x, weights, bias, depth_multiplier=1, **STEPS, **self.activation())
        weights = self.normal(n, 3, 3, n, gain=gain / 6)
        if code == "TRANSPOSE_CONV":
            return self.op(code, self.shape, weights, x, bias, **STEPS)
        return self.op(code, x, weights, bias, **STEPS, **self.activation())

    def move(self, x):
        kind = self.pick("view", "transpose", "join", "pad", "gather")
        if kind == "view":
            return self.op("RESHAPE", self.op("RESHAPE", x, [-1, self.channels]), self.shape)
        if kind == "transpose":
            return self.op("TRANSPOSE", x, [0, 2, 1, 3])
        if kind == "gather":
            return self.op("GATHER", x, self.rng.integers(SIDE, size=SIDE).astype(np.int32), axis=1)
        if kind == "join":
            longer = self.op("CONCATENATION", x, self.any_tensor(), axis=1)
        else:
            longer = self.op("PAD", x, [[0, 0], [0, 2], [0, 0], [0, 0]])
        return self.op("SLICE", longer, [0, 2, 0, 0], self.shape)

    def reduction(self, x):
        code = self.pick("MEAN", "SUM", "REDUCE_MAX", "AVERAGE_POOL_2D", "MAX_POOL_2D")
        if "POOL" in code:
            return self.op(code, x, filter_height=2, filter_width=2, **STEPS, **self.activation())
        reduced = self.op(code, x, self.pick([1, 2], [3], [1]), keep_dims=True)
        return self.op(self.pick("ADD", "MUL"), self.any_tensor(), reduced)

    def attention(self, x):
        keys = self.pick(np.arange(self.channels) < 2, self.rng.random(self.shape) < 0.6)
        mask = np.where(keys, 0, self.pick(-1e4, -1e9, np.finfo("f").min)).astype(np.float32)
        return self.op("SOFTMAX", self.op("ADD", x, mask), beta=1.0)
