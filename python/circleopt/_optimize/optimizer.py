"""`optimize` and its result."""

from __future__ import annotations

from .._core import Error, Model
from .._model.entries import require_model
from .pipeline import Pipeline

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
        self.report = report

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
) -> Result:
    """Runs the named passes, and those of the level, on a copy of `model`.

    `options` holds the passes' settings by name. With no target the result keeps its fused operators, and `save`
    lowers them if the suffix asks for TFLite.

    `verify` compares the result with `model`, and raises a VerificationError that names the pass at fault. With a
    target, the result is saved to bytes and run on that target's own runtime, if it is installed. The arguments after
    `verify` are those of `compare`; `runtime` names the one that runs the result.
    """
    if not verify and any(value is not None for value in (samples, tolerance, runtime, timeout)):
        raise Error("samples, tolerance, runtime and timeout are for verification: add verify=True")
    pipeline = Pipeline(passes, level, options, target)
    optimized = require_model(model).copy()
    report = pipeline.apply(optimized)
    if verify:
        from .verification import verify_result

        result = optimized if pipeline.target is None else optimized.to_bytes(pipeline.format)
        verify_result(model, result, pipeline, report, samples, tolerance, seed, runtime, timeout)
    return Result(optimized, report)
