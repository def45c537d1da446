"""Whether two models compute the same values."""

import os
from collections import Counter
from collections.abc import Iterator
from typing import Any

from .._core import Error, Model, Tensor
from .._model.arrays import Array, to_real, to_stored
from .._model.entries import Entry, all_entries, find_entry, require_model
from .._run.generation import DEFAULT_COUNT, generate_samples
from .._run.interpreter import Interpreter
from .._run.litert import LiteRT
from .._run.samples import Samples, load_samples
from .._support.progress import progress
from .._support.table import table
from .._support.wording import plural, quoted
from .difference import Difference
from .error_plot import plot_errors

RUNTIMES = ("circleopt", "litert")

_ITERATIONS_KEPT = 16  # of each tensor in a loop, when layers are compared


class Comparison:
    """What `compare` found. It is true if the models agree."""

    def __init__(self) -> None:
        self.outputs: list[Difference] = []
        self.layers: list[Difference] = []
        """If asked for: the tensors that both models compute under one name, in the first model's order."""
        self.first_divergence: Difference | None = None
        """The layer that was first to break its bound."""
        self.samples = 0
        self.problem: str | None = None
        """Why the second model could not be run in the place of the first."""

    @property
    def ok(self) -> bool:
        return self.problem is None and bool(self.outputs) and all(output.ok for output in self.outputs)

    @property
    def max_error(self) -> float:
        return max((output.max_error for output in self.outputs), default=0.0)

    def __bool__(self) -> bool:
        return self.ok

    def summary(self) -> str:
        """The worst of it, in a line."""
        if self.problem or not self.outputs:
            return self.problem or "nothing was compared"
        worst = max(self.outputs, key=lambda output: (output.problem is not None, not output.ok, output.max_error))
        if worst.problem:
            return f"output {quoted(worst.name)}: {worst.problem}"
        place = "" if self.ok else f" in output {quoted(worst.name)}"
        return (
            f"largest difference {worst.max_error:.3g}{place} (allowed {worst.allowed:.3g}) "
            f"over {plural(self.samples, 'sample')}"
        )

    def plot(self, path: str | os.PathLike[str]) -> None:
        """Draws the error of each layer and output, into a .png, .svg or .pdf file. It needs Matplotlib."""
        if not self.layers and (self.problem or not self.outputs):
            raise Error(f"there is nothing to draw: {self.summary()}")
        plot_errors([*self.layers, *self.outputs], path)

    def to_dict(self) -> dict[str, Any]:
        return {
            "ok": self.ok,
            "problem": self.problem,
            "samples": self.samples,
            "max_error": self.max_error,
            "outputs": [output.to_dict() for output in self.outputs],
            "layers": [layer.to_dict() for layer in self.layers],
            "first_divergence": self.first_divergence.to_dict() if self.first_divergence else None,
        }

    def __str__(self) -> str:
        lines = [*_table("layer", self.layers), *_table("output", [] if self.problem else self.outputs)]
        if first := self.first_divergence:
            lines.append(f"first layer that diverges: {first.operator} {quoted(first.name)}")
        return "\n".join([*lines, f"{'the models agree' if self.ok else 'the check failed'}: {self.summary()}"])

    __repr__ = __str__


def _table(title: str, differences: list[Difference]) -> list[str]:
    has_signatures = len({difference.signature for difference in differences}) > 1
    rows = [(title, "largest error", "allowed", "SNR (dB)", "")]
    for d in differences:
        name = f"{d.signature}: {d.name}" if has_signatures else f"{d.operator} {d.name}".strip()
        figures = ("-",) * 3 if d.problem else (f"{d.max_error:.3g}", f"{d.allowed:.3g}", f"{d.snr_db:.1f}")
        rows.append((name, figures[0], figures[1], figures[2], d.problem or ("ok" if d.ok else "differs")))
    return [*table(rows, "<>>><"), ""] if differences else []


