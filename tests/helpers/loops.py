"""GRUs in many spellings, built with the editing interface, and the same mathematics in NumPy."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

import circleopt


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


@dataclass(frozen=True)
class Gru:
    steps: int = 4
    batch: int = 2
    features: int = 3
    units: int = 5
    products: str = "fused"  # fused, per_gate, matmul, bias_beside, joined, factored, hoisted
    cut: str = "split"  # split, split_v, slice, strided_slice
    mix: str = "keras"  # keras, torch, complement
    read: str = "gather"  # gather, batch_major, slice, strided_slice, backwards, clamped, wrapped
    write: str = "concat"  # concat, update_slice, none
    test: str = "less"  # less, less_equal, greater

    @cached_property
    def weights(self):
        rng = np.random.default_rng(7)
        gates = 3 * self.units
        shapes = (gates, self.features), (gates,), (gates, self.units), (gates,)
        return [rng.normal(0, 0.6, shape).astype("f") for shape in shapes]

    def sample(self, seed=0):
        rng = np.random.default_rng(seed)
        shapes = (self.steps, self.batch, self.features), (self.batch, self.units)
        return [rng.normal(size=shape).astype("f") for shape in shapes]

    def expected(self, x, h):
        w, bw, u, bu = self.weights
        rows = []
        for step in x[::-1] if self.read == "backwards" else x:
            (az, ar, an), (cz, cr, cn) = np.split(step @ w.T + bw, 3, 1), np.split(h @ u.T + bu, 3, 1)
            z = 1 - sigmoid(az + cz) if self.mix == "complement" else sigmoid(az + cz)
            rows.append(h := z * h + (1 - z) * np.tanh(an + sigmoid(ar + cr) * cn))
        return [h] if self.write == "none" else [h, np.stack(rows)]

    def _gates(self, b, x, w, bias):
        units = self.units
        if self.products == "per_gate":
            return [b.op("FULLY_CONNECTED", x, *part) for part in zip(np.split(w, 3), np.split(bias, 3), strict=True)]
        if self.products == "matmul":
            y = b.op("ADD", b.op("BATCH_MATMUL", x, w.T.copy()), bias)
        elif self.products == "bias_beside":
            y = b.op("SUB", b.op("MUL", b.op("FULLY_CONNECTED", x, 2 * w, None), 0.5), -bias)
        elif self.products == "factored":
            q, r = np.linalg.qr(w)
            y = b.op("FULLY_CONNECTED", b.op("FULLY_CONNECTED", x, r, None), q, bias)
        else:
            y = b.op("FULLY_CONNECTED", x, w, bias)
        if self.cut == "split":
            return b.split(y, 1, 3)
        if self.cut == "split_v":
            return b.op_n("SPLIT_V", y, [units, -1, units], -1, outputs=3, num_splits=3)
        if self.cut == "slice":
            return [b.op("SLICE", y, [0, i * units], [-1, units]) for i in range(3)]
        bounds = ([[0, i * units], [0, (i + 1) * units], [1, 1]] for i in range(3))
        return [b.op("STRIDED_SLICE", y, *part, begin_mask=1, end_mask=1) for part in bounds]

    def cell(self, b, x, h):
        w, bw, u, bu = self.weights
        az, ar, an = b.split(x, 1, 3) if self.products == "hoisted" else self._gates(b, x, w, bw)
        cz, cr, cn = self._gates(b, h, u, bu)
        if self.products == "joined":
            rows = slice(2 * self.units)
            both = b.op("FULLY_CONNECTED", b.concat([x, h], 1), np.hstack([w, u])[rows], (bw + bu)[rows])
            z, r = b.split(b.op("LOGISTIC", both), 1, 2)
        else:
            z, r = b.op("LOGISTIC", b.op("ADD", az, cz)), b.op("LOGISTIC", b.op("ADD", cr, ar))
        n = b.op("TANH", b.op("ADD", b.op("MUL", cn, r), an))
        if self.mix == "torch":
            return b.op("ADD", b.op("MUL", b.op("SUB", h, n), z), n)
        kept, new = (n, h) if self.mix == "complement" else (h, n)
        return b.op("ADD", b.op("MUL", z, kept), b.op("MUL", b.op("SUB", 1.0, z), new))

    def _read(self, b, xs, t):
        def at(index):
            return b.op("PACK", index, 0, 0, values_count=3)

        if self.read == "slice":
            return b.reshape(b.op("SLICE", xs, at(t), [1, -1, -1]), [self.batch, xs.shape[2]])
        if self.read == "strided_slice":
            masks = {"begin_mask": 6, "end_mask": 6, "shrink_axis_mask": 1}
            return b.op("STRIDED_SLICE", xs, at(t), at(b.op("ADD", t, 1)), [1, 1, 1], **masks)
        if self.read == "backwards":
            return b.op("GATHER", xs, b.op("SUB", self.steps - 1, t))
        if self.read == "clamped":
            t = b.op("MINIMUM", b.op("MAXIMUM", t, 0), self.steps - 1)
        if self.read == "wrapped":
            t = b.op("SELECT", b.op("LESS", t, 0), b.op("ADD", t, self.steps), t)
        return b.op("GATHER", xs, t, axis=int(self.read == "batch_major"))

    def _write(self, b, rows, t, h):
        row = b.op("EXPAND_DIMS", h, 0)
        if self.write == "update_slice":
            return b.op("DYNAMIC_UPDATE_SLICE", rows, row, b.op("PACK", t, 0, 0, values_count=3))
        head = b.op("SLICE", rows, [0, 0, 0], b.op("PACK", t, -1, -1, values_count=3))
        tail = b.op("SLICE", rows, b.op("PACK", b.op("ADD", t, 1), 0, 0, values_count=3), [-1, -1, -1])
        return b.concat([head, row, tail], 0)

    def _test(self, b, t):
        if self.test == "less_equal":
            return b.op("LESS_EQUAL", t, self.steps - 1)
        return b.op("GREATER", self.steps, t) if self.test == "greater" else b.op("LESS", t, self.steps)

    def add_loop(self, graph, x, h):
        outer = graph.builder()
        if self.products == "hoisted":
            x = outer.op("FULLY_CONNECTED", x, *self.weights[:2], keep_num_dims=True)
        if self.read == "batch_major":
            x = outer.transpose(x, [1, 0, 2])

        def body(b, t, h, rows, xs):
            h = self.cell(b, self._read(b, xs, t), h)
            return [b.op("ADD", t, 1), h, rows if self.write == "none" else self._write(b, rows, t, h), xs]

        start = [outer.constant(np.int32(0)), h, outer.constant(np.ones((self.steps, self.batch, self.units), "f")), x]
        results = add_while(graph, start, lambda b, t, *_: self._test(b, t), body)
        return results[1:2] if self.write == "none" else results[1:3]

    def add_steps(self, graph, x, h):
        b = graph.builder()
        rows = [h := self.cell(b, step, h) for step in b.op_n("UNPACK", x, outputs=self.steps, num=self.steps)]
        return [h] if self.write == "none" else [h, b.op("PACK", *rows, values_count=self.steps)]

    def model(self, add=add_loop):
        model = model_with_inputs(*(array.shape for array in self.sample()))
        model.main.outputs = add(self, model.main, *model.inputs)
        model.main.remove_unused()
        return model


def model_with_inputs(*shapes):
    operands = (
        f'operand {{ name: "in{i}" shape {{ dim: {list(shape)} }} }} input: "in{i}"' for i, shape in enumerate(shapes)
    )
    return circleopt.chef("\n".join(operands))


def add_subgraph(model, like, build):
    graph = model.add_subgraph(f"graph{len(model.subgraphs)}")
    b = graph.builder()
    graph.outputs = build(b, *(b.input(f"arg{i}", tensor.shape, tensor.type) for i, tensor in enumerate(like)))
    graph.remove_unused()
    return graph


def add_while(graph, operands, condition, body):
    callees = [add_subgraph(graph.model, operands, f) for f in (lambda *args: [condition(*args)], body)]
    return graph.builder().op_n("WHILE", *operands, outputs=operands, callees=callees)
