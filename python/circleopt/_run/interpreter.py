"""The reference interpreter."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from numpy.typing import ArrayLike

from .. import _core
from .._core import Error, Model, Tensor
from .._model.arrays import Array
from .._model.entries import require_model
from .._model.nesting import Nestings, decode

Sample = Sequence[ArrayLike] | Mapping[str, ArrayLike] | Array


class Interpreter(_core.Interpreter):
    """Runs a model as it was when the interpreter was made.

    It takes the shapes of the arrays that it is given, and keeps the model's state from call to call until `reset()`.
    Runs release the GIL, and threads that share an interpreter take turns. `threads` is the number of cores that one
    run may use, and `variant` names an instruction set for the tuned kernels (by default, the best).
    """

    def __init__(self, model: Model, threads: int = 1, variant: str | None = None) -> None:
        super().__init__(require_model(model), threads, variant)
        self._nestings = Nestings(model)

    def __call__(self, /, *arrays: ArrayLike, **named: ArrayLike) -> Any:
        """`call` on subgraph 0, with the inputs by position or by name."""
        if arrays and named:
            raise Error("give the inputs by position or by name, not both")
        return self.call(named or arrays)

    def call(self, inputs: Sample, signature: str | None = None) -> Any:
        """Like `run`, but returns the model's nesting of outputs, or else a dict by its signature's keys."""
        node = self._nestings.node(signature)
        outputs = self.run(inputs, signature)
        given: set[int] = set()

        def take(position: int) -> Array:
            array = outputs[position].copy() if position in given else outputs[position]
            given.add(position)
            return array

        return decode(node, take)

    def tensors(
        self, inputs: Sample, names: Iterable[str] | None = None, signature: str | None = None
    ) -> dict[str, Array]:
        """Runs once, and returns the tensors that operators computed: all, or those named. In a loop, the last."""
        values: dict[str, Array] = {}

        def keep(tensor: Tensor, value: Array) -> None:
            values[tensor.name] = value

        if names is None:
            self.trace(inputs, keep, signature)
            return values
        wanted = dict.fromkeys([names] if isinstance(names, str) else names)
        computed = [tensor for op in self.model.operators for tensor in op.outputs]
        known = {tensor.name for tensor in computed}
        for name in wanted:
            if name not in known:
                raise Error(f"no operator computes a tensor named {name!r}{_core.suggestion(name, sorted(known))}")
        self.trace(inputs, keep, signature, [tensor for tensor in computed if tensor.name in wanted])
        for name in wanted:
            if name not in values:
                raise Error(f"this run did not compute {name!r} as an array")
        return {name: values[name] for name in wanted}

    def __repr__(self) -> str:
        return f"<Interpreter of {self.model!r}>"

    def __reduce__(self) -> Any:
        raise TypeError("an Interpreter cannot be pickled: send its model, and make one where it is needed")
