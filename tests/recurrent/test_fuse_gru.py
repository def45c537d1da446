"""Every spelling of a GRU is fused, and nothing else is. NumPy and LiteRT give the right values."""

from dataclasses import replace

import numpy as np
import pytest

import circleopt
from helpers.deployed import counts
from helpers.loops import Gru, add_subgraph, add_while, model_with_inputs
from helpers.oracle import assert_same, run_litert

CELLS = [
    Gru(),
    *(Gru(products=p) for p in ("per_gate", "matmul", "bias_beside")),
    *(Gru(cut=c) for c in ("split_v", "slice", "strided_slice")),
    *(Gru(mix=m) for m in ("torch", "complement")),
    Gru(write="none"),
    Gru(steps=1),
    Gru(batch=1, features=1, units=1),
    Gru(steps=3, batch=3, features=3, units=3),
]
LOOPS = [
    *CELLS,
    *(Gru(products=p) for p in ("joined", "factored")),
    *(Gru(read=r) for r in ("batch_major", "slice", "strided_slice", "backwards", "clamped", "wrapped")),
    *(Gru(products="hoisted", read=r) for r in ("gather", "batch_major", "slice", "backwards")),
    Gru(write="update_slice"),
    *(Gru(test=t) for t in ("less_equal", "greater")),
]


def label(gru):
    return "-".join(f"{k}={v}" for k, v in vars(gru).items() if v != getattr(Gru(), k)) or "plain"


def run(model, sample):
    return circleopt.Interpreter(circleopt.load(model.to_bytes("circle"))).run(sample)


def fuse(model):
    return circleopt.optimize(model, ["fuse_gru"])


@pytest.mark.parametrize("gru", LOOPS, ids=label)
def test_a_loop_is_fused_or_unrolled(gru):
    model, sample = gru.model(), gru.sample()
    fused, unrolled = fuse(model).model, circleopt.optimize(model, ["unroll_while"]).model
    assert (counts(fused)["GRU"], counts(fused)["TANH"], len(fused.subgraphs)) == (1, 0, 1)
    assert (counts(unrolled)["TANH"], len(unrolled.subgraphs)) == (gru.steps, 1)
    for got in run(model, sample), run(fused, sample), run_litert(unrolled, sample):
        assert_same(got, gru.expected(*sample))


@pytest.mark.parametrize("gru", CELLS, ids=label)
def test_unrolled_steps_become_one_operator(gru):
    fused = fuse(gru.model(Gru.add_steps)).model
    (op,) = (op for op in fused.operators if op.code == "GRU")
    assert op.options["return_sequences"] == (gru.write != "none" and gru.steps > 1)
    assert not counts(fused)["TANH"]
    assert_same(run(fused, gru.sample()), gru.expected(*gru.sample()))


def test_steps_that_feed_their_own_input_are_not_chained():
    gru = Gru(steps=3, features=5, write="none")
    model = model_with_inputs((2, 5), (2, 5))
    b, (x, h) = model.main.builder(), model.inputs
    for _ in range(gru.steps):
        h = gru.cell(b, x, h)
        x = b.op("SIN", h)
    model.main.outputs = [x]
    fused, sample = fuse(model).model, [gru.sample()[1], gru.sample(1)[1]]
    assert counts(fused)["GRU"] == gru.steps
    assert_same(run(fused, sample), run_litert(model, sample))


def test_interleaved_layers_are_chained_apart():
    lower, upper = Gru(), Gru(features=5, mix="torch")
    model = model_with_inputs((4, 2, 3), (2, 5))
    b, (x, low) = model.main.builder(), model.inputs
    high = low
    for step in b.op_n("UNPACK", x, outputs=4, num=4):
        low = lower.cell(b, b.op("ABS", step), low)
        high = upper.cell(b, low, high)
    model.main.outputs = [high]
    fused = fuse(model).model
    assert counts(fused)["GRU"] == 2
    assert_same(run(fused, lower.sample()), run_litert(model, lower.sample()))


