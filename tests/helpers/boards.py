"""Tests on the emulated Cortex-M boards."""

import pytest

from circleopt._board.emulator import missing_tools

needs_boards = pytest.mark.skipif(missing_tools() is not None, reason=str(missing_tools()))