def compare(
    a: Model,
    b: Model,
    samples: Samples | None = None,
    *,
    tolerance: float | None = None,
    seed: int = 0,
    count: int = DEFAULT_COUNT,
    signature: str | None = None,
    layers: bool = False,
    runtime: str | tuple[str, str] = "circleopt",
    reset: bool = False,
) -> Comparison:
    """Runs both models on the same inputs, and measures how far `b` is from `a`.

    Every signature is compared, unless `signature` names one. `samples` are for that one, or for subgraph 0; all else
    gets `count` generated samples. State carries from sample to sample, unless `reset`. `tolerance` is a share of an
    output's largest magnitude (at least 1). `runtime` is "circleopt" or "litert", or a pair with one for each model.
    That `a` cannot run is an Error; that `b` cannot is a failed comparison.
    """
    runtimes = (runtime, runtime) if isinstance(runtime, str) else tuple(runtime)
    if len(runtimes) != 2 or not set(runtimes) <= set(RUNTIMES):
        raise Error(f"the runtime is {' or '.join(RUNTIMES)}, or one of those for each model, not {runtime!r}")
    can_trace = "litert" not in runtimes
    if layers and not can_trace:
        raise Error("layers can be compared only in circleopt's own interpreter")
    if tolerance is not None and not tolerance >= 0:
        raise Error(f"the tolerance must not be negative, and is {tolerance}")
    if count < 1:
        raise Error("at least one sample is needed")
    entries = all_entries(a) if signature is None else [find_entry(a, signature)]
    require_model(b)
    if not any(entry.outputs for entry in entries):
        raise Error("the model has no outputs to compare")
    work = [
        (entry, sample)
        for entry in entries
        for sample in (
            load_samples(samples, a, entry.key)
            if samples is not None and entry is entries[0]
            else generate_samples(_narrowed(entry, b), count, seed, entry.key)
        )
    ]
    comparison = _Contest(a, b, runtimes, tolerance, layers).run(work, reset)
    if can_trace and not layers and any(not output.ok for output in comparison.outputs):
        comparison.first_divergence = _Contest(a, b, runtimes, tolerance, True).run(work, reset).first_divergence
    return comparison


def _narrowed(entry: Entry, other: Model) -> Model:
    """The entry's model, with those unknown dimensions of its inputs fixed that the other model has fixed."""
    model = entry.subgraph.model
    try:
        pairing = _Pairing(entry, other)
    except Error:  # the comparison will say why
        return model
    shapes = {}
    for position, theirs in zip(pairing.inputs, pairing.theirs.inputs, strict=True):
        ours = entry.inputs[position].shape
        if -1 in ours and len(ours) == len(theirs.shape) and ours != theirs.shape:
            shapes[position] = tuple(
                size if size >= 0 else fixed for size, fixed in zip(ours, theirs.shape, strict=True)
            )
    model = model.copy() if shapes else model
    for position, shape in shapes.items():
        find_entry(model, entry.key).inputs[position].shape = shape
    return model


class _Pairing:
    """One entry of each model, and which input and output of the one is which of the other."""

    def __init__(self, ours: Entry, model: Model) -> None:
        keys = [signature.key for signature in model.signatures]
        is_main = ours.subgraph is ours.subgraph.model.main
        self.ours, self.theirs = ours, find_entry(model, None if is_main and ours.key not in keys else ours.key)
        self.inputs = _positions(self.theirs.input_names, ours.input_names, "input")
        self.outputs = _positions(ours.output_names, self.theirs.output_names, "output")
        self.differences = [Difference(name, ours.key) for name in ours.output_names]

    def translate(self, sample: list[Array]) -> list[Array]:
        translated = []
        for position, tensor in zip(self.inputs, self.theirs.inputs, strict=True):
            source, value = self.ours.inputs[position], sample[position]
            is_alike = source.type == tensor.type and source.quantization == tensor.quantization
            translated.append(value if is_alike else to_stored(to_real(value, source), tensor))
        return translated


def _positions(names: list[str], others: list[str], what: str) -> list[int]:
    """Where each of `names` is among `others`: by name if they are the same names, or else by position."""
    if len(names) != len(others):
        raise Error(f"one has {plural(len(names), what)} and the other {len(others)}")
    by_name = set(names) == set(others) and len(set(names)) == len(names)
    return [others.index(name) for name in names] if by_name else list(range(len(names)))


