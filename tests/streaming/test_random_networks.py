"""Random causal networks, streamed, against LiteRT on the whole clip. CIRCLEOPT_STREAM_SEEDS sets their number."""

import os

import numpy as np
import pytest

import circleopt
from helpers.causal import feed, litert_call, micro_call, random_network
from helpers.deployed import assert_close

SEEDS = range(int(os.environ.get("CIRCLEOPT_STREAM_SEEDS", "60")))


@pytest.mark.parametrize("seed", SEEDS)
def test_the_last_calls_give_what_the_clip_gives(seed):
    model = random_network(seed)
    clip = np.random.default_rng(seed).normal(size=model.inputs[0].shape).astype(np.float32)
    want = litert_call(model)([clip])
    fewest = circleopt.get_streaming(circleopt.optimize(model, ["stream"]).model).frames

    for frames, level, target, runtime in [
        (fewest, 1, "tflite-micro", micro_call),
        (min(fewest * (1 + seed % 4), clip.shape[1] // fewest * fewest), seed % 2, "tflite", litert_call),
    ]:
        streamed = circleopt.optimize(model, ["stream"], level=level, options={"frames": frames}, target=target).model
        assert streamed.inputs[0].shape[1] == frames
        assert_close([feed(runtime(streamed), streamed, clip, want)], [want], 1e-4)
