"""Rule files."""

import json

import pytest

import circleopt

RECIPE = """
operand { name: "x" type: FLOAT32 shape { dim: [-1, 4, 4, 2] } }
operand { name: "net/filter" type: FLOAT32 shape { dim: [2, 1, 1, 2] } filler { tag: "gaussian" arg: [0, 1] } }
operand { name: "filter_1" type: FLOAT16 shape { dim: [1, 1, 1, 2] } filler { tag: "gaussian" arg: [0, 1] } }
operand { name: "größe (x)" type: INT8 shape { } }
operation { type: "Conv2D" input: ["x", "net/filter", ""] output: "a" }
operation { type: "Dequantize" input: "filter_1" output: "w" }
operation { type: "DepthwiseConv2D" input: ["a", "w", ""] output: "b" version: 2 }
operand { name: "y" type: FLOAT32 shape { dim: [-1, 4, 4, 2] } }
operation { type: "Custom" custom_code: "Erf" input: "b" output: "y" }
input: ["x", "größe (x)"] output: "y"
graph {
  operand { name: "p" type: FLOAT32 shape { dim: [1, 1, 1, 1] } }
  operation { type: "Conv2D" input: ["p", "p", ""] output: "q" } input: "p" output: "q"
}
"""


@pytest.fixture(scope="module")
def model():
    return circleopt.chef(RECIPE)


@pytest.mark.parametrize(
    ("call", "right", "wrong"),
    [
        ("verify_file_format", 1, 0),
        ("op_count CONV_2D", 2, 3),
        ("op_count conv_2d", 2, 0),
        ("op_count ADD", 0, 1),
        ("op_count 'CUSTOM(Erf)'", 1, 0),
        ("op_count CUSTOM(Erf)", 1, 0),
        ("op_count Erf", 1, 0),
        ("op_count CUSTOM", 1, 0),
        ("all_op_count", 5, 4),
        ("subgraph_count", 2, 1),
        ("const_count filter", 1, 2),
        ("const_count", 2, 1),
        ("op_version DEPTHWISE_CONV_2D", 2, 1),
        ("tensor_shape b", "[-1,4,4,2]", "[1,4,4,2]"),
        ("tensor_shape q", "[1, 1, 1, 1]", "[1]"),
        ('tensor_shape "größe (x)"', "[]", "[1]"),
        ("tensor_dtype filter_1", "FLOAT16", "FLOAT32"),
        ("conv2d_weight_not_constant", 2, 0),
        ("op_count DEQUANTIZE", "$(op_count CUSTOM)", "$(all_op_count)"),
    ],
)
def test_functions(model, call, right, wrong):
    rules = "".join(f'RULE "R" $({call}) {sign} {value}\n' for sign in ("'='", "'!='") for value in (right, wrong))
    result = circleopt.check(model, rules)
    assert [verdict.ok for verdict in result.verdicts] == [True, False, False, True]
    assert not result and not result.warnings


@pytest.mark.parametrize(("sign", "want"), [("<", [0, 0, 1]), ("<=", [0, 1, 1]), (">", [1, 0, 0]), (">=", [1, 1, 0])])
def test_relations_compare_numbers(model, sign, want):
    rules = "\n".join(f"RULE R $(all_op_count) '{sign}' {value}" for value in (4, 5, 10))
    assert [verdict.ok for verdict in circleopt.check(model, rules).verdicts] == want


def test_file_size_is_the_files(model, tmp_path):
    path = tmp_path / "padded.tflite"
    path.write_bytes(model.to_bytes() + bytes(7))
    assert circleopt.check(model, f"RULE R $(file_size) = {len(model.to_bytes())}").ok
    assert circleopt.check(path, f"RULE R $(file_size) = {path.stat().st_size}").ok


@pytest.mark.parametrize("call", ["tensor_shape yy) != [1]", "op_version ADD) != 1"])
def test_a_rule_about_nothing_fails(model, call):
    (verdict,) = circleopt.check(model, f"RULE R $({call}").failed
    assert " no " in verdict.found


def test_a_misspelt_operator_draws_a_warning(model):
    result = circleopt.check(model, "\nRULE R $(op_count MINUMUM) = 0")
    assert result.ok
    assert result.warnings[0].startswith("<rules>:2: ") and result.warnings[0].endswith("did you mean 'MINIMUM'?")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_files_as_people_save_them(model, encoding, end):
    lines = [
        "# één",
        "",
        "RULE\t\"größe\"\t$( tensor_dtype 'größe (x)' )\t'='\tINT8 # so",
        "  RULE B $(all_op_count) = 4",
    ]
    verdicts = circleopt.check(model, end.join(lines).encode(encoding)).verdicts
    assert [(v.name, v.line, v.found, v.ok) for v in verdicts] == [("größe", 3, "INT8", True), ("B", 4, "5", False)]


@pytest.mark.parametrize(
    ("marked", "cause"),
    [
        ("@# only a comment", "there is no RULE"),
        ("@echo hello", "a line starts with RULE"),
        ("RULE @$(all_op_count) = 1", "expected the rule's name"),
        ("RULE R $(@op_cuont ADD) = 1", "did you mean 'op_count'?"),
        ("RULE R $(@op_count) = 1", "needs a name"),
        ("RULE R $(all_op_count @ADD) = 1", "takes no argument"),
        ("RULE R $(op_count ADD @= 1", "expected ')'"),
        ("RULE R $(op_count ADD) @'=>' 1", "there is no relation '=>'"),
        ("RULE R $(op_count ADD) '='@", "expected a value, not end of the line"),
        ("RULE R $(op_count ADD) != @one", "'one' is not an integer"),
        ("RULE R $(op_count ADD) = 1 @2", "expected the end of the line"),
        ("RULE R $(tensor_dtype x) != @FLOAT", "there is no TensorType"),
        ("RULE R $(tensor_shape x) != @[1,,2]", "not an integer"),
        ("RULE R $(tensor_shape x) @< [1]", "no order"),
        ('RULE @"R $(all_op_count) = 1', "no closing quote"),
    ],
)
def test_a_mistake_has_a_place_and_a_cause(model, marked, cause):
    with pytest.raises(circleopt.Error) as caught:
        circleopt.check(model, marked.replace("@", "") + "\n")
    assert str(caught.value).startswith(f"<rules>:1:{marked.index('@') + 1}: ")
    assert cause in str(caught.value)


def test_the_command(model, cli, tmp_path):
    path, rules = tmp_path / "a.circle", tmp_path / "a.rule"
    model.save(path)
    rules.write_text("RULE \"GOOD\" $(op_count CONV_2D) '=' 2\n")
    assert cli("check", path, rules).status == 0
    rules.write_text("RULE \"BAD\x1b[2J\" $(op_count CONV_2D) '=' 0\n")
    failed = cli("check", path, rules)
    assert failed.status == 1 and "FAILED BAD\\x1b[2J: op_count CONV_2D = 0 (found: 2)" in failed.out
    assert json.loads(cli("check", path, rules, "--json").out)["rules"][0]["found"] == "2"
    assert cli("check", path, tmp_path / "missing.rule").status == 2
    assert cli("check", rules, path).status == 2
