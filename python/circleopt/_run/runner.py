"""What every runtime offers: a model that is loaded and can be run."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from .._core import Model
from .._model.arrays import Array
from .interpreter import Interpreter

Self = TypeVar("Self", bound="Runner")


class Runner:
    """A model on one runtime. It keeps the model's state from run to run. Every failure is an Error."""

    def run(self, inputs: Sequence[Array], signature: str | None = None) -> list[Array]:
        """Takes and returns arrays in the subgraph's order, of the types that the model declares."""
        raise NotImplementedError

    def run_each(
        self, samples: Iterable[Sequence[Array]], signature: str | None = None, reset: bool = False
    ) -> Iterator[list[Array]]:
        """Runs samples in order, each from the initial state if `reset`. A slow starter takes them all at once."""
        for sample in samples:
            if reset:
                self.reset()
            yield self.run(sample, signature)

    def reset(self) -> None:
        """Returns the model to its initial state."""
        raise NotImplementedError

    def close(self) -> None:
        """Frees the process or the files that it holds."""

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class InterpreterRunner(Runner):
    """circleopt's own interpreter."""

    def __init__(self, model: Model, threads: int = 1) -> None:
        self.interpreter = Interpreter(model, threads)

    def run(self, inputs: Sequence[Array], signature: str | None = None) -> list[Array]:
        return self.interpreter.run(inputs, signature)

    def reset(self) -> None:
        self.interpreter.reset()


def keeps_state(model: Model) -> bool:
    """Whether a run can depend on the runs before it."""
    return any(
        op.has_side_effects or any(tensor is not None and tensor.is_variable for tensor in op.inputs)
        for op in model.operators
    )
