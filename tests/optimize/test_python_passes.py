"""Passes written in Python, and --verify, for which they make faults to order."""

import numpy as np
import pytest

import circleopt
from circleopt import Decline, Error, Interpreter, PassError, VerificationError, optimize, register_pass, register_rule
from circleopt.pattern import constant, either, op
from helpers.small_models import chain, floats, make, named

pytestmark = pytest.mark.usefixtures("own_passes")


def codes(model):
    return [op.code for op in model.operators]


def doubling():
    @register_rule(op("MUL", "x", 2.0))
    def double_by_adding(match, b):
        """x * 2 is x + x."""
        return b.op("ADD", match["x"], match["x"])

    return double_by_adding


def test_a_rule_runs_on_a_copy_and_keeps_names():
    info, model = doubling(), chain()
    result = optimize(model, [info], verify=True)
    assert (codes(model), codes(result.model)) == (["MUL", "TANH", "ADD"], ["ADD", "TANH", "ADD"])
    assert [(event.pass_name, event.tensor) for event in result.report.changed] == [("double_by_adding", "scaled")]
    assert result.model.operators[0].output.name == "scaled"
    assert info.help == "x * 2 is x + x."
    assert "double_by_adding" in [known.name for known in circleopt.passes()]


def test_the_framework_commutes_and_declines_for_python_too():
    doubling()
    assert codes(optimize(make(lambda b, x: b.op("MUL", 2.0, x), x=[2]), "double-by-adding").model) == ["ADD"]
    fused = make(lambda b, x: b.op("MUL", x, 2.0, fused_activation_function="RELU"), x=[2])
    assert "RELU" in optimize(fused, ["double_by_adding"]).report.declined[0].message


def test_a_rule_may_decline_or_skip_and_leaves_nothing_behind():
    @register_rule(either(op("MUL", "x", constant("c")), op("TANH", "x")))
    def hesitant(match, b):
        b.op("ADD", match["x"], 5.0)
        return Decline(f"the factor is {match['c'].numpy()}") if "c" in match else None

    result = optimize(chain(), [hesitant])
    assert [event.message for event in result.report.declined] == ["the factor is 2.0"]
    assert result.model.to_bytes() == optimize(chain()).model.to_bytes()


def test_rules_reach_into_loops(res):
    @register_rule(op("TANH", "x").where(lambda tensor: tensor.type == "FLOAT32"))
    def tanh_by_sigmoid(match, b):
        return b.op("SUB", b.op("MUL", b.op("LOGISTIC", b.op("MUL", match["x"], 2.0)), 2.0), 1.0)

    result = optimize(circleopt.load(res / "models/keyword.tflite"), [tanh_by_sigmoid], verify=True)
    assert "TANH" not in codes(result.model)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda match, b: [b.op("NEG", match["x"]), 1 / 0], "ZeroDivisionError"),
        (lambda match, b: "x", "where a Tensor is needed"),
        (lambda match, b: [match["x"]] * 2, "2 values"),
        (lambda match, b: chain().inputs[0], "another subgraph or model"),
        (lambda match, b: match.root.subgraph.outputs[0], "not yet computed"),
        (lambda match, b: b.op("NEG", match.root.output), "not yet computed"),
        (lambda match, b: match.root.erase(), "may not edit"),
        (lambda match, b: circleopt.unregister_pass("faulty"), "while an optimization runs"),
    ],
)
def test_a_faulty_rule_is_named_and_leaves_the_model_as_it_was(body, message):
    register_rule(op("TANH", "x"), "faulty")(body)
    model = chain()
    with pytest.raises(PassError, match=f"the pass faulty failed.*{message}"):
        optimize(model, ["faulty"])
    assert model.to_bytes() == chain().to_bytes()


def test_what_a_rule_keeps_stays_safe():
    kept = []
    optimize(chain(), [register_rule(op("TANH", "x"), "keeper")(lambda match, b: kept.append((match, b)))])
    match, builder = kept[0]
    assert match["x"].name == "scaled"
    with pytest.raises(Error, match="only until the rule returns"):
        builder.constant(1.0)


def test_a_rule_that_undoes_itself_ends():
    register_rule(op("TANH", "x"), "restless")(lambda match, b: b.op("TANH", match["x"]))
    with pytest.raises(Error, match="restless"):
        optimize(chain(), ["restless"])


