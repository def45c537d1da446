"""Past a limit comes a quick and clear refusal, and Ctrl-C stops long work. All under caps on memory and time."""

import struct

import numpy as np
import pytest

import circleopt
from circleopt import Error, Interpreter
from helpers.capped import capped, capped_command
from helpers.small_models import endless_loop, make


def ints(name, *values, shape=None):
    dims = [len(values)] if shape is None else shape
    filler = f'filler {{ tag: "explicit" arg: {list(values)} }}'
    return f'operand {{ name: "{name}" type: INT32 shape {{ dim: {dims} }} {filler} }}\n'


def operation(kind, inputs, output, more=""):
    custom = kind.startswith("Flex")
    head = f'type: "Custom" custom_code: "{kind}"' if custom else f'type: "{kind}"'
    return f"operation {{ {head} input: {inputs.split()} output: {output.split()} {more} }}\n"


def filled(name, *shape):
    """Floats that the file does not hold."""
    one = f'operand {{ name: "{name}_one" type: FLOAT32 shape {{ }} filler {{ tag: "constant" arg: 1 }} }}'
    return one + ints(f"{name}_shape", *shape) + operation("Fill", f"{name}_shape {name}_one", name)


def sparse(name, columns):
    """A row with one stored element."""
    return f"""operand {{ name: "{name}" type: FLOAT32 shape {{ dim: [{columns}] }} filler {{ tag: "explicit" arg: 1 }}
      sparsity {{ traversal_order {{ dim: 0 }} dim_metadata {{ format: SPARSE_CSR
        array_segments {{ dim: [0, 1] type: INT32VEC }} array_indices {{ dim: 0 type: INT32VEC }} }} }} }}\n"""


def calls(depth):
    """Each subgraph calls the next twice."""
    graph = 'operand { name: "x" type: FLOAT32 shape { } } operand { name: "t" type: FLOAT32 } input: "x" output: "y"'
    graph += 'operand { name: "y" type: FLOAT32 }'
    bodies = [
        graph + "".join(operation("CALL", a, b, f"options {{ subgraph: {i + 1} }}") for a, b in ["xt", "ty"])
        for i in range(depth)
    ]
    bodies.append('operand { name: "x" type: FLOAT32 shape { } } input: "x" output: "x"')
    return bodies[0] + "".join(f"graph {{ {body} }}" for body in bodies[1:])


def assert_refused(done, cause):
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1), done.stderr
    assert cause in done.stderr


HUGE = [250_000, 100_000]  # 100 GB of floats
DECLARED = {
    "input": f'operand {{ name: "x" type: FLOAT32 shape {{ dim: {HUGE} }} }} input: "x"',
    "variable": f'operand {{ name: "x" type: FLOAT32 shape {{ dim: {HUGE} }} is_variable: true }}',
    "result": filled("x", *HUGE),
}


@pytest.mark.parametrize("kind", DECLARED)
def test_a_tiny_file_that_declares_100_gb(tmp_path, kind):
    size = circleopt.chef(DECLARED[kind] + operation("Neg", "x", "y") + 'output: "y"').save(tmp_path / "huge.circle")
    assert size < 1000
    assert_refused(capped_command("run huge.circle", tmp_path), "`tensor_bytes`")
    assert capped_command("optimize -O1 huge.circle out.circle", tmp_path).returncode == 0
    assert (tmp_path / "out.circle").stat().st_size < 1000


def test_a_constant_that_claims_100_gb(tmp_path):
    file = circleopt.chef(ints("y", 0, shape=[3, 5]) + 'output: "y"').to_bytes()
    (tmp_path / "huge.circle").write_bytes(file.replace(struct.pack("<3i", 2, 3, 5), struct.pack("<3i", 2, *HUGE)))
    assert_refused(capped_command("inspect huge.circle", tmp_path), "holds 60 bytes")


def test_recognizing_a_cell_computes_no_huge_constant(tmp_path):
    recipe = filled("c0", 1 << 13, 1 << 14)
    recipe += each(lambda i: operation("AddN", f"c{i} " * 8, f"c{i + 1}"), 3)
    recipe += 'operand { name: "x" type: FLOAT32 shape { dim: [8192, 16384] } } input: "x" output: "y"'
    recipe += operation("Add", "x c3", "a") + operation("Tanh", "a", "n") + operation("Logistic", "a", "z")
    recipe += operation("Sub", "x n", "d") + operation("Mul", "z d", "m") + operation("Add", "n m", "y")
    circleopt.chef(recipe).save(tmp_path / "cell.circle")
    done = capped_command("optimize --fuse_gru cell.circle out.circle", tmp_path)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_subgraph_that_calls_itself(tmp_path):
    spare = 'graph { operand { name: "x" type: FLOAT32 shape { } } input: "x" output: "x" }'
    recipe = calls(2).replace("subgraph: 2", "subgraph: 85") + spare * 83
    file = circleopt.chef(recipe).to_bytes()
    # Some word that holds 85 is the callee's number.
    places = [at for at in range(0, len(file), 4) if file[at : at + 4] == struct.pack("<i", 85)]
    assert len(places) == 2
    (tmp_path / "self.circle").write_bytes(file[: places[0]] + struct.pack("<i", 1) + file[places[0] + 4 :])
    assert_refused(capped_command("optimize -O1 self.circle out.circle", tmp_path), "subgraph 1 calls itself")
    (tmp_path / "self.recipe").write_text(calls(2).replace("subgraph: 2", "subgraph: 0"))
    assert_refused(capped_command("chef self.recipe out.circle", tmp_path), "calls itself")


