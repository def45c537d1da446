"""The ways into a model: its signatures, and subgraph 0."""

from __future__ import annotations

from .._core import Error, Model, Signature, Subgraph, Tensor
from .._support.wording import quoted

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping


class Entry:
    """A subgraph's inputs and outputs in its own order, with the names that callers know them by."""

    def __init__(self, subgraph: Subgraph, signature: Signature | None) -> None:
        self.subgraph = subgraph
        self.key = signature.key if signature else None
        self.inputs = subgraph.inputs
        self.outputs = subgraph.outputs
        self.input_names = _names(self.inputs, signature.inputs if signature else {})
        self.output_names = _names(self.outputs, signature.outputs if signature else {})


def _names(tensors: list[Tensor], ports: Mapping[str, Tensor]) -> list[str]:
    """A tensor that stands twice takes its two names in turn."""
    known: dict[Tensor, list[str]] = {}
    for name, tensor in ports.items():
        known.setdefault(tensor, []).append(name)
    return [known[tensor].pop(0) if known.get(tensor) else tensor.name for tensor in tensors]


def require_model(given: object) -> Model:
    if not isinstance(given, Model):
        raise Error(f"a Model is needed, as circleopt.load gives, not {type(given).__name__}")
    return given


def find_entry(model: Model, key: str | None = None) -> Entry:
    """The signature named `key`; by default, subgraph 0."""
    for signature in require_model(model).signatures:
        if signature.key == key or (key is None and signature.subgraph is model.main):
            return Entry(signature.subgraph, signature)
    if key is None:
        return Entry(model.main, None)
    keys = ", ".join(quoted(signature.key) for signature in model.signatures)
    raise Error(f"the model has no signature {quoted(key)}; it has {keys or 'none'}")


def all_entries(model: Model) -> list[Entry]:
    """Subgraph 0, and then every other signature."""
    first = find_entry(model)
    return [first, *(Entry(s.subgraph, s) for s in model.signatures if s.key != first.key)]