def test_registering_again_replaces_but_never_a_built_in_pass():
    doubling()
    register_rule(op("MUL"), "double_by_adding")(lambda match, b: None)
    assert not optimize(chain(), ["double_by_adding"]).report.changed
    with pytest.raises(Error, match="already"):
        register_pass("eliminate_dead_subgraph")(lambda model, context: None)
    with pytest.raises(Error, match="registered from Python"):
        circleopt.unregister_pass("eliminate_dead_subgraph")


def test_a_pass_over_the_whole_model():
    @register_pass(effect="changes_values")
    def clip(model, context):
        model.operators[0].set_options(fused_activation_function="RELU")
        context.warn("negative inputs are lost")

    result = optimize(chain(), [clip])
    assert Interpreter(result.model).run(floats([-1, -2, 0]))[0].tolist() == [[1, 1, 1]]
    assert "clip: edited the model (changes values)" in str(result.report)
    assert "negative inputs are lost" in str(result.report.warnings[0])


def test_a_pass_that_leaves_a_cycle_is_named():
    register_pass("knot")(lambda model, context: model.operators[0].set_input(0, model.outputs[0]))
    with pytest.raises(PassError, match=r"knot.*cycle"):
        optimize(chain(), ["knot"])


def long_chain():
    def layers(b, x):
        for index in range(9):
            x = named(b.op("SIN", b.op("MUL", x, 2.0)), f"layer{index}")
        return x

    return make(layers, x=[4])


def wrong_at(name):
    @register_rule(op("SIN", "x").where(lambda tensor: tensor.name == name))
    def careless(match, b):
        return b.op("COS", match["x"])

    return careless


@pytest.mark.parametrize("layer", ["layer0", "layer5", "layer8"])
def test_verify_names_the_change_at_fault(layer):
    samples = (x for x in [floats(1, 2, 3, 4)])
    with pytest.raises(VerificationError, match="the pass at fault is careless") as caught:
        optimize(long_chain(), [doubling(), wrong_at(layer)], verify=True, samples=samples)
    assert (caught.value.culprit.tensor, len(caught.value.report.changed)) == (layer, 10)
    assert not caught.value.report.comparison.ok


def test_a_pass_that_is_meant_to_change_values_excuses_no_other():
    @register_rule(op("MUL", "x", 2.0), effect="changes_values")
    def approximate(match, b):
        return b.op("MUL", match["x"], 2.1)

    report = optimize(long_chain(), [approximate], verify=True).report
    assert not report.comparison.ok
    assert report.verdict().startswith("differs") and "after approximate" in report.verdict()
    with pytest.raises(VerificationError, match="careless"):
        optimize(long_chain(), [approximate, wrong_at("layer3")], verify=True)


def test_verify_notices_a_changed_interface_unless_it_is_declared():
    def cut(model, context):
        model.main.outputs = [model.operators[1].output]

    with pytest.raises(VerificationError, match=r"order of its inputs.*at fault is cut"):
        optimize(chain(), [register_pass()(cut)], verify=True)
    assert optimize(chain(), [register_pass(effect="changes_interface")(cut)], verify=True).report.comparison.ok


def test_verify_notices_a_shape_that_was_fixed_unasked():
    narrow = register_pass("narrow")(lambda model, context: setattr(model.inputs[0], "shape", (1, 3)))
    with pytest.raises(VerificationError, match="narrow"):
        optimize(chain(shape=(None, 3)), [narrow], verify=True)


def test_verify_finds_a_fault_at_other_sizes_than_the_placeholder():
    @register_rule(op("SUM", "x"))
    def assumes_one_row(match, b):
        return b.reshape(b.slice(match["x"], 0, 0, 1), [3])

    with pytest.raises(VerificationError, match="assumes_one_row"):
        optimize(make(lambda b, x: b.op("SUM", x, [0]), x=[None, 3]), [assumes_one_row], verify=True)


def test_verify_never_passes_what_it_could_not_compute():
    with pytest.raises(Error, match=r"cannot verify.*Mine"):
        optimize(make(lambda b, x: b.op("CUSTOM(Mine)", x, like=x), x=[2]), verify=True)
    with pytest.raises(VerificationError, match=r"cannot verify.*NaN"):
        optimize(chain(np.nan), verify=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"passes": ["eliminate_dead_subgrap"]}, "did you mean 'eliminate_dead_subgraph'"),
        ({"passes": [3]}, "by its name"),
        ({"options": {"nothing": 1}}, "no pass has the option 'nothing'"),
        ({"level": 2}, "0 or 1"),
        ({"target": "npu"}, "tflite-micro"),
        ({"tolerance": 1}, "verify=True"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(Error, match=message):
        optimize(chain(), **arguments)
