"""Running a reference model and one or more candidates on the same samples."""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace

from .._core import Error, Model, load
from .._model.arrays import Array, to_real
from .._model.entries import Entry, all_entries, find_entry, require_model
from .._model.streaming import get_streaming
from .._run.clips import Clips, clip_entry, on_clips
from .._run.generation import DEFAULT_COUNT
from .._run.runner import Runner
from .._run.runtimes import INTERPRETER, Runtime, find_runtime
from .._run.samples import Samples, count_samples, iterate_samples
from .._run.widening import exercising_samples, input_dependent
from .._support.progress import Progress
from .._support.wording import quoted
from .._support.worker import WorkerDied
from .classes import Labels, accuracy, count_agreement, holds_scores, load_labels, predictions
from .comparison import Comparison
from .difference import Difference
from .judge import ApproximationJudge, Judge, NoiseJudge, quantization_kinds
from .layers import LayerComparison
from .noise import Probes
from .pairing import Pairing

_BATCH_BYTES = 8 << 20  # of inputs and outputs that are held at once
_SAMPLE_OVERHEAD_BYTES = 4096  # keeps a batch of tiny samples to a few thousand


@dataclass
class Subject:
    """A model, and where it runs."""

    model: Model
    runtime: Runtime = INTERPRETER
    content: bytes | None = None
    """The file that `model` was read from. Any runtime but our interpreter is given these very bytes."""
    transposed: Collection[str] = ()
    """Holds "input" and "output", if its tensors of rank 4 are NHWC where the reference's are NCHW."""
    is_approximation: bool | None = None
    """Whether more than rounding may set it apart from the reference. By default, if they are quantized differently."""

    def start(self) -> Runner:
        """Loads the model on its runtime. A streaming model then takes whole clips."""
        return on_clips(self.model, self.runtime.start(self.model, self.content))


@dataclass
class Settings:
    """The arguments of `compare` that say how to compare."""

    samples: Samples | None = None
    tolerance: float | None = None
    seed: int = 0
    count: int = DEFAULT_COUNT
    signature: str | None = None
    layers: bool = False
    reset: bool = False
    labels: Labels | None = None


def compare(
    a: Model | bytes,
    b: Model | bytes,
    samples: Samples | None = None,
    *,
    tolerance: float | None = None,
    seed: int = 0,
    count: int = DEFAULT_COUNT,
    signature: str | None = None,
    layers: bool = False,
    runtime: str | Runtime | tuple[str | Runtime, str | Runtime] = "circleopt",
    reset: bool = False,
    labels: Labels | None = None,
    timeout: float | None = None,
) -> Comparison:
    """Runs both models on the same inputs, and measures how far `b` is from `a`.

    Every signature is compared, unless `signature` names one. `samples` are for that one, or else for subgraph 0; the
    others get `count` generated samples. State carries from sample to sample, unless `reset`. With `labels`, the result
    also has each model's accuracy. A streaming model is fed each sample as a clip, from states of zeros.

    By default each element may differ by the rounding noise of `a`, and a quantized `b` must keep the signal.
    `tolerance` replaces that with one bound: a share of the output's largest magnitude (at least 1).

    `runtime` is "circleopt", "litert", "litert-xnnpack", "litert-delegate", "tflite-micro" or "command:PROGRAM", or a
    pair with one for each model. A model that is given as the bytes of its file reaches the runtime unchanged. A run
    that takes more than `timeout` seconds is a hang. If `a` cannot run, that is an Error; if `b` cannot, the comparison
    fails.
    """
    runtimes = list(runtime) if isinstance(runtime, tuple | list) else [runtime, runtime]
    if len(runtimes) != 2:
        raise Error(f"the runtime is one name, or a pair with one for each model, not {runtime!r}")
    reference, candidate = (
        Subject(load(model), find_runtime(where, timeout), model)
        if isinstance(model, bytes)
        else Subject(require_model(model), find_runtime(where, timeout))
        for model, where in zip((a, b), runtimes, strict=True)
    )
    settings = Settings(samples, tolerance, seed, count, signature, layers, reset, labels)
    return compare_each(reference, [candidate], settings)[0]


