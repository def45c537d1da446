"""Which input and output of a second model stands for which of the first."""

from collections.abc import Collection

from .._core import Error, Model
from .._model.arrays import Array, to_real, to_stored
from .._model.entries import Entry
from .._model.streaming import get_streaming
from .._run.clips import clip_entry
from .._support.wording import plural

_TO_NHWC = (0, 2, 3, 1)
_TO_NCHW = (0, 3, 1, 2)


class Pairing:
    """One entry of each model. `transposed` holds "input" or "output" where the second takes NHWC for NCHW."""

    def __init__(self, ours: Entry, model: Model, transposed: Collection[str] = ()) -> None:
        keys = [signature.key for signature in model.signatures]
        is_main = ours.subgraph is ours.subgraph.model.main
        self.ours = ours
        self.theirs = clip_entry(model, None if is_main and ours.key not in keys else ours.key)
        self._transposed = transposed if is_main else ()
        self._inputs = _positions(self.theirs.input_names, ours.input_names, "input")
        self._outputs = _positions(ours.output_names, self.theirs.output_names, "output")
        self.output_tensors = [
            (tensor, self.theirs.outputs[at]) for tensor, at in zip(ours.outputs, self._outputs, strict=True)
        ]

    def their_input_shapes(self, as_in_file: bool) -> dict[int, tuple[int, ...]]:
        """The second model's input shapes, by the position and in the layout of the first's inputs."""
        shapes = {}
        streaming = get_streaming(self.theirs.subgraph.model)
        for index, (position, tensor) in enumerate(zip(self._inputs, self.theirs.inputs, strict=True)):
            shape = tensor.default_shape if as_in_file else tensor.shape
            if streaming and (axis := streaming.input_axes[index]) is not None:
                shape = (*shape[:axis], streaming.clip_frames, *shape[axis + 1 :])
            if "input" in self._transposed and len(shape) == 4:
                shape = tuple(shape[at] for at in _TO_NCHW)
            if tensor.is_ranked:
                shapes[position] = shape
        return shapes

    def to_theirs(self, sample: list[Array]) -> list[Array]:
        """A sample of the first model as the second takes it."""
        translated = []
        for position, tensor in zip(self._inputs, self.theirs.inputs, strict=True):
            source = self.ours.inputs[position]
            value = sample[position]
            if "input" in self._transposed and value.ndim == 4:
                value = value.transpose(_TO_NHWC).copy()
            is_alike = source.type == tensor.type and source.quantization == tensor.quantization
            translated.append(value if is_alike else to_stored(to_real(value, source), tensor))
        return translated

    def to_ours(self, outputs: list[Array]) -> list[Array]:
        """The second model's outputs in the order and layout of the first's."""
        ordered = [outputs[position] for position in self._outputs]
        if "output" in self._transposed:
            return [value.transpose(_TO_NCHW) if value.ndim == 4 else value for value in ordered]
        return ordered


def _positions(names: list[str], others: list[str], what: str) -> list[int]:
    """Where each of `names` is among `others`: by name if they are the same names, or else by position."""
    if len(names) != len(others):
        raise Error(f"one has {plural(len(names), what)} and the other {len(others)}")
    by_name = set(names) == set(others) and len(set(names)) == len(names)
    return [others.index(name) for name in names] if by_name else list(range(len(names)))
