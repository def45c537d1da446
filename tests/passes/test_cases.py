"""Every folder under res/cases is a test; docs/recipes.md says what is checked."""

from pathlib import Path

import pytest

from circleopt.testing import CaseFailure, find_cases, run_case
from circleopt.testing.case_flags import read_case_flags

CASES = Path(__file__).resolve().parents[2] / "res" / "cases"


@pytest.mark.parametrize("folder", find_cases(CASES), ids=lambda folder: str(folder.relative_to(CASES)))
def test_case(folder):
    try:
        run_case(folder)
    except CaseFailure as failure:
        raise pytest.fail.Exception(str(failure), pytrace=False) from None
    flags = read_case_flags(folder / "test.flags")
    assert flags.is_near_miss or flags.expected["error"] or (folder / "test.rule").exists(), "test.rule is missing"