def test_a_loop_inside_a_loop_is_fused():
    gru = Gru(write="none")

    def twice(gru, graph, x, h):
        def body(b, i, x, h):
            return [b.op("ADD", i, 1), x, *gru.add_loop(x.subgraph, x, h)]

        start = [graph.builder().constant(np.int32(0)), x, h]
        return add_while(graph, start, lambda b, i, *_: b.op("LESS", i, 2), body)[2:]

    model, (x, h) = gru.model(twice), gru.sample()
    fused, unrolled = fuse(model).model, circleopt.optimize(model, ["unroll_while"]).model
    assert (counts(fused)["GRU"], counts(fused)["WHILE"], len(fused.subgraphs)) == (1, 1, 3)
    assert not counts(unrolled)["WHILE"]
    for result in fused, unrolled:
        assert_same(run(result, [x, h]), gru.expected(x, *gru.expected(x, h)))


def test_a_loop_inside_a_branch_is_fused():
    gru = Gru(write="none")

    def branched(gru, graph, x, h):
        then = add_subgraph(graph.model, [x, h], lambda b, x, h: gru.add_loop(x.subgraph, x, h))
        otherwise = add_subgraph(graph.model, [x, h], lambda b, x, h: [b.op("NEG", h)])
        b = graph.builder()
        positive = b.op("GREATER", b.op("SUM", h, [0, 1]), 0.0)
        return b.op_n("IF", positive, x, h, outputs=[h], callees=[then, otherwise])

    fused, (x, h) = fuse(gru.model(branched)).model, gru.sample()
    assert (counts(fused)["GRU"], len(fused.subgraphs)) == (1, 3)
    assert_same(run(fused, [x, abs(h)]), gru.expected(x, abs(h)))
    assert_same(run(fused, [x, -abs(h)]), [abs(h)])


def test_two_calls_of_one_body_may_differ_in_batch():
    gru = Gru(write="none")
    model = gru.model()
    b, loop = model.main.builder(), model.main.operators[-1]
    t, h, rows, x = loop.inputs
    operands = [t, b.slice(h, 0, 0, 1), rows, b.slice(x, 1, 0, 1)]
    model.main.outputs = [*model.outputs, b.op_n("WHILE", *operands, outputs=operands, callees=loop.callees)[1]]
    fused, (x, h) = fuse(model).model, gru.sample()
    assert counts(fused)["GRU"] == 2
    assert_same(run(fused, [x, h]), [*gru.expected(x, h), *gru.expected(x[:, :1], h[:1])])


@pytest.mark.parametrize(
    ("code", "bound", "rows"),
    [("MINIMUM", 2, [0, 1, 2, 2]), ("MAXIMUM", 1, [1, 1, 2, 3]), ("LESS", 1, [3, 1, 2, 3]), ("MINIMUM", 0, [0] * 4)],
)
def test_a_guard_that_changes_an_index_is_kept(code, bound, rows):
    gru = Gru(read="wrapped" if code == "LESS" else "clamped")
    model, (x, h) = gru.model(), gru.sample()
    guard = next(op for op in model.subgraphs[-1].operators if op.code == code)
    guard.set_input(1, guard.subgraph.builder(before=guard).constant(np.int32(bound)))
    if code == "LESS":
        wrap = guard.output.uses[0][0].inputs[1].producer
        wrap.set_input(1, guard.subgraph.builder(before=wrap).constant(np.int32(3)))
    assert not counts(fuse(model).model)["GRU"]
    assert_same(run(circleopt.optimize(model, ["unroll_while"]).model, [x, h]), gru.expected(x[rows], h))


