"""Recipes to models. What the chef makes is read back with the format's official bindings, or run on LiteRT."""

import re

import numpy as np
import pytest
from ai_edge_litert import interpreter as litert
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers

import circleopt
from circleopt.recipes import RecipeWarning

ADD = """# Two inputs, één sum.
operand { name: "größe/入力" type: FLOAT32 shape { dim: 1 dim: 2 } }
operand {
  name: "b"
  type: FLOAT32
  shape { dim: 2 }
  filler { tag: "explicit" arg: "1.5" arg: "-2" }
}
operand { name: "sum😀" type: FLOAT32 shape { dim: 1 dim: 2 } }
operation { type: "Add" input: "größe/入力" input: "b" output: "sum😀" add_options { activation: RELU } }
input: "größe/入力"
output: "sum😀"
"""
X = 'operand { name: "x" type: FLOAT32 shape { dim: [1, 4, 4, 2] } } input: "x"\n'
Y = 'operand { name: "y" type: FLOAT32 shape { } }\n'


def official(recipe, seed=0):
    return schema.ModelT.InitFromPackedBuf(circleopt.chef(recipe, seed).to_bytes("tflite"), 0)


def constant(kind, dims, filler, more=""):
    return f'operand {{ name: "c" type: {kind} shape {{ dim: {dims} }} filler {{ {filler} }} {more} }} output: "c"'


def data_of(recipe, seed=0, index=0):
    model = official(recipe, seed)
    return bytes(model.buffers[model.subgraphs[0].tensors[index].buffer].data)


def on_litert(recipe, *inputs):
    kernels = litert.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    lite = litert.Interpreter(model_content=circleopt.chef(recipe).to_bytes(), experimental_op_resolver_type=kernels)
    lite.allocate_tensors()
    for detail, value in zip(lite.get_input_details(), inputs, strict=True):
        lite.set_tensor(detail["index"], value)
    lite.invoke()
    return [lite.get_tensor(detail["index"]).tolist() for detail in lite.get_output_details()]


def test_a_recipe_runs_on_litert():
    assert on_litert(ADD, np.float32([[1, 1]])) == [[[2.5, 0]]]
    assert [t.name.decode() for t in official(ADD).subgraphs[0].tensors] == ["größe/入力", "b", "sum😀"]


