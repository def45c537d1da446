"""The sizes of a GRU, and models of given sizes."""

from typing import NamedTuple

import circleopt


class Sizes(NamedTuple):
    steps: int
    batch: int
    inputs: int
    units: int
    sequences: bool

    @property
    def operations(self) -> int:
        """Of the two matmuls; the activations count for nothing."""
        return 2 * self.steps * self.batch * 3 * self.units * (self.inputs + self.units)

    def __str__(self) -> str:
        return f"{self.steps} x {self.batch} x {self.inputs}, {self.units}"


def sizes_of(gru: circleopt.Operator) -> Sizes:
    steps, batch, inputs = gru.inputs[0].shape
    return Sizes(steps, batch, inputs, gru.output.shape[2], bool(gru.options["return_sequences"]))


def _operands(sizes: Sizes, x: list[int], state_is_input: bool) -> str:
    """The chef fills an operand by its name, so every recipe of the same sizes has the same weights."""
    gates, state = 3 * sizes.units, f"shape {{ dim: {[sizes.batch, sizes.units]} }}"
    shapes = {"w": [gates, sizes.inputs], "bw": [gates], "u": [gates, sizes.units], "bu": [gates]}
    filler = f'filler {{ tag: "gaussian" arg: [0, {sizes.units**-0.5}] }}'
    weights = [
        f'operand {{ name: "{name}" type: FLOAT32 shape {{ dim: {shapes[name]} }} {filler} }}' for name in shapes
    ]
    zeros = "" if state_is_input else 'filler { tag: "constant" arg: 0 }'
    return f"""
        operand {{ name: "x" type: FLOAT32 shape {{ dim: {x} }} }}
        operand {{ name: "h" type: FLOAT32 {state} {zeros} }}
        {" ".join(weights)}
        input: {["x", "h"] if state_is_input else ["x"]}
        output: "y"
    """


def gru_operator(sizes: Sizes, state_is_input: bool = False) -> circleopt.Model:
    operation = f"""operation {{ type: "GRU" input: ["x", "w", "bw", "u", "bu", "h"] output: "y"
                                 options {{ return_sequences: {str(sizes.sequences).lower()} }} }}"""
    return circleopt.chef(_operands(sizes, [sizes.steps, sizes.batch, sizes.inputs], state_is_input) + operation)


def gru_cell(sizes: Sizes) -> circleopt.Model:
    """One step in TFLite's operators, with no loop and nothing to spare."""
    operations = [
        ("FULLY_CONNECTED", "x w bw", "a"),
        ("FULLY_CONNECTED", "h u bu", "c"),
        ("SPLIT", "axis a", "az ar an"),
        ("SPLIT", "axis c", "cz cr cn"),
        ("ADD", "az cz", "sz"),
        ("LOGISTIC", "sz", "z"),
        ("ADD", "ar cr", "sr"),
        ("LOGISTIC", "sr", "r"),
        ("MUL", "r cn", "reset"),
        ("ADD", "an reset", "sn"),
        ("TANH", "sn", "n"),
        ("SUB", "h n", "change"),
        ("MUL", "z change", "kept"),
        ("ADD", "n kept", "y"),
    ]
    recipe = _operands(sizes, [sizes.batch, sizes.inputs], state_is_input=True)
    recipe += 'operand { name: "axis" type: INT32 shape { } filler { tag: "constant" arg: 1 } }'
    for code, inputs, outputs in operations:
        options = "options { num_splits: 3 }" if code == "SPLIT" else ""
        recipe += f'operation {{ type: "{code}" input: {inputs.split()} output: {outputs.split()} {options} }}'
    return circleopt.chef(recipe)
