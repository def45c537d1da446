"""Cases as pytest sees them. Only the plugin imports this, so that nothing else needs pytest."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from .cases import CaseFailure, run_case


class CaseItem(pytest.Item):
    def runtest(self) -> None:
        run_case(self.path.parent)

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        return str(excinfo.value) if isinstance(excinfo.value, CaseFailure) else super().repr_failure(excinfo, style)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name


class CaseFile(pytest.File):
    def collect(self) -> Iterator[CaseItem]:
        yield CaseItem.from_parent(self, name=self.path.parent.name)
