"""Folders as tests of passes: a recipe, flags and rules. docs/recipes.md describes them.

Call `run_case`, or let pytest collect the folders: `pytest -p circleopt.testing FOLDER`.
"""

from .cases import CaseFailure, CaseResult, find_cases, run_case
from .cases import pytest_collect_file as pytest_collect_file

__all__ = ["CaseFailure", "CaseResult", "find_cases", "run_case"]