def compare_each(reference: Subject, candidates: Sequence[Subject], settings: Settings) -> list[Comparison]:
    """A comparison for each candidate, from one pass over the samples."""
    if any(get_streaming(subject.model) for subject in (reference, *candidates)):
        if settings.layers:
            raise Error("layers cannot be compared in a streaming model, since a call computes only a part of each")
        settings = replace(settings, reset=True)
    entries = _entries_to_compare(reference, candidates, settings)
    labels = None if settings.labels is None else load_labels(settings.labels)
    streams = [_samples_for(entry, entry is entries[0], reference, candidates, settings) for entry in entries]
    counts = [count for _, count in streams]
    total = None if None in counts else sum(count or 0 for count in counts)
    sigmoid_from_tanh = any(candidate.runtime.sigmoid_from_tanh for candidate in candidates)
    probes = Probes(reference.model, settings.seed, settings.reset, sigmoid_from_tanh)
    with ExitStack() as runners, Progress("comparing", total) as bar:
        runner = runners.enter_context(reference.start())
        trials = [_Trial(reference, candidate, settings, runners) for candidate in candidates]
        for entry, (samples, _) in zip(entries, streams, strict=True):
            for batch in _batches(samples, entry):
                wanted = list(runner.run_each(batch, entry.key, settings.reset))
                results = [trial.run(entry, batch) for trial in trials]
                for sample, want in zip(batch, wanted, strict=True):
                    probes.advance(sample, entry.key)
                    for trial, outputs in zip(trials, results, strict=True):
                        if (got := next(outputs, None)) is not None:
                            trial.judge(entry, sample, want, got, probes)
                    bar.advance()
                if all(trial.comparison.problem for trial in trials):
                    break
    return [trial.finish(labels) for trial in trials]


def _entries_to_compare(reference: Subject, candidates: Sequence[Subject], settings: Settings) -> list[Entry]:
    runtimes = [subject.runtime for subject in (reference, *candidates)]
    if settings.layers and any(runtime.name != INTERPRETER.name for runtime in runtimes):
        raise Error("layers can be compared only in circleopt's own interpreter")
    if settings.tolerance is not None and not settings.tolerance >= 0:
        raise Error(f"the tolerance must not be negative, and is {settings.tolerance}")
    if settings.count < 1:
        raise Error("at least one sample is needed")
    if settings.labels is not None and settings.samples is None:
        raise Error("labels need the samples that they belong to")
    is_embedded = any(runtime.is_embedded for runtime in runtimes)
    if settings.signature is not None or is_embedded or get_streaming(reference.model):
        entries = [clip_entry(reference.model, settings.signature)]
    else:
        entries = all_entries(reference.model)
    if not any(entry.outputs for entry in entries):
        raise Error("the model has no outputs to compare")
    return entries


def _samples_for(
    entry: Entry, is_first: bool, reference: Subject, candidates: Sequence[Subject], settings: Settings
) -> tuple[Iterable[list[Array]], int | None]:
    """The samples of one entry, and their number if it is known."""
    if clips := Clips.of(reference.model):
        if settings.samples is None:
            return clips.generate(settings.count, settings.seed), settings.count
        return clips.load(settings.samples), clips.count(settings.samples)
    if is_first and settings.samples is not None:
        given = settings.samples, reference.model, entry.key
        return iterate_samples(*given), count_samples(*given)
    model = _with_fixed_dimensions(entry, [reference, *candidates])
    samples = exercising_samples(model, settings.count, settings.seed, entry.key)
    return samples, len(samples)


def _with_fixed_dimensions(entry: Entry, subjects: Sequence[Subject]) -> Model:
    """The entry's model, with each unknown dimension of its inputs fixed that some subject or its runtime fixes."""
    shapes = [tensor.shape for tensor in entry.inputs]
    for subject in subjects:
        with suppress(Error):  # if the two cannot be paired, the comparison says why
            pairing = Pairing(entry, subject.model, subject.transposed)
            for position, theirs in pairing.their_input_shapes(subject.runtime.is_embedded).items():
                if len(theirs) == len(shapes[position]):
                    sizes = zip(shapes[position], theirs, strict=True)
                    shapes[position] = tuple(size if size >= 0 else fixed for size, fixed in sizes)
    model = entry.subgraph.model
    if shapes != [tensor.shape for tensor in entry.inputs]:
        model = model.copy()
        for tensor, shape in zip(find_entry(model, entry.key).inputs, shapes, strict=True):
            if tensor.shape != shape:
                tensor.shape = shape
    return model


def _batches(samples: Iterable[list[Array]], entry: Entry) -> Iterator[list[list[Array]]]:
    """Groups samples, so that a runtime which is slow to start is started rarely and memory stays bounded."""
    output_bytes = sum(tensor.dtype.itemsize * math.prod(tensor.default_shape) for tensor in entry.outputs)
    batch: list[list[Array]] = []
    size = 0
    for sample in samples:
        batch.append(sample)
        size += sum(value.nbytes for value in sample) + output_bytes + _SAMPLE_OVERHEAD_BYTES
        if size >= _BATCH_BYTES:
            yield batch
            batch = []
            size = 0
    if batch:
        yield batch


