"""Folders as tests of passes: a recipe, flags and rules. docs/recipes.md describes them.

Call `run_case`, or let pytest collect the folders: `pytest -p circleopt.testing FOLDER`.
"""

from pathlib import Path
from typing import Any

from .cases import CaseFailure, CaseResult, find_cases, run_case

__all__ = ["CaseFailure", "CaseResult", "find_cases", "run_case"]


def pytest_collect_file(file_path: Path, parent: Any) -> Any:
    """Makes this module a pytest plugin. A folder that has lost its recipe or its flags is still a case, and fails."""
    is_first = file_path.name == "test.recipe" or not file_path.with_name("test.recipe").exists()
    if file_path.name not in ("test.recipe", "test.flags") or not is_first:
        return None
    from .pytest_items import CaseFile

    return CaseFile.from_parent(parent, path=file_path)
