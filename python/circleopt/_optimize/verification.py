"""Checking an optimization against the original, and finding the change that broke it.

The original runs in our interpreter. The result is saved to bytes, and those bytes run on the target's own runtime.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from .._compare.compare import Settings, Subject, compare_each
from .._compare.comparison import Comparison
from .._compare.judge import quantization_kinds
from .._compare.pairing import Pairing
from .._core import Error, Model, load
from .._model.entries import all_entries
from .._run.runtimes import INTERPRETER, Runtime, find_runtime, runtimes_of_target
from .._run.samples import Samples
from .._support.progress import Progress
from .._support.replay import Replay
from .pipeline import Pipeline
from .report import Event, Report

_NO_CHANGES = Report([], (0, 0), (0, 0), {})


class VerificationError(Error):
    """The optimized model does not compute what the original does. `report.comparison` has the figures."""

    exit_status = 1

    def __init__(self, message: str, report: Report | None = None, culprit: Event | None = None) -> None:
        super().__init__(message)
        self.report = report
        """What the passes did."""
        self.culprit = culprit
        """The first change after which the values differ."""


def choose_runtimes(
    target: str | None, asked: str | Runtime | None, timeout: float | None, warn: Callable[[str], object]
) -> list[Runtime]:
    """The runtime that was asked for; else the target's own, if they are installed; else our interpreter."""
    if asked is not None:
        return [find_runtime(asked, timeout)]
    runtimes = runtimes_of_target(target)
    if runtimes and (reason := runtimes[0].missing()):
        warn(f"the result was not run on its target's own runtime, since {reason}")
        runtimes = []
    return [find_runtime(runtime, timeout) for runtime in runtimes or [INTERPRETER]]


def worst_of(comparisons: Sequence[Comparison]) -> Comparison:
    """The first comparison that failed. If none did, the one with the largest error, which then names all runtimes."""
    worst = max(comparisons, key=lambda comparison: (not comparison.ok, comparison.ok and comparison.max_error))
    if worst.ok:
        worst.runtimes = (worst.runtimes[0], " and ".join(comparison.runtimes[1] for comparison in comparisons))
    return worst


def verify_result(
    original: Model,
    result: Model | bytes,
    pipeline: Pipeline,
    report: Report,
    samples: Samples | None,
    tolerance: float | None,
    seed: int,
    runtime: str | Runtime | None = None,
    timeout: float | None = None,
) -> None:
    """Sets `report.comparison`, and raises unless the values agree or a pass was meant to change them.

    `result` is the file that will be written, or a model if it is not known in which format that will be.
    """
    if isinstance(samples, Iterator):
        samples = Replay(samples)  # finding the pass at fault needs them many times

    def warn(message: str) -> None:
        report.events.append(Event("warning", "", "", "", "", message, False))

    runtimes = choose_runtimes(pipeline.target, runtime, timeout, warn)
    verifier = _Verifier(original, result, pipeline, Settings(samples, tolerance, seed))
    try:
        comparisons = compare_optimized(original, result, report, verifier.settings, runtimes)
    except MemoryError:
        raise
    except Error as error:
        raise Error(f"cannot verify: {error}") from None
    report.comparison = worst_of(comparisons)
    for note in report.comparison.notes:
        warn(note)
    if report.comparison.ok:
        return

    in_interpreter = report.comparison if runtimes[0].name == INTERPRETER.name else verifier.check(result, report)
    if not in_interpreter.ok:
        verifier.blame(report, in_interpreter, INTERPRETER)
        runs_everywhere = not any(comparison.problem for comparison in comparisons)
        if runs_everywhere:  # only a pass that is meant to change the values did
            return
    for where, comparison in zip(runtimes, comparisons, strict=True):
        if comparison.ok or (not in_interpreter.ok and not comparison.problem):
            continue
        if runtime is None and (excuse := verifier.excuse(report, comparison, where)):
            warn(excuse)
            continue
        report.comparison = comparison
        verifier.blame(report, comparison, where)
    report.comparison = worst_of([comparison for comparison in comparisons if comparison.ok] or [in_interpreter])


def compare_optimized(
    original: Model,
    result: Model | bytes,
    report: Report,
    settings: Settings,
    runtimes: Sequence[Runtime] = (INTERPRETER,),
    reference_runtime: Runtime = INTERPRETER,
) -> list[Comparison]:
    """Compares on each runtime, allowing for what the passes in `report` declare that they change."""
    model, content = (load(result), result) if isinstance(result, bytes) else (result, None)
    effects = set(report.effects.values())
    if "changes_interface" not in effects and _interface(original) != _interface(model):
        comparison = Comparison()
        comparison.problem = "the names, types, shapes or order of its inputs, outputs or signatures have changed"
        return [comparison] * len(runtimes)
    transposed = [side for side in ("input", "output") if f"nchw_to_nhwc_{side}_shape" in report.effects]
    reference = _with_interface_of(original, model, transposed) if "changes_interface" in effects else original
    if "remove_other_signatures" in report.effects:
        reference.signatures = [signature for signature in reference.signatures if signature.subgraph is reference.main]
    is_approximation = bool(quantization_kinds(model) - quantization_kinds(reference) - {"weights"})
    candidates = [Subject(model, runtime, content, transposed, is_approximation) for runtime in runtimes]
    settings = replace(settings, reset=settings.reset or "changes_state" in effects)
    return compare_each(Subject(reference, reference_runtime), candidates, settings)