def test_a_loop_that_never_ends(tmp_path):
    endless_loop().save(tmp_path / "loop.circle")
    assert_refused(capped_command("run loop.circle", tmp_path), "`loop_iterations`, 1000000")
    assert capped_command("optimize -O1 --unroll_while loop.circle out.circle", tmp_path).returncode == 0


def test_calls_that_double_at_each_level(tmp_path):
    circleopt.chef(calls(60)).save(tmp_path / "calls.circle")
    assert_refused(capped_command("run calls.circle --limit loop_iterations=10K", tmp_path), "`loop_iterations`")
    assert capped_command("optimize -O1 calls.circle out.circle", tmp_path).returncode == 0


def test_nesting_is_refused_and_the_highest_limit_is_safe(tmp_path):
    circleopt.limits.subgraph_depth = 1000
    circleopt.chef(calls(1000)).save(tmp_path / "deep.circle")
    assert_refused(capped_command("inspect deep.circle", tmp_path), "`subgraph_depth`, 64")
    raised = "--limit subgraph_depth=1000 --limit loop_iterations=2K"
    assert_refused(capped_command(f"run deep.circle {raised}", tmp_path), "`loop_iterations`")
    assert capped_command(f"optimize -O1 deep.circle out.circle {raised}", tmp_path).returncode == 0
    (tmp_path / "deep.recipe").write_text("graph { " * 1_000_000)
    assert_refused(capped_command("chef deep.recipe out.circle --limit recipe_depth=1000", tmp_path), "`recipe_depth`")


def test_rank(tmp_path):
    circleopt.limits.rank = 33
    make(lambda b, x: b.op("NEG", x), x=[1] * 33).save(tmp_path / "rank.circle")
    assert_refused(capped_command("inspect rank.circle", tmp_path), "`rank` is 32")
    assert capped_command("inspect rank.circle --limit rank=33", tmp_path).returncode == 0


def test_a_chain_of_100_000_operators_overflows_no_stack(tmp_path):
    code = """
        import numpy as np
        from helpers.small_models import make
        def chain(b, x):
            for i in range(100_000):
                x = b.op("NEG" if i % 2 else "ABS", x)
            return x
        model = circleopt.load(make(chain, x=[2]).to_bytes())
        model = circleopt.optimize(model, level=1, target="tflite").model
        print(circleopt.Interpreter(model).run(np.float32([1, -2]))[0].tolist())
        model.main.outputs = model.inputs  # all of the chain falls dead at once
        model.main.remove_unused()
        print(len(model.operators))
    """
    done = capped(code, tmp_path, seconds=60)
    assert (done.stdout, done.stderr) == ("[-1.0, -2.0]\n0\n", "")


def each(template, count=40):
    return "".join(template(i) for i in range(count))


LIST = 'operand { name: "list0" type: VARIANT shape { } }' + ints("any", -1, shape=[])

# No tensor is large, and the interpreter's own blocks take little. What is kept beside them takes over 8 MB.
HOARDS = {
    "dense copies of sparse constants": each(
        lambda i: sparse(f"s{i}", 65536) + operation("Shape", f"s{i}", f"y{i}") + f'output: "y{i}"'
    ),
    "resource variables": filled("x", 65536)
    + each(
        lambda i: (
            operation("VAR_HANDLE", "", f"h{i}", f'options {{ shared_name: "v{i}" }}')
            + operation("ASSIGN_VARIABLE", f"h{i} x", "")
        )
    ),
    "items of a list": filled("x", 65536)
    + LIST
    + ints("length", 40, shape=[])
    + operation("FlexTensorListReserve", "any length", "list0")
    + each(
        lambda i: ints(f"i{i}", i, shape=[]) + operation("FlexTensorListSetItem", f"list{i} i{i} x", f"list{i + 1}")
    ),
    "places of lists": ints("any", -1, shape=[])
    + ints("length", 16384, shape=[])
    + each(lambda i: operation("FlexTensorListReserve", "any length", f"list{i}")),
    "packed weights": filled("x", 1, 8192)
    + each(lambda i: filled(f"w{i}", 1, 8192) + operation("FullyConnected", f"x w{i}", f"y{i}")),
}


