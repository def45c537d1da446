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


def python_lines(prefix, namespace, names):
    for name in names:
        value = getattr(namespace, name)
        yield f"{prefix}.{name}"
        if inspect.isclass(value) or inspect.isroutine(value):
            module = inspect.getmodule(value) or circleopt._core
            source = (
                Path(circleopt.__file__).with_name("_core.pyi") if module is circleopt._core else Path(module.__file__)
            )
            for node in ast.parse(source.read_text("utf-8")).body:
                if getattr(node, "name", None) == value.__name__:
                    yield from definition_lines(f"{prefix}.{name}", node)


def current():
    lines = set(python_lines("circleopt", circleopt, circleopt.__all__))
    for module in [pattern]:
        own = [n for n, v in vars(module).items() if is_public(n) and inspect.getmodule(v) is module]
        lines |= set(python_lines(module.__name__, module, [n for n in own if not n.startswith("pytest_")]))
    for module in quantization, reduction, testing:
        lines |= set(python_lines(module.__name__, module, module.__all__))
    for command in cli.COMMANDS:
        parser = Parser(command, None, [])
        importlib.import_module(f"circleopt.cli.{command}").add_arguments(parser)
        lines |= {f"circleopt {command} {flag}" for added in parser.flags for flag in added.action.option_strings}
    return lines


def test_nothing_is_gone():
    assert sorted(set(LIST.read_text("utf-8").splitlines()) - current()) == []


def test_nothing_is_unlisted():
    assert sorted(current() - set(LIST.read_text("utf-8").splitlines())) == []


if __name__ == "__main__":
    listed = set(LIST.read_text("utf-8").splitlines()) if LIST.exists() else set()
    LIST.write_text("".join(f"{line}\n" for line in sorted(listed | current())), "utf-8")
