"""The kinds of fault that the fuzzers have found, each in a small model."""

import numpy as np
import pytest

import circleopt
from loops import model_with_inputs


@pytest.mark.parametrize("shape", [(3,), (1, 1, 1, 1, 2)])
@pytest.mark.parametrize("name", ["expand_broadcast_const", "convert_nchw_to_nhwc"])
def test_a_surplus_operand_is_not_taken_for_data(name, shape):
    model = model_with_inputs((1, 2, 4, 256))
    b, (x,) = model.main.builder(), model.inputs
    model.main.outputs = [b.op("ADD", x, x)]
    model.operators[0].set_input(2, b.constant(np.ones(shape, "f")))
    assert not circleopt.optimize(model, [name]).report.changed
    with pytest.raises(circleopt.Error, match="has no place in a result of shape"):
        circleopt.Interpreter(model).run([np.zeros(x.shape, "f")])
