"""The internal recurrent operator, as calibration sees it. cpp/ops/recurrent/layer.h gives its operands."""

from enum import IntEnum

import numpy as np

from .._core import Model, Operator, describe_cell
from .._model.arrays import Array
from .._run.interpreter import Interpreter
from .operators import RECURRENT


class Operand(IntEnum):
    INPUT = 0
    INPUT_WEIGHTS = 1
    RECURRENT_WEIGHTS = 2
    INPUT_BIAS = 3
    RECURRENT_BIAS = 4
    INITIAL_STATE = 5
    INITIAL_CELL = 6
    MASK = 7


class Result(IntEnum):
    SEQUENCE = 0
    FINAL_STATE = 1
    FINAL_CELL = 2


STATES = {Result.FINAL_STATE: Operand.INITIAL_STATE, Result.FINAL_CELL: Operand.INITIAL_CELL}
VARYING = (Operand.INPUT, Operand.INITIAL_STATE, Operand.INITIAL_CELL, Operand.MASK)


def has_cell_state(op: Operator) -> bool:
    return op.code == RECURRENT and len(op.outputs) > Result.FINAL_CELL


class CellProbe:
    """Runs an LSTM again, a step at a time, since only its last cell state is a result."""

    def __init__(self, op: Operator) -> None:
        self.peak = 0.0
        """The largest magnitude of the cell state after any step."""
        self.operands: dict[Operand, Array] = {}
        """The values of the layer's latest call."""
        cell = describe_cell(op)
        self._time_axis = 0 if cell["time_major"] else 1
        self._direction = -1 if cell["backward"] else 1
        self._units = op.outputs[Result.FINAL_CELL].shape[-1]

        step = Model()
        builder = step.main.builder()
        operands: list[object] = [t.numpy() if t and at not in VARYING else None for at, t in enumerate(op.inputs)]
        operands[Operand.INPUT] = builder.input("x", [None] * 3)
        for position in STATES.values():
            operands[position] = builder.input(position.name, [None, self._units])
        if op.inputs[Operand.MASK]:
            operands[Operand.MASK] = builder.input("mask", [None] * 2, "bool")
        results = builder.op_n(RECURRENT, *operands, outputs=3, custom_options=op.custom_options)  # type: ignore[arg-type]
        step.main.outputs = results[Result.FINAL_STATE :]
        self._step = Interpreter(step)

    def replay(self) -> None:
        x, mask = self.operands[Operand.INPUT], self.operands.get(Operand.MASK)
        zeros = np.zeros((x.shape[1 - self._time_axis], self._units), np.float32)
        states = [zeros + self.operands.get(position, 0) for position in STATES.values()]
        for time in range(x.shape[self._time_axis])[:: self._direction]:
            frame, *live = (values.take([time], self._time_axis) for values in (x, mask) if values is not None)
            states = self._step.run([frame, *states, *live])
            self.peak = float(np.abs(states[-1]).max(initial=self.peak))
