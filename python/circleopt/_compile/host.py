"""Builds a compiled model with the host's C compiler, and runs it as a runtime that `compare` can use."""

import ctypes
import os
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .._core import Error, Model
from .._model.arrays import Array
from .._run.runner import Runner
from .._run.runtimes import Runtime
from .._support.processes import describe_exit, last_words, run_to_end, split_command
from .._support.wording import quoted
from .folder import write_folder
from .generation import Generated
from .interface import ALIGNMENT

_BUILD_TIMEOUT = 1800
_GUARD_BYTES = 64
_GARBAGE = 0xFF  # a NaN in every float, so that a value which is read before it is written shows


def host_compiler() -> list[str]:
    """The words of $CC, or else cc."""
    words = split_command(os.environ.get("CC") or "cc")
    if not shutil.which(words[0]):
        raise Error(f"cannot verify without a C compiler: there is no {quoted(words[0])}; install one, or set CC")
    return words


def build_library(generated: Generated) -> ctypes.CDLL:
    name = generated.interface.name
    with tempfile.TemporaryDirectory(prefix="circleopt-") as folder, tempfile.TemporaryFile() as log:
        write_folder(Path(folder), generated.files)
        words = [*host_compiler(), "-std=c99", "-O2", "-shared", "-fPIC", f"{name}.c", f"self_test/{name}_self_test.c"]
        status = run_to_end([*words, "-lm", "-o", "model.so"], log.fileno(), _BUILD_TIMEOUT, Path(folder))
        if status != 0:
            raise Error(f"cannot verify: {quoted(words[0])} {describe_exit(status, _BUILD_TIMEOUT)}{last_words(log)}")
        try:
            return ctypes.CDLL(os.path.join(folder, "model.so"))
        except OSError as error:
            raise Error(
                f"cannot verify: what {quoted(words[0])} builds does not load on this machine: {error}"
            ) from None


class HostRunner(Runner):
    """Takes and gives a streaming model's states as the model itself does, by way of their places in the arena."""

    def __init__(self, generated: Generated, library: ctypes.CDLL) -> None:
        self._interface = generated.interface
        self._library = library
        size = generated.arena_bytes
        memory = np.full(size + _GUARD_BYTES + ALIGNMENT, _GARBAGE, np.uint8)
        self._arena = memory[-memory.ctypes.data % ALIGNMENT :]
        self._guard = self._arena[size:]
        self._reusable = self._arena[generated.state_bytes : size]
        pairs = self._interface.streaming.states if self._interface.streaming else []
        self._states = [
            np.ndarray(tensor.shape, tensor.dtype, self._arena.data, offset)
            for (tensor, _), offset in zip(pairs, generated.state_offsets, strict=True)
        ]
        self.reset()

    def run(self, inputs: Sequence[Array], signature: str | None = None) -> list[Array]:
        ports = self._interface.inputs
        for port, value in zip(ports, inputs, strict=False):
            if value.shape != port.shape:
                raise Error(
                    f"the code takes {quoted(port.name)} in the shape {list(port.shape)}, not {list(value.shape)}"
                )
        arrays = [np.ascontiguousarray(value, port.tensor.dtype) for port, value in zip(ports, inputs, strict=False)]
        for state, value in zip(self._states, inputs[len(ports) :], strict=True):
            state[...] = value
        outputs = [np.empty(port.shape, port.tensor.dtype) for port in self._interface.outputs]
        self._reusable[...] = _GARBAGE
        self._call("run", *arrays, *outputs)
        return outputs + [state.copy() for state in self._states]

    def reset(self) -> None:
        self._call("reset")

    def self_test(self) -> int:
        """The number of values that differ from the recorded ones."""
        return self._call("self_test")

    def _call(self, function: str, *arrays: Array) -> int:
        pointers = (ctypes.c_void_p(array.ctypes.data) for array in (self._arena, *arrays))
        result: int = self._library[f"{self._interface.name}_{function}"](*pointers)
        if (self._guard != _GARBAGE).any():
            raise Error("the code wrote past its arena")
        return result


@dataclass(frozen=True, kw_only=True)
class HostRuntime(Runtime):
    """Runs the code that was generated, whichever model it is asked for."""

    generated: Generated
    library: ctypes.CDLL

    def start(self, model: Model, content: bytes | None = None, threads: int = 1) -> HostRunner:
        return HostRunner(self.generated, self.library)


def host_runtime(generated: Generated) -> HostRuntime:
    library = build_library(generated)
    has_gates = any(layer.kind in ("GRU", "LSTM", "RNN") for layer in generated.layers)
    return HostRuntime(
        "c", "the generated C", is_embedded=True, sigmoid_from_tanh=has_gates, generated=generated, library=library
    )
