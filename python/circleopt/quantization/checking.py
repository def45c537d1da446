"""Runs the quantized model: always on some calibration samples, and for `verify` on the target's own runtime."""

import math
from collections.abc import Iterator, Sequence

from .._compare.compare import Settings, Subject, compare_each
from .._compare.comparison import Comparison
from .._compare.difference import Difference
from .._core import Error, Model, format_of_target, load
from .._model.entries import find_entry
from .._optimize.verification import VerificationError, choose_runtimes, worst_of
from .._run.runner import keeps_state
from .._run.runtimes import INTERPRETER, Runtime
from .._support.wording import plural, quoted
from .feeding import Feed
from .report import QuantizationReport

_CHECKED_SAMPLES = 8
_LOST_BELOW_DB = 10


def _compare(
    reference: Model, candidates: Sequence[Subject], feed: Feed | None, count: int | None, tolerance: float | None
) -> list[Comparison]:
    """For each signature that has samples, and each candidate."""
    has_lost_its_state = keeps_state(reference) and not keeps_state(candidates[0].model)
    runs = [Settings(samples[:count], signature=key) for key, samples in feed.first_samples.items()] if feed else []
    comparisons = []
    for settings in runs or [Settings()]:
        settings.tolerance, settings.reset = tolerance, has_lost_its_state
        is_main = settings.signature is None or settings.signature == (runs and runs[0].signature)
        chosen = [subject for subject in candidates if is_main or not subject.runtime.is_embedded]
        comparisons += compare_each(Subject(reference), chosen, settings)
    return comparisons


def _lost_outputs(reference: Model, comparison: Comparison) -> Iterator[Difference]:
    """`compare` allows an output two of its own steps, which is too much where those are all that is left of it."""
    for output in comparison.outputs:
        entry = find_entry(reference, output.signature)
        is_index = entry.outputs[entry.output_names.index(output.name)].dtype.kind != "f"
        is_drowned = output.snr_db < _LOST_BELOW_DB and not (output.ok and (is_index or output.snr_db == -math.inf))
        if is_drowned or output.has_lost_the_signal:
            yield output


def _loss(output: Difference, samples: int) -> str:
    is_faint = output.snr_db >= _LOST_BELOW_DB
    size = "its error is as large as its variation" if is_faint else f"it is {output.snr_db:.1f} dB above the noise"
    return (
        f"the output {quoted(output.name)} has lost its signal: {size} over {plural(samples, 'sample')}; "
        "`circleopt compare --layers` shows where, and --activations int16, --smooth or --keep-float may help"
    )


def check_signal(prepared: Model, quantized: Model, feed: Feed, report: QuantizationReport) -> None:
    """Sets the report's signal-to-noise ratio, and warns of what calibration or quantization has lost."""
    report.warnings += [
        f"the input {quoted(name)} was the same in every sample, so the scales suit no other value of it"
        for name in feed.constant_inputs
    ]
    try:
        comparisons = _compare(prepared, [Subject(quantized, is_approximation=True)], feed, _CHECKED_SAMPLES, None)
    except MemoryError:
        raise
    except Error as error:
        report.notes.append(f"the result was not run on the samples, since {error}")
        return
    for comparison in comparisons:
        if comparison.problem:
            raise Error(f"the quantized model does not run: {comparison.problem}")
        report.warnings += [_loss(output, comparison.samples) for output in _lost_outputs(prepared, comparison)]
    report.snr_db = min((output.snr_db for comparison in comparisons for output in comparison.outputs), default=None)


def verify_quantized(
    original: Model,
    quantized: Model,
    targets: Sequence[str],
    feed: Feed | None,
    report: QuantizationReport,
    runtime: str | Runtime | None,
    tolerance: float | None,
    timeout: float | None,
) -> None:
    """Compares the bytes of the result, on the targets' runtimes, with the original in our interpreter."""
    runtimes = {
        found.name: found
        for target in targets
        for found in choose_runtimes(target, runtime, timeout, report.warnings.append)
    }
    content = quantized.to_bytes(format_of_target(targets[0]))
    stored = load(content)

    def compare_on(chosen: Sequence[Runtime]) -> Comparison:
        subjects = [Subject(stored, where, content, is_approximation=True) for where in chosen]
        try:
            comparisons = _compare(original, subjects, feed, None, tolerance)
        except MemoryError:
            raise
        except Error as error:
            raise Error(f"cannot verify: {error}") from None
        for comparison in comparisons if tolerance is None else ():
            for output in list(_lost_outputs(original, comparison)):
                output.has_lost_the_signal = True
        return worst_of(comparisons)

    report.comparison = comparison = compare_on(list(runtimes.values()))
    if comparison.ok:
        return
    is_runtime_at_fault = comparison.runtimes[1] != INTERPRETER.title and compare_on([INTERPRETER]).ok
    cause = (
        "the result is right in our interpreter, so this runtime computes it otherwise"
        if is_runtime_at_fault
        else "quantization loses too much; --activations int16 or --keep-float may help, and --tolerance sets the bound"
    )
    raise VerificationError(f"verification failed on {comparison.runtimes[1]}: {comparison.summary()}; {cause}")
