"""Runs a streaming model on whole clips, so that it takes and gives what its original did."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from .._core import Error, Model, Signature
from .._model.arrays import Array, to_real, to_stored
from .._model.entries import Entry, find_entry
from .._model.streaming import Streaming, get_streaming
from .generation import generate_samples
from .runner import Runner
from .samples import Samples, count_samples, iterate_samples

Call = Callable[[list[Array]], Sequence[Array]]
"""Runs the model once on some runtime: all of its inputs in, all of its outputs out."""


class Clips:
    """The clips of one streaming model. A clip is a list with an array for each of the original's inputs."""

    def __init__(self, model: Model, streaming: Streaming) -> None:
        self.model = model
        self.streaming = streaming
        self.entry = find_entry(model)
        """Subgraph 0 without its states. Its tensors have the shapes of one call."""
        inputs, outputs = len(streaming.input_axes), len(streaming.output_axes)
        self.entry.inputs = self.entry.inputs[:inputs]
        self.entry.input_names = self.entry.input_names[:inputs]
        self.entry.outputs = self.entry.outputs[:outputs]
        self.entry.output_names = self.entry.output_names[:outputs]

    @classmethod
    def of(cls, model: Model) -> "Clips | None":
        """None for a model that does not stream."""
        streaming = get_streaming(model)
        return cls(model, streaming) if streaming else None

    def load(self, source: Samples) -> Iterator[list[Array]]:
        """The clips in `source`, which is anything that `load_samples` takes. They may have any length."""
        return iterate_samples(source, self._stand_in())

    def count(self, source: Samples) -> int | None:
        """How many clips there are, if that can be told without using them up."""
        return count_samples(source, self._stand_in())

    def _stand_in(self) -> Model:
        """A model that has the original's inputs, with time unknown."""
        stand_in = Model()
        builder = stand_in.main.builder()
        ports = {}
        for name, tensor, axis in zip(
            self.entry.input_names, self.entry.inputs, self.streaming.input_axes, strict=True
        ):
            shape = [-1 if index == axis else size for index, size in enumerate(tensor.shape)]
            ports[name] = builder.input(tensor.name, shape, tensor.type)
            ports[name].quantization = tensor.quantization
        stand_in.signatures = [Signature("clip", stand_in.main, ports, {})]
        return stand_in

    def generate(self, count: int, seed: int) -> list[list[Array]]:
        """`count` clips of the original's length."""
        length = self.streaming.clip_frames
        calls = math.ceil(length / self.streaming.frames)
        samples = generate_samples(self.model, count * calls, seed)

        def join(parts: list[list[Array]], position: int, axis: int | None) -> Array:
            if axis is None:
                return parts[0][position]
            return np.concatenate([part[position] for part in parts], axis).take(range(length), axis)

        axes = list(enumerate(self.streaming.input_axes))
        return [[join(samples[clip::count], position, axis) for position, axis in axes] for clip in range(count)]

    def length(self, clip: Sequence[Array]) -> int:
        """The number of its frames."""
        axes = self.streaming.input_axes
        lengths = {array.shape[axis] for array, axis in zip(clip, axes, strict=True) if axis is not None}
        if len(lengths) > 1:
            raise Error(f"the inputs of a clip must have one length, and they have {sorted(lengths)} frames")
        return int(lengths.pop())

    def feed(self, call: Call, clip: Sequence[Array]) -> Iterator[Sequence[Array]]:
        """Gives the outputs of each call, without the states. Those start as zeros, and go from call to call."""
        streaming, length = self.streaming, self.length(clip)
        states = [to_stored(np.zeros(tensor.shape), tensor) for tensor, _ in streaming.states]
        for start in range(0, length, streaming.frames):
            # The last frame is repeated to fill the last call: the model ignores what fills it.
            chosen = np.minimum(np.arange(start, start + streaming.frames), length - 1)
            chunk = [
                array if axis is None else array.take(chosen, axis)
                for array, axis in zip(clip, streaming.input_axes, strict=True)
            ]
            results = call(chunk + states)
            yield results[: len(streaming.output_axes)]
            states = [
                value if source.quantization == result.quantization else to_stored(to_real(value, result), source)
                for value, (source, result) in zip(results[len(streaming.output_axes) :], streaming.states, strict=True)
            ]

    def run(self, call: Call, clip: Sequence[Array]) -> list[Array]:
        """What the original gives for the clip."""
        streaming, length = self.streaming, self.length(clip)
        if length < streaming.clip_frames or (length - streaming.clip_frames) % streaming.frames:
            raise Error(
                f"the model takes clips of {streaming.clip_frames} frames, or longer by a multiple of "
                f"{streaming.frames}, and this one has {length}"
            )
        calls = list(self.feed(call, clip))
        outputs = []
        for position, (axis, delay) in enumerate(zip(streaming.output_axes, streaming.output_delays, strict=True)):
            if axis is None:
                outputs.append(calls[-1][position])
            else:
                sequence = np.concatenate([results[position] for results in calls], axis)
                outputs.append(np.split(sequence, [delay], axis)[1])
        return outputs


class ClipRunner(Runner):
    """Takes a clip where the runner that it wraps takes one call's inputs."""

    def __init__(self, clips: Clips, runner: Runner) -> None:
        self._clips = clips
        self._runner = runner

    def run(self, inputs: Sequence[Array], signature: str | None = None) -> list[Array]:
        return self._clips.run(lambda call: self._runner.run(call, signature), inputs)

    def reset(self) -> None:
        """Every clip starts from zeros anyway."""

    def close(self) -> None:
        self._runner.close()


def on_clips(model: Model, runner: Runner) -> Runner:
    """`runner` itself, unless `model` streams."""
    clips = Clips.of(model)
    return ClipRunner(clips, runner) if clips else runner


def clip_entry(model: Model, key: str | None = None) -> Entry:
    """Like `find_entry`, but without the states of a streaming model."""
    entry, clips = find_entry(model, key), Clips.of(model)
    return clips.entry if clips and entry.subgraph is model.main else entry
