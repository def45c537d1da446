"""The self-test of a compiled model: generated inputs, and the outputs that the interpreter gives for them."""

import itertools
from collections.abc import Sequence

import numpy as np

from .. import _core
from .._compare.judge import quantization_kinds
from .._core import Error, Model
from .._model.arrays import Array
from .._run.clips import Clips
from .._run.generation import generate_samples
from .._run.interpreter import Interpreter
from .._run.runner import keeps_state
from .interface import ALIGNMENT, NOTICE, Interface, Port

Call = tuple[Sequence[Array], Sequence[Array]]

_MAXIMUM_PORT_BYTES = 128 << 20
_STATEFUL_CALLS = 3
_STREAMING_CALLS = 16
# Shares of an output's largest magnitude. Where floats are rounded to integers, a last bit can change a whole step.
_FLOAT_TOLERANCE = 1e-4
_ROUNDED_TOLERANCE = 0.03


def write_self_test(model: Model, interface: Interface, uses_floats: bool) -> str:
    """The text of NAME_self_test.c. Unless a kernel `uses_floats`, every value must be the recorded one."""
    port_bytes = sum(port.size * port.tensor.dtype.itemsize for port in interface.inputs + interface.outputs)
    if port_bytes > _MAXIMUM_PORT_BYTES:
        raise Error(
            f"the inputs and outputs take {port_bytes:,} bytes, and a self-test holds at most {_MAXIMUM_PORT_BYTES:,}"
        )
    calls = _record(model)
    name, macro = interface.name, interface.macro
    is_rounded = bool(quantization_kinds(model) - {"weights"})
    lines = [
        f"/* {NOTICE} */",
        f"/* Runs {name} on recorded inputs, and compares the outputs with those of circleopt's interpreter.",
        f" * Call {name}_self_test from your firmware, or define CIRCLEOPT_SELF_TEST_MAIN for a program of its own. */",
        "#include <math.h>",
        "#include <stddef.h>",
        "",
        f'#include "../{name}.h"',
        "",
    ]
    arguments, checks = ["arena"], []
    for position, port in enumerate(interface.inputs):
        lines += _array(port, port.argument, [inputs[position] for inputs, _ in calls])
        arguments.append(f"{port.argument} + call * {port.size}" if port.size else "NULL")
    for position, port in enumerate(interface.outputs):
        arguments.append(port.argument if port.size else "NULL")
        if port.size:
            values = [outputs[position] for _, outputs in calls]
            lines += _array(port, f"expected{position}", values)
            lines += [f"static {port.c_type} {port.argument}[{port.size}];", ""]
            tolerance = _tolerance(port, np.stack(values), is_rounded) if uses_floats else 0
            checks += _check(port, f"expected{position}", tolerance)
    lines += [
        f"int32_t {name}_self_test(void* arena) {{",
        "  int32_t wrong = 0;",
        f"  {name}_reset(arena);",
        f"  for (int32_t call = 0; call < {len(calls)}; ++call) {{",
        f"    {name}_run({', '.join(arguments)});",
        *checks,
        "  }",
        f"  {name}_reset(arena);",
        "  return wrong;",
        "}",
        "",
        "#ifdef CIRCLEOPT_SELF_TEST_MAIN",
        "int main(void) {",
        f"  static unsigned char memory[{macro}_ARENA_BYTES + {ALIGNMENT}];",
        f"  return {name}_self_test(memory + {ALIGNMENT} - (uintptr_t)memory % {ALIGNMENT}) != 0;",
        "}",
        "#endif",
    ]
    return "\n".join(lines) + "\n"


def _record(model: Model) -> list[Call]:
    interpreter = Interpreter(model)
    calls: list[Call] = []

    def run(inputs: list[Array]) -> Sequence[Array]:
        calls.append((inputs, interpreter.run(inputs)))
        return calls[-1][1]

    if clips := Clips.of(model):
        (clip,) = clips.generate(1, seed=0)
        list(itertools.islice(clips.feed(run, clip), max(clips.streaming.output_delays, default=0) + _STREAMING_CALLS))
    else:
        for sample in generate_samples(model, _STATEFUL_CALLS if keeps_state(model) else 1):
            run(sample)
    return calls


def _array(port: Port, name: str, values: list[Array]) -> list[str]:
    if not port.size:
        return []
    elements = _core.c_array(port.tensor.type, np.stack(values).tobytes())
    return [f"static const {port.c_type} {name}[{len(values) * port.size}] = {elements};", ""]


def _tolerance(port: Port, values: Array, is_rounded: bool) -> float:
    if values.dtype.kind == "f":
        magnitude = float(np.abs(values[np.isfinite(values)]).max(initial=1))
        return magnitude * (_ROUNDED_TOLERANCE if is_rounded else _FLOAT_TOLERANCE)
    if port.tensor.is_quantized:
        return float(np.ceil(np.iinfo(values.dtype).max * _ROUNDED_TOLERANCE))
    return 0


def _check(port: Port, expected: str, tolerance: float) -> list[str]:
    differs = "got != want"
    if port.tensor.type == "FLOAT32":
        differs += " && !(isnan(got) && isnan(want))"
    if tolerance:
        differs += f" && !(fabsf((float)got - (float)want) <= {_core.c_float(tolerance)})"
    return [
        f"    for (int32_t i = 0; i < {port.size}; ++i) {{",
        f"      const {port.c_type} got = {port.argument}[i], want = {expected}[call * {port.size} + i];",
        f"      wrong += {differs};",
        "    }",
    ]
