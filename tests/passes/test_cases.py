"""Every folder under res/cases is a test; docs/recipes.md says what is checked."""

from collections import Counter

import pytest

from circleopt.testing import CaseFailure, find_cases, run_case
from circleopt.testing.case_flags import read_case_flags
from helpers import RES

CASES = RES / "cases"

# The rest hold operators that LiteRT lacks, or expect an error. The floors apply to a run of most of the cases.
LITERT_FLOORS = {"original": 0.8, "optimized": 0.8}
ENOUGH_FOR_THE_FLOORS = 300


@pytest.fixture(scope="module")
def litert_tally():
    pytest.importorskip("ai_edge_litert")
    tally = Counter()
    yield tally
    if tally["cases"] >= ENOUGH_FOR_THE_FLOORS:
        print(tally)
        for which, floor in LITERT_FLOORS.items():
            assert tally[which] >= floor * tally["cases"], f"LiteRT checked too few {which} models: {tally}"


@pytest.mark.parametrize("folder", find_cases(CASES), ids=lambda folder: str(folder.relative_to(CASES)))
def test_case(folder, litert_tally):
    try:
        result = run_case(folder)
    except CaseFailure as failure:
        raise pytest.fail.Exception(str(failure), pytrace=False) from None
    litert_tally.update(cases=1, original=result.litert_agreed, optimized=result.litert_agreed_after)
    flags = read_case_flags(folder / "test.flags")
    assert flags.is_near_miss or flags.expected["error"] or (folder / "test.rule").exists(), "test.rule is missing"