class _Verifier:
    """Looks for the cause of a failed comparison."""

    def __init__(self, original: Model, result: Model | bytes, pipeline: Pipeline, settings: Settings) -> None:
        self.settings = settings
        self._original = original
        self._result = result
        self._format = load(result).format if isinstance(result, bytes) else None
        self._pipeline = pipeline

    def check(self, candidate: Model | bytes, report: Report, runtime: Runtime = INTERPRETER) -> Comparison:
        return compare_optimized(self._original, candidate, report, self.settings, [runtime])[0]

    def excuse(self, report: Report, comparison: Comparison, runtime: Runtime) -> str | None:
        """Why a failure on LiteRT is not the optimizer's: the original fares no better there.

        A microcontroller's runtime gets no such excuse, since its target promises a model that is right on it.
        """
        if runtime.is_embedded:
            return None
        try:
            (there,) = compare_optimized(self._original, self._result, report, self.settings, [runtime], runtime)
        except MemoryError:
            raise
        except Error as error:
            if comparison.problem and "Select TensorFlow op" in comparison.problem + str(error):
                return f"{runtime.title} runs neither model without the Flex delegate, so it did not check the result"
            return None
        if there.ok:
            return (
                f"{runtime.title} gives the same values for the result as for the original, but our interpreter gives "
                f"others for both: {comparison.summary()}"
            )
        return None

    def blame(self, report: Report, comparison: Comparison, runtime: Runtime) -> None:
        """Raises a VerificationError that names the cause, unless that is a pass which is meant to change values."""
        own = self.check(self._original_for(runtime), _NO_CHANGES, runtime)
        if not own.ok and runtime.name == INTERPRETER.name:
            raise VerificationError(f"cannot verify, as the original fails against itself: {own.summary()}", report)
        suspects, suspects_report = self._pipeline, report
        is_only_inexact = comparison.problem is None and not any(output.problem for output in comparison.outputs)
        if "changes_values" in report.effects.values() and is_only_inexact:
            # Those passes excuse no other: the rest must still keep the values.
            suspects = self._pipeline.without_effect("changes_values")
            candidate, suspects_report = self._apply(suspects)
            comparison = self.check(candidate, suspects_report, runtime)
            if comparison.ok or "changes_values" in suspects_report.effects.values():
                return
        culprit = self._first_bad_change(suspects, suspects_report, runtime) if own.ok else None
        if culprit is not None:
            cause = f"the pass at fault is {culprit}"
        elif own.ok:
            cause = "no pass is at fault: shape inference, lowering or saving is"
        else:
            cause = "the result is right in our interpreter, and the original fails on this runtime too"
        place = "" if runtime.name == INTERPRETER.name else f" on {runtime.title}"
        raise VerificationError(f"verification failed{place}: {comparison.summary()}; {cause}", report, culprit)

    def _original_for(self, runtime: Runtime) -> Model | bytes:
        """Another runtime may read only the result's format."""
        if self._format and runtime.name != INTERPRETER.name:
            with suppress(Error):
                return self._original.to_bytes(self._format)
        return self._original

    def _apply(self, pipeline: Pipeline, fuel: int = -1) -> tuple[Model | bytes, Report]:
        candidate = self._original.copy()
        report = pipeline.apply(candidate, fuel)
        return candidate.to_bytes(self._format) if self._format else candidate, report

    def _first_bad_change(self, pipeline: Pipeline, report: Report, runtime: Runtime) -> Event | None:
        """Bisects the number of changes that the optimizer may make."""
        good, bad = -1, len(report.changed)
        good_changes: list[Event] = []
        bad_changes = report.changed
        with Progress("finding the pass at fault", (bad + 1).bit_length()) as bar:
            while bad - good > 1:
                fuel = (good + bad) // 2
                try:
                    candidate, partial = self._apply(pipeline, fuel)
                    is_bad = not self.check(candidate, partial, runtime).ok
                except MemoryError:
                    raise
                except Error:  # the target refuses a model that is half done
                    good = fuel
                    continue
                if is_bad:
                    bad, bad_changes = fuel, partial.changed
                else:
                    good, good_changes = fuel, partial.changed
                bar.advance()
        innocent = {str(event) for event in good_changes}
        rest = bad_changes[max(good, 0) :] or bad_changes
        return next((event for event in rest if str(event) not in innocent), rest[0] if rest else None)


def _interface(model: Model) -> list[object]:
    return [
        (
            entry.key,
            [(name, t.name, t.type, t.shape) for name, t in zip(entry.input_names, entry.inputs, strict=True)],
            [(name, t.name, t.type) for name, t in zip(entry.output_names, entry.outputs, strict=True)],
        )
        for entry in all_entries(model)
    ]


def _with_interface_of(original: Model, result: Model, transposed: list[str]) -> Model:
    """A copy of the original with the result's outputs and input shapes, so that it takes the same samples."""
    reference = original.copy()
    _follow_outputs(reference, result)
    for entry in all_entries(reference):
        with suppress(Error):  # if the two cannot be paired, the comparison says why
            for position, shape in Pairing(entry, result, transposed).their_input_shapes(as_in_file=False).items():
                if entry.inputs[position].shape != shape:
                    entry.inputs[position].shape = shape
    return reference


def _follow_outputs(reference: Model, result: Model) -> None:
    """Gives `reference` the outputs that `result` has, where those are tensors of its own, and drops unused inputs."""
    by_name = {tensor.name: tensor for tensor in reversed(reference.main.tensors)}
    names = [tensor.name for tensor in result.outputs]
    if names == [tensor.name for tensor in reference.outputs] or not all(name in by_name for name in names):
        return
    reference.main.outputs = [by_name[name] for name in names]
    reference.main.remove_unused()
    kept = {tensor.name for tensor in result.inputs}
    reference.main.inputs = [t for t in reference.inputs if t.name in kept or t.uses or t.is_output]
