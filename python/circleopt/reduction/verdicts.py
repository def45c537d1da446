"""The child process that judges candidates. Its one argument is the descriptor of a pipe to its parent.

A verdict is a kind of fault, in words that do not depend on the candidate, or None.
"""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

from .._compare.comparison import Comparison, compare
from .._core import Error, Model, limits
from .._model.arrays import Array
from .._model.entries import find_entry
from .._optimize.pipeline import Pipeline
from .._optimize.python_passes import load_plugin
from .._optimize.verification import with_one_interface
from .._run.litert import LiteRT


def _differ(comparison: Comparison) -> bool:
    """Outputs that are NaN in both models fail a comparison, as they prove nothing. They are no difference."""
    return any(output.mismatch or not (output.ok or output.problem) for output in comparison.outputs)


def against_litert(model: Model, sample: list[Array], tolerance: float | None) -> str | None:
    key = find_entry(model).key
    try:
        comparison = compare(
            model, model, [sample], tolerance=tolerance, signature=key, runtime=("circleopt", "litert")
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
    reference, optimized = with_one_interface(model, optimized, pipeline.apply(optimized))
    comparison = compare(reference, optimized, [sample], tolerance=tolerance, signature=find_entry(reference).key)
    if comparison.problem:
        return "the passes give a model that does not run"
    return "the passes change the values" if _differ(comparison) else None


def _set_up(
    question: str, settings: dict[str, Any], plugins: list[str], bounds: dict[str, int]
) -> Callable[[Model, list[Array]], str | None]:
    for name, value in bounds.items():
        setattr(limits, name, value)
    for plugin in plugins:
        load_plugin(plugin)
    if question == "passes":
        return partial(after_passes, pipeline=Pipeline(**settings["pipeline"]), tolerance=settings["tolerance"])
    import ai_edge_litert.interpreter  # noqa: F401 (here, so that its time is not counted against the first run)

    return partial(against_litert, **settings)


def serve(pipe: Connection) -> None:
    try:
        judge = _set_up(*pipe.recv())
    except (Error, ImportError) as error:
        pipe.send(Error(str(error)))
        return
    pipe.send(None)
    while True:
        model, sample = pipe.recv()
        try:
            pipe.send(judge(model, sample))
        except Error as error:
            pipe.send(Error(str(error)))
        except Exception as error:  # to die of it would pass for a crash of the run
            pipe.send(Error(f"the check itself failed: {type(error).__name__}: {error}"))


if __name__ == "__main__":
    with suppress(EOFError):
        serve(Connection(int(sys.argv[1])))
