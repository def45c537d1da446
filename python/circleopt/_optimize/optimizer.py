"""`optimize` and its result."""

from __future__ import annotations

from .._core import Error, Model, has_arena
from .._model.entries import require_model
from .memory import Budget, build_within
from .pipeline import Pipeline
from .report import Event

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping

    from .._core import PassInfo
    from .._run.samples import Samples
    from .report import Report


class Result:
    """The optimized model, and the report on it."""

    def __init__(self, model: Model, report: Report) -> None:
        self.model = model
        """The optimized model."""
        self.report = report
        """What the passes changed, and what they declined and why."""

    def __repr__(self) -> str:
        return f"{self.model!r}\n{self.report!r}"


def optimize(
    model: Model,
    passes: str | PassInfo | Iterable[str | PassInfo] = (),
    *,
    level: int = 0,
    options: Mapping[str, object] | None = None,
    target: str | None = None,
    verify: bool = False,
    samples: Samples | None = None,
    tolerance: float | None = None,
    seed: int = 0,
    runtime: str | None = None,
    timeout: float | None = None,
    arena_limit: int | None = None,
    flash_limit: int | None = None,
) -> Result:
    """Runs the named passes, and those of the level, on a copy of `model`.

    `options` holds the passes' settings by name. With no target the result keeps its fused operators, and `save`
    lowers them if the suffix asks for TFLite.

    `verify` compares the result with `model`, and raises a VerificationError that names the pass at fault. With a
    target, the result is saved to bytes and run on that target's own runtime, if it is installed. `samples`,
    `tolerance`, `seed` and `timeout` are those of `compare`; `runtime` names the one that runs the result.

    For a microcontroller target, `arena_limit` and `flash_limit` are the bytes that the arena on a 32-bit device and
    the file may take. A form that fits is chosen, or a MemoryLimitError gives the least that is possible.
    """
    if not verify and any(value is not None for value in (samples, tolerance, runtime, timeout)):
        raise Error("samples, tolerance, runtime and timeout are for verification: add verify=True")
    pipeline = Pipeline(passes, level, options, target)
    optimized, report, pipeline = apply_within(pipeline, require_model(model), Budget(arena_limit, flash_limit))
    if verify:
        from .verification import verify_result

        result = optimized if pipeline.target is None else optimized.to_bytes(pipeline.format)
        verify_result(model, result, pipeline, report, samples, tolerance, seed, runtime, timeout)
    return Result(optimized, report)


def apply_within(
    pipeline: Pipeline, original: Model, budget: Budget, may_edit: bool = False, file_bytes: int | None = None
) -> tuple[Model, Report, Pipeline]:
    """The result, the report, and the pipeline that made them, to which a limit may have added a setting.

    With `may_edit`, the caller has no more use for `original`, which saves a copy unless several forms may be tried.
    """
    edits = may_edit and not (pipeline.target and has_arena(pipeline.target))

    def build(settings: Mapping[str, object]) -> tuple[Model, tuple[Report, Pipeline]]:
        chosen = pipeline.with_settings(settings) if settings else pipeline
        model = original if edits else original.copy()
        return model, (chosen.apply(model), chosen)

    goal = pipeline.options.get("optimize_for")
    model, (report, chosen), memory = build_within(original, pipeline.target, build, budget, goal, file_bytes)
    if memory:
        report.memory = memory
        report.events += [Event("warning", "memory", "", "", "", warning, False) for warning in memory.warnings]
    return model, report, chosen
