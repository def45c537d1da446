"""The runner of cases: each of its checks must be able to fail. The passes here are wrong on purpose."""

import subprocess
import sys

import numpy as np
import pytest

import circleopt
from circleopt._optimize.python_passes import register_pass, unregister_pass
from circleopt.testing import find_cases, run_case
from helpers import fake_runtimes

RECIPE = """
operand { name: "x" type: FLOAT32 shape { dim: [1, 8] } }
operation { type: "Neg" input: "x" output: "a" }
operation { type: "Neg" input: "a" output: "b" }
operation { type: "Tanh" input: "b" output: "y" }
input: "x" output: "y"
"""
RULE = "RULE \"GONE\" $(op_count NEG) '=' 0"


def skip_negations(model, context, count=2):
    negations = [op for op in model.operators if op.code == "NEG"]
    if len(negations) == 2:
        negations[1].output.replace_with(negations[2 - count].inputs[0])
        model.main.remove_unused()
        context.changed("dropped negations")


def rename_output(model, context):
    skip_negations(model, context)
    model.outputs[0].name = "z"


def refuse(model, context):
    raise circleopt.Error("it cannot be done")


PASSES = {
    "good": (skip_negations, "keeps_values"),
    "wrong": (lambda model, context: skip_negations(model, context, 1), "keeps_values"),
    "lossy": (lambda model, context: skip_negations(model, context, 1), "changes_values"),
    "renames": (rename_output, "keeps_values"),
    "may_rename": (rename_output, "changes_interface"),
    "shy": (lambda model, context: context.declined("it is too hard"), "keeps_values"),
    "warns": (lambda model, context: context.warn("mind the gap"), "keeps_values"),
    "refuses": (refuse, "keeps_values"),
}


@pytest.fixture
def case(tmp_path):
    for name, (function, effect) in PASSES.items():
        register_pass(name, effect=effect)(function)

    def write(flags, rule=None, recipe=RECIPE):
        for suffix, text in {"recipe": recipe, "flags": flags, "rule": rule}.items():
            if text is not None:
                (tmp_path / f"test.{suffix}").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
        return tmp_path

    yield write
    for name in PASSES:
        unregister_pass(name)


@pytest.mark.parametrize(
    "flags",
    [
        "# why\n--good  # this one\nchanged: dropped",
        "--good --shy --warns\ndeclined: too hard\nchanged: good\nwarning: the gap",
        "--shy\ndeclined: too hard",
        "--warns\nunchanged: no candidate",
        "--lossy",
        "--may-rename",
        "--wrong\ntolerance: 2.5",
        "--wrong\nrange: 0 1e-6\ntolerance: 1e-4",
    ],
)
def test_cases_that_hold(case, flags):
    assert run_case(case(flags)).litert_agreed


@pytest.mark.parametrize(
    ("flags", "rule", "failure"),
    [
        ("--wrong", None, "the pass at fault is wrong"),
        ("--wrong", RULE, "FAILED GONE"),
        ("--lossy\ncompare: yes", None, "the values differ"),
        ("--good", RULE.replace("NEG", "NEGG"), "did you mean 'NEG'"),
        ("--good", "# none", "there is no RULE"),
        ("--renames", RULE, "the interface changed"),
        ("--shy", None, "nothing changed"),
        ("", None, "nothing changed"),
        ("--shy\ndeclined: too easy", None, "the report lacks 'declined: too easy'"),
        ("--shy --good\ndeclined: too hard", None, "a near miss must leave the model as it was"),
        ("--good\nunchanged: surely", None, "a near miss must leave the model as it was"),
        ("--good\nchanged: other", None, "the report lacks 'changed: other'"),
        ("--good\nwarning: gap", None, "the report lacks 'warning: gap'"),
        ("--good\nerror: cannot", None, "an error was expected"),
        ("--refuses\nerror: another", None, "it cannot be done"),
        ("--goood", None, "test.flags: there is no flag '--goood'; did you mean '--good'"),
        ("--good\ndeclind: x", None, "test.flags:2: there is no expectation 'declind'; did you mean 'declined'"),
        ("--good\ndeclined:", None, "needs something after it"),
        ("--good\ncompare: no", None, "'no' and the reason"),
        ("--good\nrange: 1", None, "expected two numbers"),
        ("--good --plugin x.py", None, "a case cannot use --plugin"),
        (None, None, "test.flags"),
    ],
)
def test_cases_that_fail(case, flags, rule, failure):
    with pytest.raises(AssertionError, match=failure):
        run_case(case(flags, rule))


def test_an_expected_error(case):
    assert run_case(case("--refuses\nerror: cannot be done")).model is None


def test_given_samples_are_used(case):
    folder = case("--wrong")
    np.savez(folder / "test.npz", x=np.zeros((1, 8), np.float32))
    assert run_case(folder).report.comparison.samples == 1


def test_outputs_that_are_never_finite_prove_nothing(case):
    with pytest.raises(AssertionError, match="never finite"):
        run_case(case("--good\nrange: -2 -1", recipe=RECIPE.replace("Tanh", "Sqrt")))


def test_a_model_that_cannot_run_must_say_so(case):
    recipe = RECIPE.replace('"Tanh"', '"Custom" custom_code: "Mine"') + 'operand { name: "y" type: INT8 shape { } }'
    with pytest.raises(AssertionError, match="Mine"):
        run_case(case("--good", recipe=recipe))
    assert not run_case(case("--good\ncompare: no, there is no kernel", recipe=recipe)).litert_agreed


def test_litert_runs_both_models(case):
    pytest.importorskip("ai_edge_litert")
    result = run_case(case("--good"))
    assert result.litert_agreed and result.litert_agreed_after


@pytest.mark.parametrize(
    ("fake", "message"),
    [
        (fake_runtimes.always_five, "on the original model, our interpreter and LiteRT disagree"),
        (fake_runtimes.wrong_without_neg, "on the optimized model, our interpreter and LiteRT disagree"),
        (fake_runtimes.crashing, "dies of signal"),
    ],
)
def test_litert_is_a_second_opinion(case, monkeypatch, fake, message):
    fake_runtimes.install(monkeypatch, "litert", fake)
    with pytest.raises(AssertionError, match=message):
        run_case(case("--good"))
    assert not run_case(case("--good\nlitert: no, it is a fake")).litert_agreed


def test_the_pytest_plugin(tmp_path):
    recipe = RECIPE + 'graph { name: "dead" }'
    for name, count in {"deep/Right": 1, "Wrong": 2, "Flagless": 1}.items():
        (tmp_path / name).mkdir(parents=True)
        (tmp_path / name / "test.recipe").write_text(recipe)
        (tmp_path / name / "test.rule").write_text(f"RULE COUNT $(subgraph_count) = {count}")
        if name != "Flagless":
            (tmp_path / name / "test.flags").write_text("--remove_deadgraph")
    assert [folder.name for folder in find_cases(tmp_path)] == ["Flagless", "Wrong", "Right"]
    command = [sys.executable, "-m", "pytest", "-q", "-p", "circleopt.testing", "."]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert "2 failed, 1 passed" in done.stdout and "FAILED COUNT" in done.stdout
