"""The judges that the reducer runs in a child process.

A verdict is a kind of fault, in words that do not depend on the candidate, or None.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from .._compare.compare import Settings, compare
from .._compare.comparison import Comparison
from .._core import Error, Model
from .._model.arrays import Array
from .._model.entries import find_entry
from .._optimize.pipeline import Pipeline
from .._optimize.python_passes import load_plugin
from .._optimize.verification import compare_optimized
from .._run.litert import LiteRT
from .._run.runtimes import RUNTIMES, in_this_process

Judge = Callable[[Model, list[Array]], str | None]


def _differ(comparison: Comparison) -> bool:
    """Outputs that are NaN in both models fail a comparison, as they prove nothing. They are no difference."""
    return any(output.mismatch or not (output.ok or output.problem) for output in comparison.outputs)


def against_litert(model: Model, sample: list[Array], tolerance: float | None) -> str | None:
    key = find_entry(model).key
    try:
        comparison = compare(
            model,
            model,
            [sample],
            tolerance=tolerance,
            signature=key,
            runtime=("circleopt", in_this_process(RUNTIMES["litert"])),
        )
    except Error as ours:
        try:
            LiteRT(model).run(sample)
        except Error:
            raise Error(f"neither the interpreter nor LiteRT runs the model: {ours}") from None
        return "LiteRT runs the model, and the interpreter does not"
    if comparison.problem:
        return "the interpreter runs the model, and LiteRT does not"
    return "the values differ from LiteRT's" if _differ(comparison) else None


def after_passes(model: Model, sample: list[Array], pipeline: Pipeline, tolerance: float | None) -> str | None:
    optimized = model.copy()
    report = pipeline.apply(optimized)
    (comparison,) = compare_optimized(
        model, optimized, report, Settings([sample], tolerance, signature=find_entry(model).key)
    )
    if comparison.problem:
        return "the passes give a model that does not run"
    return "the passes change the values" if _differ(comparison) else None


def litert_judge(tolerance: float | None) -> Judge:
    import ai_edge_litert.interpreter  # noqa: F401 (here, so that its time is not counted against the first run)

    return partial(against_litert, tolerance=tolerance)


def passes_judge(pipeline: dict[str, Any], plugins: list[str], tolerance: float | None) -> Judge:
    for plugin in plugins:
        load_plugin(plugin)
    return partial(after_passes, pipeline=Pipeline(**pipeline), tolerance=tolerance)
