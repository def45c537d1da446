"""Passes written in Python. Once registered, they run among the built-in ones."""

import importlib
import os
import runpy
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from .. import _core
from .._core import Error, Model, OpBuilder, Operator, PassInfo, Pattern, Tensor

_registered: set[str] = set()


class PassError(Error):
    """A pass written in Python raised the exception that is this one's `__cause__`."""


class Decline:
    """What a rule returns for a candidate that it cannot prove. The reason completes "declined because ..."."""

    def __init__(self, reason: str) -> None:
        self.reason = reason


class Match:
    """`match["x"]` is a captured tensor. `name in match` is false for one that is absent, or in another alternative."""

    def __init__(self, operators: list[Operator], captures: dict[str, Tensor | None], target: str | None) -> None:
        self.operators = operators
        """The matched operators, with the root first."""
        self.root = operators[0]
        """The operator whose result the rule replaces."""
        self.target = target
        """The name of the target, if there is one."""
        self._captures = {name: tensor for name, tensor in captures.items() if tensor is not None}

    def __getitem__(self, name: str) -> Tensor:
        return self._captures[name]

    def __contains__(self, name: str) -> bool:
        return name in self._captures

    def get(self, name: str) -> Tensor | None:
        """The captured tensor, or None if it is absent."""
        return self._captures.get(name)


class PassContext:
    """How a pass over the whole model tells the report what it did."""

    def __init__(self, target: str | None) -> None:
        self.target = target
        """The name of the target, if there is one."""
        self._events: list[tuple[str, Operator | None, str]] = []

    def changed(self, message: str, operator: Operator | None = None) -> None:
        """Reports a change."""
        self._add("changed", operator, message)

    def declined(self, reason: str, operator: Operator | None = None) -> None:
        """Reports a candidate that was left as it is. The reason completes "declined because ..."."""
        self._add("declined", operator, reason)

    def warn(self, message: str, operator: Operator | None = None) -> None:
        """Adds a warning to the report."""
        self._add("warning", operator, message)

    def _add(self, kind: str, operator: Operator | None, message: str) -> None:
        if not isinstance(operator, Operator | None):
            raise TypeError(f"an Operator is needed, not {type(operator).__name__}")
        self._events.append((kind, operator, str(message)))


RuleFunction = Callable[[Match, OpBuilder], Tensor | Sequence[Tensor | None] | Decline | None]
PassFunction = Callable[[Model, PassContext], object]


def register_rule(
    pattern: Pattern,
    name: str | None = None,
    *,
    effect: str = "keeps_values",
    stage: str = "simplify",
    may_retype: bool = False,
) -> Callable[[RuleFunction], PassInfo]:
    """A decorator: `function(match, builder)` becomes a pass, named after it, with its docstring as the help.

    The function returns the tensor that replaces the root's output (a list, if it has several), a Decline, or None for
    no candidate. Unless it returns a replacement, what it built is removed.
    """
    if not isinstance(pattern, Pattern):
        raise Error("register_rule takes a pattern: @register_rule(op(...))")

    def register(function: RuleFunction) -> PassInfo:
        pass_name = name or function.__name__

        def rewrite(
            operators: list[Operator], captures: dict[str, Tensor | None], builder: OpBuilder, target: str | None
        ) -> tuple[str, list[Tensor | None], str]:
            with _blaming(f"the pass {pass_name}"):
                answer = function(Match(operators, captures, target), builder)
                if answer is None:
                    return "skip", [], ""
                if isinstance(answer, Decline):
                    return "decline", [], str(answer.reason)
                return "replace", _replacements(operators[0], answer), ""

        return _register(pass_name, function.__doc__, effect, stage, pattern, rewrite, may_retype)

    return register


def _replacements(root: Operator, answer: object) -> list[Tensor | None]:
    values: list[Any] = list(answer) if isinstance(answer, list | tuple) else [answer]
    if len(values) != len(root.outputs):
        raise ValueError(f"it returned {len(values)} values for the {len(root.outputs)} outputs of {root.code}")
    for value, output in zip(values, root.outputs, strict=True):
        if isinstance(value, Tensor):
            _core.check_replacement(root, value)
        elif value is not None or output.uses or output.is_output:
            raise TypeError(f"it returned {type(value).__name__} where a Tensor is needed")
    return values


def register_pass(
    name: str | None = None, *, effect: str = "keeps_values", stage: str = "prepare"
) -> Callable[[PassFunction], PassInfo]:
    """A decorator for what no rule can say: `function(model, context)` edits the model as it likes."""
    if callable(name):
        raise Error("write @register_pass() with its parentheses")

    def register(function: PassFunction) -> PassInfo:
        pass_name = name or function.__name__

        def run(model: Model, target: str | None) -> list[tuple[str, Operator | None, str]]:
            context, edits = PassContext(target), _core.edit_count()
            with _blaming(f"the pass {pass_name}"):
                function(model, context)
                model.validate()
            if _core.edit_count() != edits and all(kind != "changed" for kind, _, _ in context._events):
                context.changed("edited the model")
            return context._events

        return _register(pass_name, function.__doc__, effect, stage, None, run, False)

    return register


def _register(
    name: str,
    doc: str | None,
    effect: str,
    stage: str,
    pattern: Pattern | None,
    function: Callable[..., object],
    may_retype: bool,
) -> PassInfo:
    if not (name.isascii() and name.isidentifier()):
        raise Error(f"a pass is named with letters, digits and underscores, not {name!r}")
    summary = " ".join((doc or "A pass written in Python.").strip().split("\n\n")[0].split())
    # Registering a name again replaces it, since notebooks run a cell many times.
    _core.register_pass(name, summary, effect, stage, pattern, function, may_retype, name in _registered)
    _registered.add(name)
    return _core.find_pass(name)


def unregister_pass(name: str | PassInfo) -> None:
    """Removes a pass that was registered from Python."""
    name = name if isinstance(name, str) else name.name
    if name not in _registered:
        raise Error(f"no pass named {name!r} was registered from Python")
    _core.unregister_pass(name)
    _registered.remove(name)


def load_plugin(name: str) -> None:
    """Runs a Python file, or imports a module, for the passes that it registers."""
    is_file = name.endswith(".py") or os.sep in name
    if is_file and not os.path.isfile(name):
        raise Error(f"there is no plugin file '{name}'")
    with _blaming(f"the plugin '{name}'"):
        if is_file:
            runpy.run_path(name, run_name="circleopt_plugin")
        else:
            importlib.import_module(name)


@contextmanager
def _blaming(who: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        own = (
            os.path.dirname(os.path.dirname(__file__)) + os.sep,
            os.path.dirname(traceback.__file__) + os.sep,
            "<frozen",
        )
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(own)]
        place = f" at {frames[-1].filename}:{frames[-1].lineno}" if frames else ""
        cause = " ".join(str(error).split())
        raise PassError(f"{who} failed{place}: {type(error).__name__}: {cause}") from error
