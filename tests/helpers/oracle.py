"""One-operator models, and LiteRT as the judge of what they compute."""

import json
from dataclasses import dataclass, replace

import numpy as np

import circleopt
from helpers.deployed import on_litert


@dataclass(frozen=True)
class Operand:
    """An input of the model, a constant, or an output (whose array gives only the type)."""

    array: np.ndarray
    constant: bool = False
    scale: object = None  # a number, or one for each index along `axis`
    zero_point: object = 0
    axis: int = 0
    declared: object = None  # the shape in the model, with -1 for what is unknown


def const(values, dtype=None, **more):
    """Python's integers and floats become int32 and float32."""
    array = np.asarray(values, dtype)
    if dtype is None and not isinstance(values, np.ndarray | np.generic):
        array = array.astype({"i": "int32", "f": "float32"}.get(array.dtype.kind, array.dtype))
    return Operand(array, True, **more)


def given(values, dtype=None, **more):
    """As `const`, but it is an input."""
    return replace(const(values, dtype, **more), constant=False)


def result(dtype, scale=None, zero_point=0):
    return Operand(np.zeros((), dtype), scale=scale, zero_point=zero_point)


def draw(rng, shape, dtype="float32"):
    """Normal floats, the whole range of a narrow integer type, or small integers."""
    dtype = np.dtype(dtype)
    if dtype.kind == "f":
        return np.asarray(rng.normal(size=shape), dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    maximum = 9 if dtype.itemsize > 2 else np.iinfo(dtype).max
    return np.asarray(rng.integers(max(-maximum, np.iinfo(dtype).min), maximum, shape, endpoint=True), dtype)


def escaped(array):
    """The argument of a recipe's `bytes` filler."""
    return "".join(f"\\{byte:03o}" for byte in array.tobytes())


def _operand_text(name, operand, is_output=False):
    array = operand.array
    is_text = array.dtype.kind in "SUO"
    text = f'name: "{name}" type: {"STRING" if is_text else array.dtype.name.upper()}'
    if not is_output:
        text += f" shape {{ dim: {list(array.shape if operand.declared is None else operand.declared)} }}"
    if operand.constant and is_text:
        text += f' filler {{ tag: "explicit" arg: {json.dumps(array.astype(str).ravel().tolist())} }}'
    elif operand.constant:
        text += f' filler {{ tag: "bytes" arg: "{escaped(array)}" }}'
    if operand.scale is not None:
        scales, zero_points = (x.tolist() for x in np.broadcast_arrays(np.ravel(operand.scale), operand.zero_point))
        text += f" quant {{ scale: {scales} zero_point: {zero_points} quantized_dimension: {operand.axis} }}"
    return f"operand {{ {text} }}"


def one_op(code, operands, outputs=1, **options):
    """The model of one operator, and its sample.

    An operand is an array (an input), an Operand, or None. `outputs` is their number, or a `result` for each. `code`
    is the schema's name, or CUSTOM(Name).
    """
    operands = [x if x is None or isinstance(x, Operand) else Operand(x) for x in operands]
    outputs = [None] * outputs if isinstance(outputs, int) else outputs
    names = ["" if x is None else f"in{i}" for i, x in enumerate(operands)]
    results = [f"out{i}" for i in range(len(outputs))]
    inputs = {name: x.array for name, x in zip(names, operands, strict=True) if x and not x.constant}
    fields = " ".join(f"{key}: {json.dumps(value).replace(chr(34), '')}" for key, value in options.items())
    if code.startswith("CUSTOM("):
        head = f'type: "Custom" custom_code: "{code[7:-1]}"' + f" custom_options {{ {fields} }}" * bool(fields)
    else:
        head = f'type: "{code}"' + f" options {{ {fields} }}" * bool(fields)
    lines = [_operand_text(name, x) for name, x in zip(names, operands, strict=True) if x]
    lines += [_operand_text(name, x, is_output=True) for name, x in zip(results, outputs, strict=True) if x]
    lines += [f"operation {{ {head} input: {json.dumps(names)} output: {json.dumps(results)} }}"]
    lines += [f"input: {json.dumps(list(inputs))} output: {json.dumps(results)}"]
    return circleopt.chef("\n".join(lines)), list(inputs.values())


def run_op(code, operands, outputs=1, **options):
    model, sample = one_op(code, operands, outputs, **options)
    return circleopt.Interpreter(model).run(sample)


def run_litert(model, sample, kernels="BUILTIN_REF"):
    """Skips the test if LiteRT is not installed."""
    return on_litert(model, [sample], kernels)[0]


def assert_same(got, want, tolerance=1e-5, steps=0):
    """Equal shapes and types; floats within `tolerance`, relative and absolute; integers within `steps`."""
    for a, b in zip(got, want, strict=True):
        assert (a.shape, a.dtype) == (b.shape, b.dtype)
        if a.dtype.kind in "fc":
            np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance)
        elif steps:
            np.testing.assert_allclose(a.astype("int64"), b.astype("int64"), rtol=0, atol=steps)
        else:
            np.testing.assert_array_equal(a, b)


def assert_like_litert(model, sample, tolerance=1e-5, steps=0, kernels="BUILTIN_REF"):
    """Gives our outputs back."""
    got = circleopt.Interpreter(model).run(sample)
    assert_same(got, run_litert(model, sample, kernels), tolerance, steps)
    return got