FORMS = {
    "bom": ADD.encode("utf-8-sig"),
    "crlf": ADD.replace("\n", "\r\n").encode(),
    "cr": ADD.replace("\n", "\r").encode(),
    "utf16le": ADD.replace("\n", "\r\n").encode("utf-16"),
    "utf16be": ("\ufeff" + ADD).encode("utf-16-be"),
    "tabs": ADD.replace(" ", "\t").encode(),
    "no-break spaces": ADD.replace(" ", "\xa0").encode(),
    "no final newline": ADD.rstrip().encode(),
    "ends in a comment": (ADD + "# end").encode(),
    "latin-1 comment": b"# gr\xf6\xdfe\n" + ADD.encode(),
    "single quotes": ADD.replace('"', "'").encode(),
    "colons and angles": ADD.replace(" {", ": <").replace("}", ">").encode(),
    "separators": ADD.replace("FLOAT32", "FLOAT32,").replace("}\n", "};\n").encode(),
    "lists": ADD.replace("dim: 1 dim: 2", "dim: [1, 2]").replace('"1.5" arg: "-2"', "[1.5f, -2e0]").encode(),
    "escapes": ADD.replace("größe", r"gr\303\xb6" '" "' r"\u00dfe").replace("😀", r"\U0001F600").encode(),
    "schema names": ADD.replace('"Add"', '"ADD"').replace("activation: RELU", "fused_activation_function: 1").encode(),
    "plain options": ADD.replace("add_options", "options").encode(),
    "inferred": re.sub(r'operand { name: "sum.*', "", ADD).encode(),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_way_to_write_it_gives_the_same_model(form, tmp_path):
    path = tmp_path / "{rézept}.recipe"
    path.write_bytes(FORMS[form])
    assert circleopt.chef(path).to_bytes() == circleopt.chef(str(path)).to_bytes() == circleopt.chef(ADD).to_bytes()


@pytest.mark.parametrize(
    ("kind", "dims", "filler", "want"),
    [
        ("FLOAT32", [4], 'tag: "explicit" arg: ["0.1", "-inf", "1e-45"]', np.float32([0.1, -np.inf, 1e-45, 0])),
        ("FLOAT32", [], 'tag: "constant" arg: "-0.0f"', np.float32(-0.0)),
        ("FLOAT32", [], 'tag: "constant" arg: "1e-60"', np.float32(0)),
        ("FLOAT32", [], 'tag: "constant" arg: "-nan(0x1)"', np.uint32(0xFF800001)),
        ("FLOAT16", [2], 'tag: "explicit" arg: [0.1, 65504]', np.float16([0.1, 65504])),
        ("BFLOAT16", [1], 'tag: "explicit" arg: 1.5', np.uint16(0x3FC0)),
        ("FLOAT64", [2], 'tag: "constant" arg: 0.1', np.float64([0.1, 0.1])),
        ("COMPLEX64", [1], 'tag: "explicit" arg: [1, -2]', np.complex64([1 - 2j])),
        ("INT64", [2], f'tag: "explicit" arg: [{-(2**63)}, {2**63 - 1}]', np.int64([-(2**63), 2**63 - 1])),
        ("UINT64", [1], f'tag: "explicit" arg: {2**64 - 1}', np.uint64(2**64 - 1)),
        ("INT8", [3], 'tag: "explicit" arg: ["-128", "2.0", "0x7f"]', np.int8([-128, 2, 127])),
        ("INT4", [3], 'tag: "explicit" arg: [-8, 7, -1]', np.uint8([0x78, 0x0F])),
        ("BOOL", [3], 'tag: "explicit" arg: ["T", "false", "1"]', np.uint8([1, 0, 1])),
        ("UINT8", [2], r'tag: "bytes" arg: "\001\xff"', np.uint8([1, 255])),
        ("UINT8", [2], 'tag: "gaussian" arg: [1000, 1]', np.uint8([255, 255])),
        ("INT16", [1], 'tag: "gaussian" arg: [-1e9, 1]', np.int16([-32768])),
        ("STRING", [2], 'tag: "explicit" arg: "abcd"', np.int32([2, 16, 20, 20, 0x64636261])),
    ],
)
def test_fillers(kind, dims, filler, want):
    assert data_of(constant(kind, dims, filler)) == want.tobytes()


def test_gaussian_is_normal_and_repeats():
    recipe = constant("FLOAT32", [20000], 'tag: "gaussian" arg: ["3", "0.5"]')
    values = np.frombuffer(data_of(recipe), np.float32)
    assert (values.mean(), values.std()) == pytest.approx((3, 0.5), abs=0.02)
    assert np.mean(np.abs(values - 3) < 0.5) == pytest.approx(0.683, abs=0.015)
    assert data_of(recipe) != data_of(recipe, seed=1)
    twin_first = recipe.replace('"c"', '"d"') + recipe
    assert data_of(twin_first, index=1) == data_of(recipe) != data_of(twin_first, index=0)


@pytest.mark.parametrize(
    ("quant", "least"), [("", -128), ("scale: 1 zero_point: 3", -128), ("scale: 1 zero_point: 0", -127)]
)
def test_random_symmetric_weights_avoid_minus_128(quant, least):
    assert (
        data_of(constant("INT8", [1], 'tag: "gaussian" arg: [-999, 1]', f"quant {{ {quant} }}"))
        == np.int8(least).tobytes()
    )


def test_constant_with_several_values_takes_the_first_and_warns():
    with pytest.warns(RecipeWarning, match="<recipe>:1:.*is 'explicit' meant"):
        assert data_of(constant("INT8", [2], 'tag: "constant" arg: [4, 5]')) == b"\4\4"


@pytest.mark.parametrize(
    ("kind", "want"),
    [
        ("AveragePool2D", {"padding": 1, "strideW": 1, "strideH": 1, "filterWidth": 1, "filterHeight": 1}),
        ("DepthwiseConv2D", {"padding": 1, "depthMultiplier": 1, "dilationWFactor": 1}),
        ("CONV_3D", {"padding": 1, "strideD": 1}),
        ("ArgMax", {"outputType": schema.TensorType.INT64}),
        ("Shape", {"outType": schema.TensorType.INT32}),
        ("LeakyRelu", {"alpha": np.float32(0.2)}),
        ("OneHot", {"axis": -1}),
        ("Softmax", {"beta": 0}),
        ("Add", {"potScaleInt16": True}),
    ],
)
def test_defaults_are_the_recipes_own(kind, want):
    recipe = X + Y + f'operation {{ type: "{kind}" input: "x" output: "y" }}'
    assert want.items() <= vars(official(recipe).subgraphs[0].operators[0].builtinOptions).items()


@pytest.mark.parametrize(
    ("fields", "want"),
    [
        ('custom_code: "Erf"', {"T": 0}),
        (
            'custom_code: "MatMul" matmul_options { transpose_b: true }',
            {"T": 0, "transpose_a": False, "transpose_b": True},
        ),
        (
            'custom_code: "MaxPoolWithArgmax" '
            "max_pool_with_argmax_options { filter_width: 3 stride_h: 2 padding: SAME }",
            {"T": 0, "Targmax": 4, "ksize": [1, 1, 3, 1], "strides": [1, 2, 1, 1], "padding": "SAME"}
            | {"include_batch_in_index": False},
        ),
        (
            'custom_code: "Mine" custom_options { n: -2 gain: 0.5 mode: "fast" on: true size: [7] T: INT8 }',
            {"n": -2, "gain": 0.5, "mode": "fast", "on": True, "size": [7], "T": 9},
        ),
    ],
)
def test_custom_options(fields, want):
    recipe = X + Y + f'operation {{ type: "Custom" {fields} input: "x" output: "y" }}'
    assert flexbuffers.Loads(bytes(official(recipe).subgraphs[0].operators[0].customOptions)) == want


def test_make_sparse_runs_on_litert():
    recipe = """
    operand { name: "s" type: FLOAT32 shape { dim: [2, 3] } make_sparse: true
              filler { tag: "explicit" arg: [0, 5, 0, 7] } }
    operation { type: "Densify" input: "s" output: "d" } output: "d"
    """
    assert data_of(recipe) == np.float32([5, 7]).tobytes()
    assert on_litert(recipe) == [[[0, 5, 0], [7, 0, 0]]]


LOOP = """
operand { name: "n" type: INT32 shape { } }
operation { type: "While" input: "n" output: "m" options { body_subgraph_index: "body" cond_subgraph_index: 1 } }
input: "n" output: "m"
signature_def { signature_key: "go" inputs { name: "start" tensor: "n" } outputs { name: "end" tensor_index: 1 } }
graph {
  operand { name: "i" type: INT32 shape { } }
  operand { name: "limit" type: INT32 shape { } filler { tag: "constant" arg: 100 } }
  operation { type: "Less" input: ["i", "limit"] output: "more" } input: "i" output: "more"
}
graph {
  name: "body" operand { name: "i" type: INT32 shape { } }
  operation { type: "Add" input: ["i", "i"] output: "twice" } input: "i" output: "twice"
}
"""


def test_subgraphs_and_signatures_run_on_litert():
    runner = litert.Interpreter(model_content=circleopt.chef(LOOP).to_bytes("tflite")).get_signature_runner("go")
    assert runner(start=np.array(3, np.int32)) == {"end": 192}


def test_outputs_are_inferred_and_what_is_stated_stays():
    recipe = """
    operand { name: "x" type: FLOAT32 shape { dim: [-1, 6] } } input: "x"
    operand { name: "axis" type: INT32 shape { } filler { tag: "constant" arg: 1 } }
    operand { name: "q" type: INT8 quant { scale: 0.5 zero_point: 0 } }
    operand { name: "wrong" type: FLOAT32 shape { dim: 9 } }
    operation { type: "Split" input: ["axis", "x"] output: ["a", "b"] options { num_splits: 2 } }
    operation { type: "Less" input: ["a", "b"] output: "less" }
    operation { type: "Cast" input: "less" output: "n" options { in_data_type: BOOL out_data_type: INT32 } }
    operation { type: "Quantize" input: "a" output: "q" }
    operation { type: "Neg" input: "a" output: "wrong" }
    """
    tensors = {t.name.decode(): t for t in official(recipe).subgraphs[0].tensors}
    kinds = schema.TensorType
    for name, kind in {"b": kinds.FLOAT32, "less": kinds.BOOL, "n": kinds.INT32, "q": kinds.INT8}.items():
        tensor = tensors[name]
        assert (tensor.type, list(tensor.shape), list(tensor.shapeSignature)) == (kind, [1, 3], [-1, 3])
    assert list(tensors["wrong"].shape) == [9]


def test_a_stated_output_that_cannot_be_completed_draws_a_warning():
    with pytest.warns(RecipeWarning, match="<recipe>:2:17: what 'y' leaves out cannot be inferred"):
        circleopt.chef(X + 'operand { name: "y" type: INT8 } operation { type: "Neg" input: "x" output: "y" }')


def test_a_long_chain_is_inferred():
    chain = "".join(
        f'operation {{ type: "Neg" input: "x{"" if i == 0 else i}" output: "x{i + 1}" }}' for i in range(20000)
    )
    assert circleopt.chef(X + chain + 'output: "x20000"').outputs[0].shape == (1, 4, 4, 2)


# The place is marked with @.
MISTAKES = [
    ('@operant { name: "a" }', "a recipe has no field 'operant'; did you mean 'operand'?"),
    ('operand { name: "é" @shap { } }', "'operand' has no field 'shap'; did you mean 'shape'?"),
    ('operand { name: "a" type: @FLAOT32 }', "did you mean 'FLOAT32'?"),
    ('operand { name: "a" type: INT8 type: @INT8 }', "'type' is given more than once"),
    ("operand { name: @a }", "a string needs quotes"),
    ('operand { name: @"a }\n', "no closing quote"),
    ("operand { name: @“a” }", "use straight quotes"),
    ('operand { name: "a@\\q" }', "escape"),
    ("operand { @name: type: INT8 }", "'name' has no value"),
    ('@operand { name: "a"\n', "this 'operand' has no closing '}'"),
    ('operand { name: "a"\n@operation { } }', "is a '}' missing"),
    ('operand { name: "a" } @}', "expected the name of a field, not '}'"),
    ("@operand { type: INT8 }", "this 'operand' has no 'name'"),
    ('operand { name: @"x" }', "there is already an operand 'x'"),
    ('operand { name: "a" shape: @3 }', "takes fields in braces"),
    ('operand { name: "a" shape { dim: @2.5 } }', "'2.5' is not an integer"),
    ('operand { name: "a" shape { dim: @010 } }', "octal"),
    ('operand { name: "a" shape { dim: @-2 } }', "a dimension is 0 or more"),
    ('operand { name: "a" shape { dim: @4294967296 } }', "outside the range"),
    ('operand { name: "a" shape { dim: [1 @2] } }', "expected ',' or ']'"),
    (f'operand {{ name: "a" @shape {{ dim: {[1] * 33} }} }}', "the limit `rank` is 32"),
    (constant("INT8", [1], 'tag: @"gausian"'), "did you mean 'gaussian'?"),
    (constant("UINT8", [1], 'tag: "explicit" arg: @"256"'), "outside the range 0 to 255"),
    (constant("FLOAT16", [1], 'tag: "explicit" arg: @"1e5"'), "outside the range of FLOAT16"),
    (constant("FLOAT32", [1], 'tag: "explicit" arg: @"1,5"'), "'1,5' is not a number"),
    (constant("INT8", [2], 'tag: "explicit" arg: [1, 2, @3]'), "there are 3 values, and INT8 [2] holds 2"),
    (constant("INT8", [2], 'tag: "gaussian" arg: 1').replace("filler", "@filler"), "needs two args"),
    (constant("INT32", [2], 'tag: "bytes" arg: "abc"').replace("filler", "@filler"), "gives 3 bytes"),
    (constant("FLOAT32", [10**5] * 2, 'tag: "explicit"').replace("filler", "@filler"), "limit `tensor_bytes`"),
    (constant("STRING", [10**5] * 2, 'tag: "explicit"').replace("filler", "@filler"), "limit `tensor_bytes`"),
    ('operation { type: @"Conv2E" }', "there is no operator 'Conv2E'; did you mean 'Conv2D'?"),
    ('operation { @tpye: "Add" }', "did you mean 'type'?"),
    (
        constant("INT8", [1], 'tag: "explicit" arg: 1', "buffer: 1").replace('"c"', '"b"')
        + constant("INT8", [1], 'tag: "explicit" arg: 2', "buffer: @1"),
        "has other data",
    ),
    ('operand { name: "a" buffer: @1 }', "needs a filler"),
    ('operation { type: "Neg" input: "y" output: @"y" }', "is read before"),
    ('operation { type: "Neg" input: @"xx" }', "no operand 'xx'; did you mean 'x'?"),
    ('operation { type: "Conv2D" @conv2d_option { } }', "did you mean 'conv2d_options'?"),
    ('operation { type: "Conv2D" options { @strid_w: 2 } }', "did you mean 'stride_w'?"),
    ('operation { type: "Conv2D" options { padding: @SANE } }', "did you mean 'SAME'?"),
    ('operation { type: "Conv2D" options { @stride_w: 9999999999 } }', "cannot hold"),
    ('operation { type: "Add" @mul_options { activation: RELU } }', "not for ADD, which takes 'add_options'"),
    ('operation { type: "If" options { then_subgraph_index: @1 } }', "there is no subgraph 1"),
    ('@operation { type: "While" }', "has no 'cond_subgraph_index'"),
    ('@operation { type: "Custom" }', "has no 'custom_code'"),
    (
        'operation { type: "Neg" input: "y" output: "z" }\noperation { type: "Neg" input: "x" output: @"y" }',
        "is read before",
    ),
    (
        'operation { type: "Neg" input: "x" output: "y" }\noperation { type: "Neg" input: "x" output: @"y" }',
        "already the output",
    ),
    ('operation { type: "Add" input: "x" output: @"y" }', "the type and shape of 'y' cannot be inferred: "),
    ('operation { type: "Custom" custom_code: "Mine" input: "x" output: @"y" }', "cannot be inferred"),
    ('signature_def { inputs { name: "a" tensor_index: @1 } }', "there is no operand 1"),
    ("a { " * 32 + "a @{" * 1 + " a {" * 100000, "the limit `recipe_depth`"),
]


@pytest.mark.parametrize(("marked", "cause"), MISTAKES, ids=lambda value: value[:30])
def test_a_mistake_has_a_place_and_a_cause(marked, cause, tmp_path):
    lines = (X + marked).split("@")[0].split("\n")
    path = tmp_path / "bad.recipe"
    path.write_bytes((X + marked).replace("@", "").replace("\n", "\r\n").encode("utf-8-sig"))
    with pytest.raises(circleopt.Error) as caught:
        circleopt.chef(path)
    assert str(caught.value).startswith(f"{path}:{len(lines)}:{len(lines[-1]) + 1}: ")
    assert cause in str(caught.value)


@pytest.mark.parametrize(
    ("recipe", "cause"),
    [
        ("# nothing\n", "the recipe is empty"),
        (ADD.encode("utf-16-le"), "not UTF-8 text"),
        ('operand { name: "größe" }'.encode("cp1252"), "1:20: the byte .xf6 is not UTF-8"),
        (b"\x1c\0\0\0TFL3", "this is a model"),
        ("missing.recipe", "missing.recipe"),
        (7, "must be text or a path"),
        (LOOP.replace('"body" cond', "0 cond"), ":3:1: subgraph 0 calls itself"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_what_is_no_recipe(recipe, cause):
    with pytest.raises(circleopt.Error, match=cause):
        circleopt.chef(recipe)


def test_all_constants_together_are_limited():
    circleopt.limits.memory_bytes = 100
    one = constant("FLOAT32", [20], 'tag: "constant" arg: 1')
    circleopt.chef(one)
    with pytest.raises(circleopt.Error, match="limit `memory_bytes`"):
        circleopt.chef(one + one.replace('"c"', '"d"'))


def test_damaged_recipes_give_errors_only():
    rng = np.random.default_rng(0)
    words = re.findall(r'"[^"]*"|\w+|\S', LOOP)
    refused = 0
    for _ in range(1000):
        damaged = list(words)
        damaged[rng.integers(len(words))] = rng.choice([*words, "", "\\", '"', "-1"])
        try:
            circleopt.chef(" ".join(damaged))
        except circleopt.Error as error:
            assert re.match(r"<recipe>:1:\d+: ", str(error))
            refused += 1
    assert 500 < refused < 1000


def test_the_command(cli, tmp_path):
    recipe, model, back = tmp_path / "a.recipe", tmp_path / "a.circle", tmp_path / "b.recipe"
    recipe.write_text(constant("FLOAT32", [9], 'tag: "gaussian" arg: [0, 1]'))
    assert cli("chef", recipe, model, "--seed", 5).status == 0
    assert model.read_bytes() == circleopt.chef(recipe, seed=5).to_bytes("circle")
    assert cli("chef", "--reverse", model, back).status == 0
    assert circleopt.chef(back).to_bytes() == model.read_bytes()
    assert '"gaussian"' in cli("chef", "--reverse", model, "-", "--gaussian-above", 8).out

    recipe.write_text("operand {\n  nam: 1 }")
    failed = cli("chef", recipe, model)
    assert failed.status == 2 and f"{recipe}:2:3: " in failed.err
    assert circleopt.load(model).format == "circle"


def test_the_command_never_overwrites_a_model_with_text(cli, tmp_path):
    model = tmp_path / "a.tflite"
    circleopt.chef(ADD).save(model)
    assert cli("chef", "--reverse", model, model).status == 2
    assert model.read_bytes() == circleopt.chef(ADD).to_bytes()
