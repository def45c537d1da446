"""Runs Python in a process of its own, under caps on memory, processor time and stack."""

import os
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

# AddressSanitizer reserves terabytes of addresses, and slows everything.
SANITIZED = "asan" in os.environ.get("LD_PRELOAD", "")

PRELUDE = """
import os, resource, signal, sys
for name, maximum in {caps}.items():
    resource.setrlimit(getattr(resource, "RLIMIT_" + name), (maximum, maximum))
import circleopt
from circleopt.cli import main
"""


def capped(code, folder, *, seconds=10, **variables):
    caps = {"CPU": 20 * seconds} if SANITIZED else {"CPU": seconds, "AS": 2 << 30, "STACK": 1 << 20}
    source = PRELUDE.format(caps=caps | {"CORE": 0}) + dedent(code)
    path = os.pathsep.join(os.path.abspath(entry) for entry in [Path(__file__).parents[1], *sys.path])
    environment = os.environ | {"PYTHONPATH": path, "OPENBLAS_NUM_THREADS": "1"} | variables
    return subprocess.run([sys.executable, "-c", source], cwd=folder, env=environment, capture_output=True, text=True)


def capped_command(words, folder, before=""):
    return capped(f"{dedent(before)}\nsys.exit(main({words.split()!r}))", folder)
