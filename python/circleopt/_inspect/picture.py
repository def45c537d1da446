"""A picture of a model, by way of Graphviz. Each subgraph is a box, tied to the operators that call it.

Of unrolled steps only the last is drawn, and one node stands for the others.
"""

import os
import subprocess
from collections.abc import Iterator

from .._core import Error, Model, Operator, Subgraph, Tensor, printable, write_contents
from .._support.wording import plural
from .steps import EarlierSteps, earlier_steps

_RENDERED = ("svg", "png", "pdf")
_CALL_ROLES = {"WHILE": ["condition", "body"], "IF": ["then", "else"]}
_LONGEST_LINE = 44
_MAXIMUM_OPERATORS = 1500  # Graphviz takes minutes for more
_LAYOUT_SECONDS = 120
_PORT = 'shape=box, style="rounded,filled", fillcolor="#e4f1dd"'


def draw(model: Model, path: str | os.PathLike[str]) -> None:
    """Writes a .dot file, or with Graphviz installed a .svg, .png or .pdf file."""
    suffix = os.path.splitext(path)[1][1:].lower()
    if suffix not in ("dot", "gv", *_RENDERED):
        raise Error("a picture's name must end in .svg, .png, .pdf or .dot")
    left_out = {subgraph: earlier_steps(subgraph) for subgraph in model.subgraphs}
    drawn = len(model.operators) - sum(len(steps.operators) for layers in left_out.values() for steps in layers)
    if suffix in _RENDERED and drawn > _MAXIMUM_OPERATORS:
        raise Error(
            f"{drawn:,} operators are too many: {_MAXIMUM_OPERATORS:,} can be laid out, and a .dot file has no limit"
        )
    source = _to_dot(model, left_out).encode()
    write_contents(path, _render(source, suffix) if suffix in _RENDERED else source)


def _render(source: bytes, suffix: str) -> bytes:
    try:
        done = subprocess.run(
            ["dot", f"-T{suffix}"], input=source, capture_output=True, check=False, timeout=_LAYOUT_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise Error(f"Graphviz did not lay the graph out in {_LAYOUT_SECONDS} s; a .dot file needs no layout") from None
    except FileNotFoundError:
        raise Error(f"a .{suffix} picture needs Graphviz's `dot`: install graphviz, or write a .dot file") from None
    if done.returncode:
        raise Error(f"Graphviz failed: {' '.join(done.stderr.decode(errors='replace').split())[:300]}")
    return done.stdout


def _to_dot(model: Model, left_out: dict[Subgraph, list[EarlierSteps]]) -> str:
    indices = {subgraph: index for index, subgraph in enumerate(model.subgraphs)}
    roles: dict[Subgraph, str] = {}
    calls = []
    for op in model.operators:
        for position, callee in enumerate(op.callees):
            role = [*_CALL_ROLES.get(op.code, [])[position:], "callee"][0]
            roles[callee] = f"{role} of {op.code}"
            calls.append(
                f"  g{indices[op.subgraph]}o{op.id} -> g{indices[callee]}top "
                f'[lhead=cluster{indices[callee]}, label={_label(role)}, style=dashed, color="#b36b00"];'
            )
    lines = [
        "digraph model {",
        '  graph [compound=true, newrank=true, nslimit=10, fontname="Helvetica", fontsize=12, ranksep=0.3];',
        '  node [fontname="Helvetica", fontsize=10, shape=box, style=filled, fillcolor="#e3ecf7"];',
        '  edge [fontname="Helvetica", fontsize=8, color="#666666"];',
    ]
    for subgraph, index in indices.items():
        title = _label(f"subgraph {index}: {subgraph.name}", roles.get(subgraph, ""))
        lines.append(f'  subgraph cluster{index} {{ label={title}; color="#999999";')
        lines += (f"    {line}" for line in dict.fromkeys(_statements(subgraph, f"g{index}", left_out[subgraph])))
        lines.append("  }")
    return "\n".join([*lines, *calls, "}", ""])


def _statements(subgraph: Subgraph, prefix: str, left_out: list[EarlierSteps]) -> Iterator[str]:
    stand_in = {op: f"{prefix}s{index}" for index, steps in enumerate(left_out) for op in steps.operators}

    def node(op: Operator) -> str:
        return stand_in.get(op, f"{prefix}o{op.id}")

    def edge(tensor: Tensor | None, target: str) -> Iterator[str]:
        if tensor is not None and tensor.producer is not None:
            if node(tensor.producer) != target:
                yield f"{node(tensor.producer)} -> {target} [label={_label(' ' + str(tensor))}];"
        elif tensor is not None and tensor.is_input:
            yield f"{prefix}t{tensor.id} -> {target};"

    yield f"{prefix}top [shape=point, style=invis];"
    for tensor in subgraph.inputs:
        yield f"{prefix}t{tensor.id} [label={_label(tensor.name, str(tensor))}, {_PORT}];"
        yield f"{prefix}top -> {prefix}t{tensor.id} [style=invis];"
    for index, steps in enumerate(left_out):
        label = _label(
            "earlier steps, like the one below", plural(len(steps.operators), "operator"), f"const {steps.weights}"
        )
        yield f'{prefix}s{index} [label={label}, shape=box3d, fillcolor="#fbe3c0"];'
    for op in subgraph.operators:
        colour = ', fillcolor="#fbe3c0"' if op.callees else ""
        if op not in stand_in:
            yield f"{node(op)} [label={_label(*_operator_lines(op))}{colour}];"
        for operand in dict.fromkeys(op.inputs):
            yield from edge(operand, node(op))
    for position, tensor in enumerate(subgraph.outputs):
        yield f"{prefix}r{position} [label={_label(f'output {position}', tensor.name)}, {_PORT}];"
        yield from edge(tensor, f"{prefix}r{position}")


def _operator_lines(op: Operator) -> list[str]:
    activation = op.options.get("fused_activation_function", "NONE")
    held = [
        f"{'variable' if t.is_variable else 'const'} {t}" for t in op.inputs if t and (t.is_constant or t.is_variable)
    ]
    return [op.code if activation == "NONE" else f"{op.code} + {activation}", *held[:6], "..." * (len(held) > 6)]


def _label(*lines: str) -> str:
    """A quoted label in which nothing from the model can act as syntax, an escape or an entity."""

    def escaped(line: str) -> str:
        line = printable(line).replace("\ufffe", "?").replace("\uffff", "?")  # XML has no place for these two
        line = line if len(line) <= _LONGEST_LINE else "..." + line[3 - _LONGEST_LINE :]
        return line.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")

    return '"' + "\\n".join(escaped(line) for line in lines if line) + '"'
