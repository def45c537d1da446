"""The files of a compiled model, and writing them."""

import posixpath
import re
import warnings
from collections.abc import Iterable, Mapping
from importlib import resources
from pathlib import Path

from .._core import Error, write_contents
from .._support.wording import quoted_path
from .interface import NOTICE

_CMAKE_LISTS = "CMakeLists.txt"
_CMAKE_TEXT = """# {notice}
# add_subdirectory() this folder, and link the library that is named after the model. Built alone, it has a self-test:
#   cmake -S . -B build && cmake --build build && ctest --test-dir build
cmake_minimum_required(VERSION 3.13)
project(circleopt_models LANGUAGES C)

if(CMAKE_SOURCE_DIR STREQUAL PROJECT_SOURCE_DIR)
  enable_testing()
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release)
  endif()
endif()

foreach(name IN ITEMS {names})
  # The linker takes the self-test's recorded values only into a program that calls it.
  add_library(${{name}} STATIC ${{name}}.c self_test/${{name}}_self_test.c)
  target_include_directories(${{name}} PUBLIC ${{CMAKE_CURRENT_SOURCE_DIR}})
  target_compile_features(${{name}} PRIVATE c_std_99)
  if(NOT MSVC)
    target_link_libraries(${{name}} PUBLIC m)
  endif()

  if(CMAKE_SOURCE_DIR STREQUAL PROJECT_SOURCE_DIR AND NOT CMAKE_CROSSCOMPILING)
    add_executable(${{name}}_self_test self_test/${{name}}_self_test.c)
    target_compile_definitions(${{name}}_self_test PRIVATE CIRCLEOPT_SELF_TEST_MAIN)
    target_link_libraries(${{name}}_self_test PRIVATE ${{name}})
    add_test(NAME ${{name}} COMMAND ${{name}}_self_test)
  endif()
endforeach()
"""


def kernel_files(included: Iterable[str]) -> dict[str, str]:
    """These files of runtime/ and all that they include, by their paths in the folder."""
    found: dict[str, str] = {}
    pending = list(included)
    while pending:
        path = pending.pop()
        if path not in found:
            found[path] = resources.files("circleopt").joinpath(f"kernels/{path}").read_text("utf-8")
            for name in re.findall(r'^\s*#\s*include "([^"]+)"', found[path], re.MULTILINE):
                pending.append(posixpath.normpath(posixpath.join(posixpath.dirname(path), name)))
    return {f"kernels/{path}": found[path] for path in sorted(found)}


def write_folder(folder: Path, files: Mapping[str, str]) -> list[Path]:
    """Writes the files, and a CMakeLists.txt for every model that is then in the folder."""
    paths = [_write(folder / name, content) for name, content in files.items()]
    if (folder / _CMAKE_LISTS).exists() and not _is_generated(folder / _CMAKE_LISTS):
        warnings.warn(f"{quoted_path(folder / _CMAKE_LISTS)} is not ours, so it was left as it is", stacklevel=1)
        return paths
    sources = (path for path in folder.glob("*.c") if re.fullmatch(r"\w+", path.stem, re.ASCII))
    names = sorted(path.stem for path in sources if _is_generated(path))
    return [*paths, _write(folder / _CMAKE_LISTS, _CMAKE_TEXT.format(notice=NOTICE, names=" ".join(names)))]


def _is_generated(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return NOTICE.encode() in file.readline(100)


def _write(path: Path, content: str) -> Path:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise Error(f"cannot make the folder {quoted_path(path.parent)}: {error.strerror}") from None
    write_contents(path, content.encode())
    return path
