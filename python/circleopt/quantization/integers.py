"""Integer activations: calibrates a prepared model, and plans until the target runs every operator of the plan."""

from collections.abc import Iterator

from .._core import Error, Model, Tensor, apply_plan, has_int16_kernels
from .._model.entries import all_entries
from .._model.streaming import get_streaming
from .._support.wording import quoted
from .calibration import Statistics
from .feeding import Feed, find_links
from .flow import hidden_sources
from .operators import is_real
from .planning import Planner
from .precision import rounds
from .report import FloatOperator, QuantizationReport
from .request import Request
from .scales import Scales
from .selection import Selection
from .states import StateScales

_CONVERSIONS = ("QUANTIZE", "DEQUANTIZE")


def quantize_activations(model: Model, feed: Feed, request: Request, target: str, report: QuantizationReport) -> Model:
    """A copy of `model`, in which recurrent layers are still single operators."""
    dtype = request.activations
    statistics = Statistics(model, feed, "calibrating")
    ports = _Ports(model, request)
    sources = hidden_sources(model, ports.states)
    selection = Selection(model, statistics, dtype, request.keep_float, ports.integer_inputs(), sources)
    ports.check(statistics, selection)
    while True:
        integers = selection.integers
        states = StateScales(integers, statistics, sources)
        others = [op for op in integers if states.of(op) is None]
        scales = Scales(others, statistics, selection.needed, dtype, ports.states, has_int16_kernels(target))
        planner = Planner(integers, statistics, scales, states, dtype)
        ports.add_to(planner, selection)
        planner.add_operators()
        quantized, refusals = apply_plan(model, planner.plan, target)
        if not refusals:
            break
        selection.leave_in_float(refusals)
    floats = [op for op in model.operators if op in selection.floats and op.code not in _CONVERSIONS]
    report.float_operators = [FloatOperator.of(op, selection.floats[op]) for op in floats]
    report.samples, report.quantized = statistics.samples, len(integers)
    return quantized


class _Ports:
    """The model's inputs and outputs, and the type that each gets."""

    def __init__(self, model: Model, request: Request) -> None:
        self._model = model
        self._request = request
        called = {callee for op in model.operators for callee in op.callees}
        self._entries = [entry for entry in all_entries(model) if entry.subgraph not in called]
        streaming = get_streaming(model)
        self._recorded = [pair for pair in streaming.states if is_real(pair[0])] if streaming else []
        self._recorded_ports = {tensor for pair in self._recorded for tensor in pair}
        links = find_links(model, request.state)
        named: dict[str, list[Tensor]] = {}
        for entry in all_entries(model):
            for name, (at, back) in links[entry.key].items():
                if is_real(entry.inputs[at]):
                    named.setdefault(name, []).extend([entry.inputs[at], entry.outputs[back]])
        self.states = [*named.values(), *map(list, self._recorded)]
        """For each state, the inputs and outputs that pass it on."""

    def _typed(self) -> Iterator[tuple[Tensor, str, str, str | None]]:
        """Each real port whose type the user chose: with that type, its name and the key of its signature."""
        for entry in self._entries:
            for dtype, tensors, names in (
                (self._request.input_type, entry.inputs, entry.input_names),
                (self._request.output_type, entry.outputs, entry.output_names),
            ):
                for tensor, name in zip(tensors, names, strict=True):
                    if is_real(tensor) and tensor not in self._recorded_ports:
                        yield tensor, dtype, name, entry.key

    def integer_inputs(self) -> set[Tensor]:
        chosen = {tensor for tensor, _, _, _ in self._typed() if self._request.input_type != "float32"}
        return {tensor for tensor in chosen | self._recorded_ports if tensor.is_input}

    def check(self, statistics: Statistics, selection: Selection) -> None:
        """An integer port needs a range, and must not round an index."""
        for tensor, dtype, name, key in self._typed():
            if dtype == "float32":
                continue
            seen = statistics.range_of(tensor)
            if seen is None:
                raise Error(f"{quoted(name)} cannot be {dtype}, since the signature {quoted(key or '')} has no samples")
            if not seen.is_finite:
                raise Error(f"{quoted(name)} cannot be {dtype}, since it held NaN or infinity")
            end = selection.exact.get(tensor)
            if tensor.is_input and end and rounds(end) and statistics.is_whole(tensor):
                raise Error(f"{quoted(name)} cannot be {dtype}, since the model takes it for whole numbers")

    def add_to(self, planner: Planner, selection: Selection) -> None:
        """A recorded state gets the type of the operators at its two ends, since only the model reads it."""
        state_types: dict[Tensor, str | None] = {}
        for source, result in self._recorded:
            ends = [result.producer, *(consumer for consumer, _ in source.uses)]
            is_float = any(op is None or op in selection.floats for op in ends)
            state_types.update(dict.fromkeys((source, result), "float32" if is_float else None))
        for graph in dict.fromkeys(entry.subgraph for entry in self._entries):
            for tensor in filter(is_real, graph.inputs):
                planner.add_input(tensor, state_types.get(tensor, self._request.input_type))
            named = [t for s in self._model.signatures if s.subgraph is graph for t in s.outputs.values()]
            for tensor in filter(is_real, dict.fromkeys([*graph.outputs, *named])):
                planner.add_output(tensor, state_types.get(tensor, self._request.output_type))