@pytest.mark.parametrize("axes", [[], [0], [1], [2], [0, 1]])
def test_steps_that_gather_from_a_reversed_projection(axes):
    gru = Gru(steps=3, batch=3, features=3, units=3, write="none")
    model = model_with_inputs((3, 3, 3), (3, 3))
    b, (x, h), (w, bw, u, bu) = model.main.builder(), model.inputs, gru.weights
    projected = b.op("FULLY_CONNECTED", x, w, bw, keep_num_dims=True)
    projected = b.op("REVERSE_V2", projected, axes) if axes else projected
    for t in range(gru.steps):
        a, c = b.split(b.op("GATHER", projected, t), 1, 3), b.split(b.op("FULLY_CONNECTED", h, u, bu), 1, 3)
        z, r = (b.op("LOGISTIC", b.op("ADD", a[k], c[k])) for k in (0, 1))
        n = b.op("TANH", b.op("ADD", a[2], b.op("MUL", r, c[2])))
        h = b.op("ADD", b.op("MUL", b.op("SUB", h, n), z), n)
    model.main.outputs = [h]
    fused = fuse(model).model
    assert counts(fused)["GRU"] == (2 not in axes)
    assert_same(run(fused, gru.sample()), run_litert(model, gru.sample()))


@pytest.mark.parametrize("shape", [(4, 2, 3), (-1, 2, 3), (-1, -1, 3)])
def test_our_own_loop_is_fused_again(shape):
    gru = Gru(write="none")
    model = model_with_inputs(shape, (shape[1], 5))
    x, h = model.inputs
    model.main.outputs = [model.main.builder().op("GRU", x, *gru.weights, h)]
    lowered = circleopt.optimize(model, target="tflite", options={"unroll_limit": 0}).model
    fused = fuse(lowered).model
    assert (counts(lowered)["WHILE"], counts(fused)["WHILE"], counts(fused)["FULLY_CONNECTED"]) == (1, 0, 0)
    assert_same(run(fused, gru.sample()), [gru.expected(*gru.sample())[0][None]])


@pytest.mark.parametrize("change", ["index", "axis", "order"])
def test_gates_that_are_projected_from_other_steps_are_declined(change):
    gru = Gru(steps=3, batch=3, write="none")
    model = circleopt.optimize(fuse(gru.model()).model, target="tflite", options={"unroll_limit": 0}).model
    read = next(op for op in model.operators if op.code == "GATHER")
    if change == "index":
        read.set_input(1, read.subgraph.builder(before=read).op("SUB", 2, read.inputs[1]))
    elif change == "axis":
        read.set_options(axis=1)
    else:
        product = next(op for op in model.main.operators if op.code == "FULLY_CONNECTED")
        product.set_input(0, model.main.builder(before=product).transpose(product.inputs[0], [1, 0, 2]))
    fused = fuse(model).model
    assert not counts(fused)["GRU"]
    assert_same(run(fused, gru.sample()), run_litert(model, gru.sample()))


def test_a_state_of_one_row_is_broadcast():
    gru = Gru(write="none")
    model = gru.model()
    loop = model.main.operators[-1]
    loop.set_input(1, model.main.builder(before=loop).slice(loop.inputs[1], 0, 0, 1))
    fused, (x, h) = fuse(model).model, gru.sample()
    assert counts(fused)["GRU"] == 1
    assert_same(run(fused, [x, h]), gru.expected(x, h[:1]))


@pytest.mark.parametrize("seed", range(150))
def test_a_damaged_loop_keeps_its_values(seed):
    rng = np.random.default_rng(seed)
    gru = replace(LOOPS[seed % len(LOOPS)], steps=3, batch=3, features=3, units=3)
    model = gru.model(Gru.add_steps if seed % 3 == 0 and gru.products != "hoisted" else Gru.add_loop)
    graph = model.subgraphs[-1]
    ops = graph.operators
    place = rng.choice([i for i, op in enumerate(ops) if op.output.type == "FLOAT32" and op.output.shape == (3, 3)])
    op = ops[place]
    slot = rng.choice([i for i, x in enumerate(op.inputs) if x and x.type == "FLOAT32"])
    earlier = [*graph.inputs, *(y for before in ops[:place] for y in before.outputs)]
    alike = [y for y in earlier if (y.type, y.shape) == ("FLOAT32", op.inputs[slot].shape)]
    other = alike[rng.integers(len(alike))] if alike and seed % 2 else None
    op.set_input(slot, other or graph.builder(before=op).op("MUL", op.inputs[slot], 0.9))
    want = run_litert(model, gru.sample())
    for name in "fuse_gru", "unroll_while":
        assert_same(run(circleopt.optimize(model, [name]).model, gru.sample()), want, 1e-4)