@pytest.mark.parametrize("kind", HOARDS)
def test_memory_beside_the_tensors_counts(kind):
    model = circleopt.chef(HOARDS[kind])
    circleopt.limits.memory_bytes = 8 << 20
    with pytest.raises(Error, match="`memory_bytes`"):
        Interpreter(model).run([])
    circleopt.limits.memory_bytes = 32 << 20
    interpreter = Interpreter(model)
    for _ in range(5):  # what a run gives up counts no longer
        interpreter.run([])


def test_work_on_an_empty_tensor_takes_no_time(tmp_path):
    recipe = filled("x", 1 << 27, 1 << 27, 0) + ints("axis", 2, shape=[]) + operation("CUMSUM", "x axis", "sums")
    recipe += operation("Softmax", "sums", "soft") + operation("Concatenation", "soft x", "z", "options { axis: 2 }")
    circleopt.chef(recipe + operation("Rank", "z", "y") + 'output: "y"').save(tmp_path / "empty.circle")
    done = capped_command("run empty.circle", tmp_path)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (operation("VAR_HANDLE", "", "x"), "a RESOURCE has no zero"),
        (ints("any", 1, shape=[]) + operation("FlexTensorListReserve", "any any", "x"), "cannot give a VARIANT"),
    ],
)
def test_a_handle_cannot_be_made_up(source, cause):
    kind = cause.split()[1] if "RESOURCE" in cause else "VARIANT"
    model = circleopt.chef(
        source + f'operand {{ name: "y" type: {kind} shape {{ }} }}' + operation("ZerosLike", "x", "y")
    )
    with pytest.raises(Error, match=cause):
        Interpreter(model).run([])


# Each would take minutes or more. Zeros that nobody writes to take no memory.
LONG_WORK = {
    "loop": "circleopt.limits.loop_iterations = 1 << 60; model, inputs = endless_loop(), zeros(())",
    "matmul": """
        model = make(lambda b, x: b.op("FULLY_CONNECTED", x, b.constant(zeros((2048, 2048))), None), x=[65536, 2048])
        inputs, variant = zeros((65536, 2048)), "reference"
    """,
    "GRU": """
        def gru(b, x):
            weights, recurrent, state = (b.constant(zeros(shape)) for shape in [(3072, 1), (3072, 1024), (1, 1024)])
            return b.op("GRU", x, weights, None, recurrent, None, state)
        model, inputs = make(gru, x=[1 << 22, 1, 1]), zeros((1 << 22, 1, 1))
    """,
    "reductions": """
        model = make(lambda b, x: [b.op("SUM", x, b.constant(np.int32([0]))) for _ in range(1000)], x=[1 << 26])
        inputs = zeros(1 << 26)
    """,
}


@pytest.mark.parametrize("kind", LONG_WORK)
def test_ctrl_c_stops_long_work(tmp_path, kind):
    code = f"""
        import numpy as np
        from textwrap import dedent
        from helpers.small_models import endless_loop, make
        variant, zeros = None, lambda shape: np.zeros(shape, np.float32)
        exec(dedent({LONG_WORK[kind]!r}))
        interpreter = circleopt.Interpreter(model, variant=variant)
        signal.signal(signal.SIGPROF, signal.default_int_handler)  # Ctrl-C, once the work is surely under way
        signal.setitimer(signal.ITIMER_PROF, 0.2)
        try:
            interpreter.run(inputs)
        except KeyboardInterrupt:
            print("stopped")
    """
    done = capped(code, tmp_path)
    assert (done.returncode, done.stdout, done.stderr) == (0, "stopped\n", "")


@pytest.mark.parametrize("sequences", [False, True])
def test_a_gru_that_runs_in_pieces_carries_its_state(sequences):
    """One long call against two that are each short enough to run whole."""
    rng = np.random.default_rng(0)
    weights, recurrent = (rng.normal(0, 0.02, (1536, depth)).astype("f4") for depth in (4, 512))

    def gru(b, x, h):
        return b.op("GRU", x, b.constant(weights), None, b.constant(recurrent), None, h, return_sequences=sequences)

    interpreter = Interpreter(make(gru, x=[None, None, 4], h=[None, 512]))
    x, h = rng.normal(size=(3, 2000, 4)).astype("f4"), rng.normal(size=(2000, 512)).astype("f4")
    (whole,) = interpreter.run([x, h])
    halves = [interpreter.run([x[:, rows], h[rows]])[0] for rows in (slice(1000), slice(1000, None))]
    np.testing.assert_allclose(whole, np.concatenate(halves, axis=1), atol=1e-5)
