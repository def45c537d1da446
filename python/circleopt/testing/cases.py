"""Finding cases, and running one."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .._compare.compare import compare
from .._core import Error, Model, load
from .._model.arrays import Array
from .._optimize.pipeline import Pipeline
from .._optimize.report import Report
from .._optimize.verification import verify_result
from .._run.generation import generate_samples
from .._run.interpreter import Interpreter
from .._run.runtimes import RUNTIMES
from .._run.samples import load_samples
from ..recipes import build_recipe, to_recipe
from ..rules import check
from .case_flags import CaseFlags, read_case_flags

_OURS_AND_LITERT = ("circleopt", "litert")


class CaseFailure(AssertionError):
    """What does not hold of a case."""


@dataclass
class CaseResult:
    """What a case that passed did. `model` and `report` are None if it expected an error."""

    original: Model
    """What the recipe builds."""
    model: Model | None = None
    """The optimized model, saved and loaded again."""
    report: Report | None = None
    """What the passes did."""
    litert_agreed: bool = False
    """Whether LiteRT computed our interpreter's values for the original. False if it was not asked, or refused."""
    litert_agreed_after: bool = False
    """The same for the optimized model."""


def find_cases(root: str | os.PathLike[str]) -> list[Path]:
    """The folders at any depth under `root` that hold a test.recipe or a test.flags."""
    if not Path(root).is_dir():
        raise Error(f"'{root}' is not a folder")
    return sorted({path.parent for name in ("test.recipe", "test.flags") for path in Path(root).rglob(name)})


def run_case(folder: str | os.PathLike[str], seed: int = 0) -> CaseResult:
    """Raises an AssertionError unless the case holds. `seed` is for the fillers and the generated inputs."""
    try:
        return _run(Path(folder), seed)
    except (Error, CaseFailure) as error:
        raise CaseFailure(f"{folder}: {error}") from None


def _require(holds: object, failure: str) -> None:
    if not holds:
        raise CaseFailure(failure)


def _run(folder: Path, seed: int) -> CaseResult:
    flags = read_case_flags(folder / "test.flags")
    built, recipe_warnings = build_recipe(folder / "test.recipe", seed)
    _require(not recipe_warnings, "\n".join(recipe_warnings))
    original = load(built.to_bytes())
    edited = original.copy()
    try:
        report = flags.pipeline.apply(edited)
        model = load(edited.to_bytes(flags.pipeline.format or "circle"))
    except Error as error:
        if flags.expected["error"] and all(text in str(error) for text in flags.expected["error"]):
            return CaseResult(original)
        raise
    _require(not flags.expected["error"], f"an error was expected, but optimizing worked:\n{report}")
    _check_report(flags, report)
    _check_change(flags, original, edited, report)
    if (folder / "test.rule").exists():
        verdicts = check(model, folder / "test.rule")
        _require(not verdicts.warnings, "\n".join(verdicts.warnings))
        _require(verdicts.ok, f"a rule fails:\n{verdicts}\n{report}\n{model}")
    if "changes_interface" not in report.effects.values():
        before, after = _interface(original), _interface(model)
        _require(before == after, f"the interface changed from\n{before}\nto\n{after}")
    if flags.compare is False:
        return CaseResult(original, model, report)

    samples = _samples(folder, flags, original, seed)
    _check_outputs_are_finite(original, samples)
    verify_result(original, model, flags.pipeline, report, samples, flags.tolerance, seed, "circleopt")
    if flags.compare or "changes_values" not in report.effects.values():
        _require(report.comparison, f"the values differ:\n{report.comparison}")
    result = CaseResult(original, model, report)
    if flags.litert and not RUNTIMES["litert"].missing():
        _ask_litert(result, flags, samples, seed)
    return result


