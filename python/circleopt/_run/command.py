"""A user's command as a runtime, for onert-micro and for real boards. docs/verification.md describes the exchange."""

import json
import math
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from .._core import Error, Model, Tensor
from .._model.arrays import Array
from .._model.entries import find_entry
from .._support.processes import describe_exit, fill_placeholders, last_words, run_to_end
from .._support.wording import quoted
from .runner import Runner, keeps_state

EXCHANGE_VERSION = 1


class CommandRunner(Runner):
    """Runs the command once for each batch of samples. `timeout` is the time that it gets for each sample.

    The command starts from the initial state every time. So a model with state is given its earlier samples again.
    """

    def __init__(self, words: Sequence[str], model: Model, content: bytes, timeout: float) -> None:
        self._words = words
        self._content = content
        self._format = model.format
        self._timeout = timeout
        self._entry = find_entry(model)
        self._keeps_state = keeps_state(model)
        self._history: list[Sequence[Array]] = []
        for tensor in [*self._entry.inputs, *self._entry.outputs]:
            if tensor.type == "STRING" or (tensor.shape.count(-1) > 1 and tensor.is_output):
                raise Error(f"{quoted(tensor.name)} is {tensor}, which a raw file cannot hold; fix its shape or type")

    def reset(self) -> None:
        self._history = []

    def run(self, inputs: Sequence[Array], signature: str | None = None) -> list[Array]:
        return next(self.run_each([inputs], signature))

    def run_each(
        self, samples: Iterable[Sequence[Array]], signature: str | None = None, reset: bool = False
    ) -> Iterator[list[Array]]:
        if signature is not None and signature != self._entry.key:
            raise Error(f"a command runs only subgraph 0, and not the signature {quoted(signature)}")
        if reset and self._keeps_state:
            yield from super().run_each(samples, signature, reset)
            return
        first_new = len(self._history)
        batch = [*self._history, *samples]
        if self._keeps_state:
            self._history = batch
        with tempfile.TemporaryDirectory(prefix="circleopt-") as name:
            folder = Path(name)
            self._write(folder, batch)
            self._execute(folder, len(batch))
            results = [
                [_read_output(folder / f"output_{number}_{at}.bin", t) for at, t in enumerate(self._entry.outputs)]
                for number in range(first_new, len(batch))
            ]
        yield from results

    def _write(self, folder: Path, batch: list[Sequence[Array]]) -> None:
        (folder / f"model.{self._format}").write_bytes(self._content)
        for number, sample in enumerate(batch):
            for position, value in enumerate(sample):
                value.astype(value.dtype.newbyteorder("<")).tofile(folder / f"input_{number}_{position}.bin")
        manifest = {
            "version": EXCHANGE_VERSION,
            "model": f"model.{self._format}",
            "inputs": _described(self._entry.input_names, self._entry.inputs),
            "outputs": _described(self._entry.output_names, self._entry.outputs),
            "samples": [[value.shape for value in sample] for sample in batch],
        }
        (folder / "manifest.json").write_text(json.dumps(manifest), "utf-8")

    def _execute(self, folder: Path, count: int) -> None:
        values = {"model": folder / f"model.{self._format}", "folder": folder, "count": count}
        timeout = self._timeout * count
        with tempfile.TemporaryFile() as log:
            status = run_to_end(fill_placeholders(self._words, values), log.fileno(), timeout)
            if status != 0:
                raise Error(f"the command {describe_exit(status, timeout)}{last_words(log)}")


def _described(names: list[str], tensors: list[Tensor]) -> list[dict[str, object]]:
    return [{"name": name, "dtype": t.dtype.name, "shape": t.shape} for name, t in zip(names, tensors, strict=True)]


def _read_output(path: Path, tensor: Tensor) -> Array:
    if not path.is_file():
        raise Error(f"the command did not write {path.name}")
    data = path.read_bytes()
    try:
        return np.frombuffer(data, tensor.dtype.newbyteorder("<")).reshape(tensor.shape).astype(tensor.dtype)
    except ValueError:
        needed = abs(math.prod(tensor.shape)) * tensor.dtype.itemsize
        amount = f"a multiple of {needed:,}" if -1 in tensor.shape else f"{needed:,}"
        raise Error(f"the command wrote {len(data):,} bytes to {path.name}, but {tensor} takes {amount}") from None