class _Trial:
    """One candidate's part in a comparison."""

    def __init__(self, reference: Subject, candidate: Subject, settings: Settings, runners: ExitStack) -> None:
        self.comparison = Comparison()
        self.comparison.runtimes = (reference.runtime.title, candidate.runtime.title)
        self._reference = reference
        self._candidate = candidate
        self._settings = settings
        self._runners = runners
        self._runner: Runner | None = None
        self._pairings: dict[Entry, Pairing] = {}
        self._judges: dict[Entry, list[Judge]] = {}
        self._layers: LayerComparison | None = None
        # The layers of a streaming model have no counterparts to be traced against.
        self._may_trace_a_failure = not (get_streaming(reference.model) or get_streaming(candidate.model))
        self._predictions: tuple[list[Array], list[Array]] = ([], [])
        self._class_count: int | None = None

        ours, theirs = quantization_kinds(reference.model), quantization_kinds(candidate.model)
        is_approximation = ours != theirs if candidate.is_approximation is None else candidate.is_approximation
        self._kinds = ours | theirs | ({"hybrid"} if is_approximation else set())
        self._judge_type = Judge if settings.tolerance is not None else NoiseJudge
        if is_approximation and settings.tolerance is None:
            self._judge_type = ApproximationJudge

    def run(self, entry: Entry, batch: list[list[Array]]) -> Iterator[list[Array]]:
        """The candidate's outputs, until it fails."""
        if self.comparison.problem:
            return
        try:
            if self._runner is None:
                self._runner = self._runners.enter_context(self._candidate.start())
            pairing = self._pairing(entry)
            inputs = map(pairing.to_theirs, batch)
            yield from map(pairing.to_ours, self._runner.run_each(inputs, pairing.theirs.key, self._settings.reset))
        except MemoryError:
            raise
        except Error as error:
            self.comparison.problem = f"the second model does not run in the place of the first: {error}"
            self.comparison.has_crashed = isinstance(error, WorkerDied)

    def _pairing(self, entry: Entry) -> Pairing:
        if entry not in self._pairings:
            pairing = self._pairings[entry] = Pairing(entry, self._candidate.model, self._candidate.transposed)
            self._judges[entry] = [
                self._judge_type(Difference(name, entry.key), tensors, self._settings.tolerance, self._kinds)
                for name, tensors in zip(entry.output_names, pairing.output_tensors, strict=True)
            ]
            self.comparison.outputs += [judge.difference for judge in self._judges[entry]]
        return self._pairings[entry]

    def judge(self, entry: Entry, sample: list[Array], want: list[Array], got: list[Array], probes: Probes) -> None:
        """Takes in the outputs of both models for one sample."""
        self.comparison.samples += 1
        verdicts = [judge.add(want[at], got[at], probes.outputs(at)) for at, judge in enumerate(self._judges[entry])]
        self._count_classes(entry, want, got)
        runs_here = self._reference.runtime.name == self._candidate.runtime.name == INTERPRETER.name
        if self._settings.layers or (runs_here and not all(verdicts) and self._may_trace_a_failure):
            self._may_trace_a_failure = False
            if self._layers is None:
                models = self._reference.model, self._candidate.model
                self._layers = LayerComparison(*models, self._settings.tolerance, bool(self._kinds - {"weights"}))
            self._layers.add(sample, self._pairings[entry], self._settings.reset)

    def _count_classes(self, entry: Entry, want: list[Array], got: list[Array]) -> None:
        pairs = self._pairings[entry].output_tensors
        scored = [at for at, (tensor, _) in enumerate(pairs) if holds_scores(tensor, want[at])]
        for at in scored:
            if want[at].shape == got[at].shape and got[at].dtype.kind in "fiu":
                self._judges[entry][at].difference.add_classes(*count_agreement(want[at], got[at]))
        if self._settings.labels is not None and entry is next(iter(self._pairings)):
            at = scored[0] if scored else 0
            values = [to_real(side[at], tensor) for side, tensor in zip((want, got), pairs[at], strict=True)]
            if values[0].dtype.kind not in "biuf":
                raise Error(f"the output {quoted(entry.output_names[at])} holds no classes to compare with labels")
            for chosen, value in zip(self._predictions, values, strict=True):
                chosen.append(predictions(value))
            self._class_count = want[at].shape[-1] if scored else None

    def finish(self, labels: Array | None) -> Comparison:
        """Completes the comparison with what is known only after the last sample."""
        comparison = self.comparison
        for entry, judges in self._judges.items():
            dependent = input_dependent(entry)
            for tensor, judge in zip(entry.outputs, judges, strict=True):
                judge.finish()
                if judge.samples > 1 and tensor in dependent and not judge.has_varied:
                    comparison.notes += (
                        f"output {quoted(judge.difference.name)} never varies from sample to sample by more than the "
                        "error that is allowed, so comparing it proves little; give samples on which it does",
                    )
        if self._layers is not None and (self._settings.layers or not comparison.ok):
            comparison.first_divergence = self._layers.first_divergence
            comparison.layers = list(self._layers.differences.values()) if self._settings.layers else []
        if labels is not None and not comparison.problem and not any(d.mismatch for d in comparison.outputs):
            first, second = (accuracy(chosen, labels, self._class_count) for chosen in self._predictions)
            comparison.accuracy = (first, second)
        return comparison
