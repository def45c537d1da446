"""scikit-build-core, plus a wheel of FlatBuffers as a build requirement where the system has none."""

from __future__ import annotations

import platform
import shutil
import sys
from pathlib import Path
from typing import Any

from scikit_build_core import build
from scikit_build_core.build import *  # noqa: F403

FLATC_WHEEL = "flatc==25.12.19rc0"


def flatbuffers_requirements() -> list[str]:
    flatc = shutil.which("flatc")
    if flatc and (Path(flatc).resolve().parents[1] / "include/flatbuffers/flatbuffers.h").exists():
        return []
    if sys.platform == "linux" and platform.machine() != "x86_64":
        raise SystemExit(
            "circleopt needs FlatBuffers to build: install Debian's flatbuffers-compiler and libflatbuffers-dev, "
            "or conda-forge's flatbuffers."
        )
    return [FLATC_WHEEL]


def get_requires_for_build_wheel(config_settings: Any = None) -> list[str]:
    return build.get_requires_for_build_wheel(config_settings) + flatbuffers_requirements()


def get_requires_for_build_editable(config_settings: Any = None) -> list[str]:
    return build.get_requires_for_build_editable(config_settings) + flatbuffers_requirements()
