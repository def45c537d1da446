"""--verify allows for the built-in passes that change the interface or the state, and still finds faults."""

import numpy as np
import pytest

import circleopt
from circleopt import VerificationError, optimize, register_rule
from circleopt.pattern import op
from helpers import RES
from helpers.small_models import chain, make, named

pytestmark = pytest.mark.usefixtures("own_passes")

CONVERT, INPUTS, OUTPUTS = "convert_nchw_to_nhwc", "nchw_to_nhwc_input_shape", "nchw_to_nhwc_output_shape"


def image_model(*shape):
    def layers(b, x):
        bias = np.arange(shape[1], dtype=np.float32).reshape(1, -1, 1, 1)
        return named(b.op("RELU", b.op("ADD", b.op("TANH", x), bias)), "y")

    model = make(layers, x=list(shape))
    model.signatures = [circleopt.Signature("s", model.main, {"in": model.inputs[0]}, {"out": model.outputs[0]})]
    return model


def lstm():
    return circleopt.load(RES / "rnn/keras3_lstm.tflite")


@pytest.mark.parametrize(
    ("model", "passes", "options"),
    [
        (lambda: chain(shape=(None, 3)), ["dynamic_batch_to_single_batch"], {}),
        (lambda: chain(shape=(None, None)), [], {"input_shape": {"x": [2, None]}}),
        (chain, [], {"input_shape": "x=4,3"}),
        (chain, [], {"change_outputs": ["squashed", "scaled"]}),
        (lambda: image_model(1, 2, 3, 4), [CONVERT], {}),
        (lambda: image_model(1, 2, 3, 4), [CONVERT, INPUTS, OUTPUTS], {}),
        (lambda: image_model(1, 3, 3, 3), [CONVERT, INPUTS, OUTPUTS], {}),
        (lambda: image_model(1, 3, 3, 3), [CONVERT, INPUTS], {}),
        (lambda: image_model(None, 3, 3, 3), [OUTPUTS], {}),
        (lstm, ["fuse_lstm"], {}),
    ],
)
def test_the_change_is_allowed_for_and_hides_no_fault(model, passes, options):
    result = optimize(model(), passes, options=options, verify=True)
    assert result.report.changed and result.report.comparison.ok

    @register_rule(op(["TANH", "UNIDIRECTIONAL_SEQUENCE_LSTM"], "x").with_activation(), stage="finish")
    def spoil(match, b):
        if match.root.code == "TANH":
            return b.op("LOGISTIC", match["x"])
        return b.constant(np.zeros(match.root.output.shape))

    with pytest.raises(VerificationError) as caught:
        optimize(model(), [*passes, spoil], options=options, verify=True)
    assert caught.value.culprit.pass_name == "spoil"


def test_a_setting_without_its_pass_is_not_silently_ignored():
    report = optimize(chain(), options={"sparsify_format": "d,d"}).report
    assert "sparsify_tensor, which was not asked for" in str(report.warnings[0])


def test_a_pass_that_needs_a_value_says_so():
    with pytest.raises(circleopt.Error, match="input_shape needs a value"):
        optimize(chain(), ["input_shape"])
