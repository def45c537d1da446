"""Random models of every operator, through -O1 for a microcontroller. bench/sweep.py runs the long sweep."""

from collections import Counter

import pytest

from helpers.sweep import outcome


# onert-micro has no package, so for it this checks the rewriting, and not the list of its kernels.
@pytest.mark.parametrize(
    ("target", "runtime", "refused_share"), [("tflite-micro", "tflite-micro", 0.1), ("onert-micro", "circleopt", 0.25)]
)
def test_what_is_accepted_is_right(target, runtime, refused_share):
    outcomes = {seed: outcome(seed, target, runtime) for seed in range(400)}
    assert not {seed: found for seed, found in outcomes.items() if found[0] in ("wrong", "failed")}
    counts = Counter(kind for kind, _ in outcomes.values())
    assert counts["right"] >= 230
    assert counts["refused"] <= refused_share * (counts["right"] + counts["refused"])
