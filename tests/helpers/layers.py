"""Models of one network operator, with quantized, constant and variable operands, and their values on LiteRT."""

from dataclasses import dataclass

import numpy as np
import pytest

import circleopt

DTYPES = {
    "FLOAT32": "f4", "FLOAT16": "f2", "INT4": "i1", "UINT4": "u1", "INT8": "i1", "UINT8": "u1", "INT16": "i2",
    "INT32": "i4", "INT64": "i8",
}  # fmt: skip
LIMITS = {"INT4": (-7, 7), "UINT4": (0, 15), "INT8": (-127, 127), "UINT8": (0, 255), "INT16": (-32767, 32767)}


@dataclass
class Operand:
    """`role` is input, constant or variable. Without `values`, they are drawn from `span`, or the type's range."""

    shape: tuple = None
    type: str = "FLOAT32"
    scale: object = None
    zero_point: int = 0
    axis: int = 0
    role: str = "input"
    values: object = None
    span: tuple = None
    extra: str = ""

    def draw(self, rng):
        dtype = np.dtype(DTYPES[self.type])
        shape = [2 if dim < 0 else dim for dim in self.shape]
        if self.values is not None:
            return np.asarray(self.values, dtype).reshape(shape)
        if dtype.kind == "f":
            return np.asarray(rng.uniform(*(self.span or (-2, 2)), shape), dtype)
        return np.asarray(
            rng.integers(*(self.span or LIMITS.get(self.type, (-2000, 2000))), shape, endpoint=True), dtype
        )

    def text(self, name, rng):
        fields = [f'name: "{name}" type: {self.type}', self.extra]
        if self.shape is not None:
            fields.append(f"shape {{ dim: {list(self.shape)} }}")
        if self.scale is not None:
            scales = np.ravel(self.scale).tolist()
            points = [self.zero_point] * len(scales)
            fields.append(f"quant {{ scale: {scales} zero_point: {points} quantized_dimension: {self.axis} }}")
        if self.role == "constant":
            fields.append(f'filler {{ tag: "explicit" arg: {self.draw(rng).ravel().tolist()} }}')
        if self.role == "variable":
            fields.append("is_variable: true")
        return f"operand {{ {' '.join(fields)} }}"


def constant(shape, *args, **kwargs):
    return Operand(shape, *args, role="constant", **kwargs)


def fixed(values, type="FLOAT32", *args, **kwargs):
    return constant(np.shape(values), type, *args, values=values, **kwargs)


def variable(shape, *args, **kwargs):
    return Operand(shape, *args, role="variable", **kwargs)


@dataclass
class Layer:
    """An operator; None among its operands is an absent one. `options` and `extra` are recipe text."""

    type: str
    operands: list
    options: str = ""
    results: list = None
    intermediates: list = ()
    extra: str = ""

    def model(self):
        rng = np.random.default_rng(1)
        groups = {"input": self.operands, "output": self.results or [None], "intermediates": self.intermediates}
        lines, wiring = [], []
        for group, operands in groups.items():
            for index, operand in enumerate(operands):
                name = f"{group}{index}"
                wiring.append(f'{group}: "{name if operand or group == "output" else ""}"')
                if operand:
                    lines.append(operand.text(name, rng))
                if group == "output" or (group == "input" and operand and operand.role == "input"):
                    lines.append(f'{group}: "{name}"')
        options = f"options {{ {self.options} }}" if self.options else ""
        lines.append(f'operation {{ type: "{self.type}" {" ".join(wiring)} {options} {self.extra} }}')
        return circleopt.chef("\n".join(lines))

    def samples(self, count=3):
        rng = np.random.default_rng(2)
        return [[x.draw(rng) for x in self.operands if x and x.role == "input"] for _ in range(count)]

    def run(self, samples=None):
        """The outputs for each sample, in order on one interpreter."""
        interpreter = circleopt.Interpreter(self.model())
        return [interpreter.run(sample) for sample in samples or self.samples()]

    def run_on_litert(self, kernels):
        litert = pytest.importorskip("ai_edge_litert.interpreter")
        lite = litert.Interpreter(
            model_content=self.model().to_bytes("tflite"), experimental_op_resolver_type=litert.OpResolverType[kernels]
        )
        lite.allocate_tensors()
        results = []
        for sample in self.samples():
            for detail, value in zip(lite.get_input_details(), sample, strict=True):
                lite.set_tensor(detail["index"], value)
            lite.invoke()
            results.append([lite.get_tensor(detail["index"]) for detail in lite.get_output_details()])
        return results


def assert_same(got, want, steps=0, tolerance=1e-5):
    """Integers within `steps`, and floats within `tolerance` of the largest magnitude."""
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    bound = tolerance * np.abs(want).max(initial=1) if want.dtype.kind == "f" else steps
    np.testing.assert_allclose(got.astype("d"), want.astype("d"), rtol=0, atol=bound, equal_nan=False)


def assert_like_litert(layer, steps=0, tolerance=1e-5, kernels="BUILTIN_REF"):
    want = layer.run_on_litert(kernels)
    assert len(np.unique([outputs[0] for outputs in want])) > 2, "the case saturates, and would prove little"
    for ours, theirs in zip(layer.run(), want, strict=True):
        for a, b in zip(ours, theirs, strict=True):
            assert_same(a, b, steps, tolerance)
