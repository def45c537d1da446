"""What programs are written against stays. res/stored/interface.txt lists it, and only ever gains lines.

After adding to the interface, run this file to bring the list up to date.
"""

import ast
import importlib
import inspect
from pathlib import Path

import circleopt
from circleopt import cli, pattern, quantization, reduction, testing
from circleopt.cli.parser import Parser

LIST = Path(__file__).resolve().parents[2] / "res/stored/interface.txt"


def is_public(name):
    return not name.startswith("_") or name in ("__init__", "__call__")


def function_lines(name, arguments):
    """A line for each argument, so that adding an optional one takes no line away."""
    yield name
    positional = arguments.posonlyargs + arguments.args
    defaults = [None] * (len(positional) - len(arguments.defaults)) + arguments.defaults
    places = [*range(len(positional)), *["keyword"] * len(arguments.kwonlyargs)]
    for place, argument, default in zip(
        places, positional + arguments.kwonlyargs, defaults + arguments.kw_defaults, strict=True
    ):
        if argument.arg != "self":
            yield f"{name}({place}: {argument.arg}{'=' + ast.unparse(default) if default else ''})"


def definition_lines(name, node):
    if isinstance(node, ast.FunctionDef):
        yield from function_lines(name, node.args)
        return
    yield name
    for member in getattr(node, "body", []):
        member_name = getattr(member, "name", None) or getattr(getattr(member, "target", None), "id", "_")
        if is_public(member_name):
            yield from definition_lines(f"{name}.{member_name}", member)


def public_values():
    """Each public name in full, and its value."""
    own = [name for name, value in vars(pattern).items() if is_public(name) and inspect.getmodule(value) is pattern]
    for module in circleopt, pattern, quantization, reduction, testing:
        for name in own if module is pattern else module.__all__:
            yield f"{module.__name__}.{name}", getattr(module, name)


def definitions(value):
    """The source of a class or function as an editor finds it: for the C++ module, in its stub."""
    if not (inspect.isclass(value) or inspect.isroutine(value)):
        return []
    module = inspect.getmodule(value) or circleopt._core
    source = Path(circleopt.__file__).with_name("_core.pyi") if module is circleopt._core else Path(module.__file__)
    return [node for node in ast.parse(source.read_text("utf-8")).body if getattr(node, "name", None) == value.__name__]


def current():
    lines = set()
    for name, value in public_values():
        lines.add(name)
        lines.update(line for node in definitions(value) for line in definition_lines(name, node))
    for command in cli.COMMANDS:
        parser = Parser(command, None, [])
        importlib.import_module(f"circleopt.cli.{command}").add_arguments(parser)
        lines |= {f"circleopt {command} {flag}" for added in parser.flags for flag in added.action.option_strings}
    return lines


def undocumented(name, node):
    """A property's setter and a method's overloads share one docstring, so any definition of a name may have it."""
    if not ast.get_docstring(node):
        yield name
    if isinstance(node, ast.ClassDef):
        methods = [m for m in node.body if isinstance(m, ast.FunctionDef) and not m.name.startswith("_")]
        documented = {method.name for method in methods if ast.get_docstring(method)}
        yield from {f"{name}.{method.name}" for method in methods if method.name not in documented}


def test_everything_public_has_a_docstring():
    nodes = [(name, node) for name, value in public_values() for node in definitions(value)]
    assert len(nodes) > 50
    assert sorted(missing for name, node in nodes for missing in undocumented(name, node)) == []


def test_nothing_is_gone():
    assert sorted(set(LIST.read_text("utf-8").splitlines()) - current()) == []


def test_nothing_is_unlisted():
    assert sorted(current() - set(LIST.read_text("utf-8").splitlines())) == []


if __name__ == "__main__":
    listed = set(LIST.read_text("utf-8").splitlines()) if LIST.exists() else set()
    LIST.write_text("".join(f"{line}\n" for line in sorted(listed | current())), "utf-8")