def _check_report(flags: CaseFlags, report: Report) -> None:
    said = {
        "declined": [event.message for event in report.declined],
        "warning": [event.message for event in report.warnings],
        "changed": [text for event in report.changed for text in (event.pass_name, event.message)],
    }
    for kind, messages in said.items():
        for text in flags.expected[kind]:
            _require(any(text in message for message in messages), f"the report lacks '{kind}: {text}':\n{report}")


def _check_change(flags: CaseFlags, original: Model, edited: Model, report: Report) -> None:
    pipeline, untouched = flags.pipeline, original.copy()
    unasked = {event.pass_name for event in Pipeline().apply(untouched).changed}
    if not (flags.is_near_miss or pipeline.level or pipeline.target) and unasked.issuperset(pipeline.passes):
        untouched = original  # the case is about what always runs, such as shape inference
    differs = to_recipe(untouched) != to_recipe(edited)
    if flags.is_near_miss:
        fired = {event.pass_name for event in report.changed} - unasked
        _require(not differs and not fired, f"a near miss must leave the model as it was:\n{report}")
    else:
        _require(differs, f"nothing changed; a near miss needs a line 'declined: REASON' in test.flags\n{report}")


def _interface(model: Model) -> list[Any]:
    inputs = [(tensor.name, tensor.type, tensor.shape) for tensor in model.inputs]
    outputs = [(tensor.name, tensor.type) for tensor in model.outputs]
    signatures = [
        (s.key, [[(name, tensor.name, tensor.type) for name, tensor in side.items()] for side in (s.inputs, s.outputs)])
        for s in model.signatures
    ]
    return [inputs, outputs, signatures]


def _samples(folder: Path, flags: CaseFlags, model: Model, seed: int) -> list[list[Array]] | None:
    """None leaves them to `compare`, which knows the shapes that a changed interface takes."""
    if (folder / "test.npz").exists():
        _require(flags.input_range is None, "'range:' is for generated samples, and there is a test.npz")
        return load_samples(folder / "test.npz", model)
    if flags.input_range is None:
        return None
    random, (low, high) = np.random.default_rng(seed), flags.input_range
    return [
        [np.asarray(random.uniform(low, high, x.shape), x.dtype) if x.dtype.kind == "f" else x for x in sample]
        for sample in generate_samples(model, seed=seed)
    ]


def _check_outputs_are_finite(model: Model, samples: list[list[Array]] | None) -> None:
    interpreter = Interpreter(model)
    runs = [interpreter.run(sample) for sample in samples or generate_samples(model)]
    for tensor, *values in zip(model.outputs, *runs, strict=True):
        floats = [value for value in values if value.dtype.kind == "f" and value.size]
        _require(
            not floats or any(np.isfinite(value).any() for value in floats),
            f"output {tensor.name!r} is never finite, so comparing it proves nothing; try a line 'range: LOW HIGH'",
        )


def _ask_litert(result: CaseResult, flags: CaseFlags, samples: list[list[Array]] | None, seed: int) -> None:
    """Holds our interpreter to LiteRT on both models. LiteRT may refuse a model, but it may not crash on one."""
    assert result.model is not None and result.report is not None

    def agrees(model: Model, which: str, inputs: list[list[Array]] | None, must_run: bool) -> bool:
        try:
            content = model.to_bytes("tflite")
        except Error:  # it has an operator that only Circle has
            return False
        comparison = compare(model, content, inputs, tolerance=flags.tolerance, seed=seed, runtime=_OURS_AND_LITERT)
        if comparison.problem and not comparison.has_crashed and not must_run:
            return False
        _require(comparison, f"on the {which} model, our interpreter and LiteRT disagree:\n{comparison}")
        return True

    result.litert_agreed = agrees(result.original, "original", samples, must_run=False)
    same_inputs = _interface(result.original)[0] == _interface(result.model)[0]
    must_run = result.litert_agreed and flags.pipeline.format == "tflite"
    result.litert_agreed_after = agrees(result.model, "optimized", samples if same_inputs else None, must_run)