class _Contest:
    def __init__(self, a: Model, b: Model, runtimes: tuple[str, ...], tolerance: float | None, layers: bool) -> None:
        self.models, self.runtimes, self.tolerance = (a, b), runtimes, tolerance
        self.is_quantized = _is_quantized(a, b)
        self.comparison = Comparison()
        self.twins: dict[Tensor, Tensor] | None = None
        if layers:
            theirs = dict(_computed(b))
            self.twins = {tensor: theirs[key] for key, tensor in _computed(a) if key in theirs}
        self.layers: dict[Tensor, Difference] = {}

    def run(self, work: list[tuple[Entry, list[Array]]], reset: bool) -> Comparison:
        comparison = self.comparison
        runners = [self._start(0)]
        pairings: dict[Entry, _Pairing] = {}
        for entry, sample in progress(work, "comparing"):
            for runner in runners if reset else ():
                runner.reset()
            wanted, seen = self._run(runners[0], sample, entry)
            try:
                if len(runners) == 1:
                    runners.append(self._start(1))
                if entry not in pairings:
                    pairings[entry] = _Pairing(entry, self.models[1])
                    comparison.outputs += pairings[entry].differences
                pairing = pairings[entry]
                got, seen_too = self._run(runners[1], pairing.translate(sample), pairing.theirs)
            except Error as error:
                comparison.problem = f"the second model does not run in the place of the first: {error}"
                break
            comparison.samples += 1
            for index, position in enumerate(pairing.outputs):
                tensors = entry.outputs[index], pairing.theirs.outputs[position]
                pairing.differences[index].add(wanted[index], got[position], tensors, self.tolerance, self.is_quantized)
            self._add_layers(seen, seen_too, entry)
        comparison.layers = list(self.layers.values())
        return comparison

    def _start(self, side: int) -> Interpreter | LiteRT:
        return (LiteRT if self.runtimes[side] == "litert" else Interpreter)(self.models[side])

    def _run(
        self, runner: Interpreter | LiteRT, sample: list[Array], entry: Entry
    ) -> tuple[list[Array], dict[tuple[Tensor, int], Array]]:
        """The outputs, and the layers by tensor and iteration, in the order in which they were computed."""
        seen: dict[tuple[Tensor, int], Array] = {}
        if self.twins is None or isinstance(runner, LiteRT):
            return runner.run(sample, entry.key), seen
        iterations: Counter[Tensor] = Counter()

        def keep(tensor: Tensor, value: Array) -> None:
            iterations[tensor] += 1
            if iterations[tensor] <= _ITERATIONS_KEPT:
                seen[tensor, iterations[tensor]] = value

        return runner.trace(sample, keep, entry.key, [*self.twins, *self.twins.values()]), seen

    def _add_layers(
        self, ours: dict[tuple[Tensor, int], Array], theirs: dict[tuple[Tensor, int], Array], entry: Entry
    ) -> None:
        for (tensor, iteration), want in ours.items():
            twin = (self.twins or {}).get(tensor)
            got = theirs.get((twin, iteration)) if twin else None
            if twin is None or got is None or got.shape != want.shape:  # a pass may lay a layer out anew
                continue
            if tensor not in self.layers:
                self.layers[tensor] = Difference(
                    tensor.name, entry.key, tensor.producer.code if tensor.producer else ""
                )
            agrees = self.layers[tensor].add(want, got, (tensor, twin), self.tolerance, self.is_quantized)
            if not agrees and self.comparison.first_divergence is None:
                self.comparison.first_divergence = self.layers[tensor]


def _computed(model: Model) -> Iterator[tuple[tuple[str, int], Tensor]]:
    """Each tensor that an operator computes, by its name and its number among those of that name."""
    namesakes: Counter[str] = Counter()
    for op in model.operators:
        for tensor in op.outputs:
            namesakes[tensor.name] += 1
            yield (tensor.name, namesakes[tensor.name]), tensor


def _is_quantized(a: Model, b: Model) -> bool:
    """Weights that both models merely dequantize leave the arithmetic exact, and earn no wider bound."""
    found = [[t for subgraph in model.subgraphs for t in subgraph.tensors if t.is_quantized] for model in (a, b)]
    return bool(found[0]) != bool(found[1]) or any(
        not tensor.is_constant or any(op.code != "DEQUANTIZE" for op, _ in tensor.uses)
        for tensor in found[0] + found[1]
    )
