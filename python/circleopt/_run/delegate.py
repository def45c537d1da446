"""Where the LiteRT delegate is installed."""

import sys
from pathlib import Path

from .. import _core


def delegate_path() -> str:
    """The shared library that runs recurrent layers inside LiteRT, for `load_delegate`."""
    suffix = "dylib" if sys.platform == "darwin" else "so"
    return str(Path(_core.__file__).with_name(f"libcircleopt_delegate.{suffix}"))
