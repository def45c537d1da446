"""Every cell in builtins, as a loop or unrolled, as converters spell it, and with one thing wrong on request."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

import circleopt
from helpers.loops import add_while, model_with_inputs
from helpers.recurrent_layer import GATES, random_weights


def activate(b, name, x):
    if name == "linear":
        return x
    if name == "hard_sigmoid (Keras 2)":
        return b.op("RELU", b.op("MINIMUM", b.op("ADD", b.op("MUL", x, 0.2), 0.5), 1.0))
    if name == "hard_sigmoid (Keras 3)":
        return b.op("MUL", b.op("ADD", x, 3.0, fused_activation_function="RELU6"), 1 / 6)
    if name == "float16 hard_sigmoid":
        return b.op("MUL", b.op("ADD", x, 3.0, fused_activation_function="RELU6"), float(np.float16(1 / 6)))
    return b.op({"sigmoid": "LOGISTIC"}.get(name, name.upper()), x)


def lerp(b, start, end, weight):
    """As PyTorch decomposes it."""
    is_near_end = b.op("GREATER_EQUAL", b.op("ABS", weight), 0.5)
    factor = b.op("SELECT", is_near_end, b.op("SUB", weight, 1.0), weight)
    return b.op("ADD", b.op("MUL", factor, b.op("SUB", end, start)), b.op("SELECT", is_near_end, end, start))


@dataclass(frozen=True)
class Cell:
    kind: str = "LSTM"
    features: int = 3
    units: int = 3
    gates: str = "sigmoid"
    candidate: str = "tanh"
    reset_after: bool = True
    weights: tuple[str, str] = ("float32", "float32")  # or float16, int8, int8_per_tensor, int8_dequantized
    # joined, batch_matmul, dropout, lerp, complement, clipped; or learned, where a folded state is not zeros
    spelling: str = ""
    fault: str = ""

    @cached_property
    def _parameters(self):
        rng = np.random.default_rng(self.features)
        rows = GATES[self.kind] * self.units
        types = (dtype.removesuffix("_dequantized") for dtype in self.weights)
        matrices = [random_weights(rng, rows, *side) for side in zip((self.features, self.units), types, strict=True)]
        return matrices, rng.normal(0, 0.5, (2, rows)).astype("f")

    def _matmul(self, b, x, side):
        matrices, biases = self._parameters
        if self.spelling == "batch_matmul":
            quantization = circleopt.Quantization(matrices[side].scales, axis=1)
            weights = b.constant(matrices[side].stored.T.copy(), np.int8, quantization)
            return b.split(b.op("ADD", b.op("BATCH_MATMUL", x, weights), biases[side]), 1, GATES[self.kind])
        if self.spelling == "dropout":
            x = b.op("MUL", x, b.op("BROADCAST_TO", 1.0, b.op("SHAPE", x, out_type="INT32")))
        weights = matrices[side].constant(b)
        if self.weights[side] in ("float16", "int8_dequantized"):
            weights = b.op("DEQUANTIZE", weights)
        return b.split(b.op("FULLY_CONNECTED", x, weights, biases[side]), 1, GATES[self.kind])

    def _sums(self, b, x, h):
        """Each gate before its activation. A state of None is zeros, folded away as a converter does it."""
        matrices, biases = self._parameters
        if self.spelling == "joined" and h is not None:
            joined = np.hstack([matrix.stored for matrix in matrices])
            return b.split(b.op("FULLY_CONNECTED", b.concat([x, h], 1), joined, biases.sum(0)), 1, GATES[self.kind])
        from_input = self._matmul(b, x, 0)
        if self.fault == "two inputs":
            from_input[0] = self._matmul(b, b.op("ABS", x), 0)[0]
        if self.fault == "input without weights":
            from_input[0] = x
        return [b.op("ADD", *pair) for pair in zip(from_input, self._from_state(b, h), strict=True)]

    def _from_state(self, b, h):
        matrices, biases = self._parameters
        constant = matrices[1].real @ np.linspace(-1, 2, self.units) * (self.spelling == "learned") + biases[1]
        folded = np.split(constant.astype("f"), GATES[self.kind])
        parts = folded if h is None else self._matmul(b, h, 1)
        return [folded[0], *parts[1:]] if self.fault == "blind gate" else parts

    def step(self, b, x, states):
        return {"RNN": self._simple, "GRU": self._gru, "LSTM": self._lstm}[self.kind](b, x, *states)

    def _simple(self, b, x, h):
        new = activate(b, self.candidate, self._sums(b, x, h)[0])
        return [b.op("ADD", new, h) if self.fault == "leak" and h is not None else new]

    def _gru(self, b, x, h):
        z, r = (activate(b, self.gates, total) for total in self._sums(b, x, h)[:2])
        if self.fault == "two gate activations":
            r = b.op("TANH", self._sums(b, x, h)[1])
        total = self._matmul(b, x, 0)[2]
        if self.reset_after:
            total = b.op("ADD", total, b.op("MUL", r, self._from_state(b, h)[2]))
        else:
            reset = h if h is None or self.fault == "no reset" else b.op("MUL", h, r)
            total = b.op("ADD", total, self._from_state(b, reset)[2])
        n = activate(b, self.candidate, total)
        if self.spelling == "lerp" and h is not None:
            return [lerp(b, n, h, z)]
        if self.spelling == "complement":
            return [b.op("ADD", h, b.op("MUL", z, b.op("SUB", n, h)))]
        new = b.op("MUL", b.op("SUB", 0.99 if self.fault == "leak" else 1.0, z), n)
        return [new if h is None else b.op("ADD", b.op("MUL", z, h), new)]

    def _lstm(self, b, x, h, c):
        totals = self._sums(b, x, h)
        if self.fault == "peephole" and c is not None:
            totals[1] = b.op("ADD", totals[1], b.op("MUL", c, 0.3))
        i, f, o = (activate(b, self.gates, totals[k]) for k in (0, 1, 3))
        if self.fault == "two gate activations":
            f = b.op("TANH", totals[1])
        new = b.op("MUL", i, activate(b, self.candidate, totals[2]))
        if c is not None:
            new = b.op("SUB" if self.fault == "leak" else "ADD", b.op("MUL", f, c), new)
        if self.spelling == "clipped":
            new = b.op("MAXIMUM", b.op("MINIMUM", new, 0.25), -0.25)
        shown = c if self.fault == "old cell state" and c is not None else new
        return [b.op("MUL", o, activate(b, self.candidate, shown)), new]

    @property
    def state_count(self):
        return 2 if self.kind == "LSTM" else 1


@dataclass(frozen=True)
class Network:
    """Stacked cells over a time-major sequence. The outputs are the last cell's sequence, and every final state."""

    cells: tuple[Cell, ...]
    form: str = "loop"  # or unrolled
    mask: str | None = None  # repeat or zero; or, wrongly, stale, where the output starts as ones
    state: str = "given"  # or row, for one that is broadcast, or zeros
    backward: bool = False
    steps: int = 3
    batch: int = 3

    def sample(self):
        rng = np.random.default_rng(1)
        shapes = [(self.steps, self.batch, self.cells[0].features)]
        if self.state != "zeros":
            rows = 1 if self.state == "row" else self.batch
            shapes += [(rows, cell.units) for cell in self.cells for _ in range(cell.state_count)]
        arrays = [rng.normal(size=shape).astype("f") for shape in shapes]
        # The mask is made from these. Each row of the batch has another step masked.
        return arrays + [1 - np.eye(self.steps, self.batch, dtype="f")[..., None]] * bool(self.mask)

    def _step(self, b, x, mask, output, states):
        def keep(new, old):
            return b.op("SELECT_V2", mask, new, 0.0 if old is None else old) if self.mask else new

        kept = []
        for cell in self.cells:
            old = states[len(kept) :][: cell.state_count]
            new = cell.step(b, x, old)
            kept += map(keep, new, old)
            x = new[0]
        return keep(x, None if self.mask == "zero" else output), kept

    def model(self):
        model = model_with_inputs(*(array.shape for array in self.sample()))
        b, (x, *states) = model.main.builder(), model.inputs
        mask = b.op("GREATER", states.pop() if self.mask else x, 0.5)
        output = b.constant(np.full((self.batch, self.cells[-1].units), self.mask == "stale", "f"))
        if self.state == "zeros":
            zeros = [np.zeros((self.batch, cell.units), "f") for cell in self.cells for _ in range(cell.state_count)]
            states = [b.constant(array) if self.form == "loop" else None for array in zeros]
        add = self._add_loop if self.form == "loop" else self._add_steps
        model.main.outputs = add(model.main, x, mask, output, states)
        model.main.remove_unused()
        return model

    def _add_steps(self, graph, x, mask, output, states):
        b, rows = graph.builder(), {}
        inputs, masks = (b.op_n("UNPACK", sequence, outputs=self.steps, num=self.steps) for sequence in (x, mask))
        for t in sorted(range(self.steps), reverse=self.backward):
            output, states = self._step(b, inputs[t], masks[t], output, states)
            rows[t] = output
        return [b.op("PACK", *(rows[t] for t in range(self.steps)), values_count=self.steps), *states]

    def _add_loop(self, graph, x, mask, output, states):
        def body(b, count, x, mask, rows, output, *states):
            t = b.op("SUB", self.steps - 1, count) if self.backward else count
            output, states = self._step(b, b.op("GATHER", x, t), b.op("GATHER", mask, t), output, states)
            row, place = b.op("EXPAND_DIMS", output, 0), b.op("PACK", t, 0, 0, values_count=3)
            return [b.op("ADD", count, 1), x, mask, b.op("DYNAMIC_UPDATE_SLICE", rows, row, place), output, *states]

        b = graph.builder()
        rows = b.constant(np.zeros((self.steps, *output.shape), "f"))
        start = [b.constant(np.int32(0)), x, mask, rows, output, *states]
        results = add_while(graph, start, lambda b, count, *_: b.op("LESS", count, self.steps), body)
        return [results[3], *results[5:]]
