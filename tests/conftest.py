"""Fixtures that all tests share."""

from typing import NamedTuple

import pytest

import circleopt
from circleopt.cli import main
from helpers import RES


class Done(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def res():
    return RES


@pytest.fixture
def cli(capsys):
    """Runs a command line in this process: cli("optimize", "-O1", a, b) gives the status and both streams."""

    def run(*words):
        capsys.readouterr()
        status = main([str(word) for word in words])
        return Done(status, *capsys.readouterr())

    return run


@pytest.fixture(autouse=True)
def _restore_limits():
    saved = {name: getattr(circleopt.limits, name) for name in circleopt.limits.names}
    yield
    for name, value in saved.items():
        setattr(circleopt.limits, name, value)


@pytest.fixture
def own_passes():
    """Removes the passes that a test registers."""
    before = {info.name for info in circleopt.passes()}
    yield
    for info in circleopt.passes():
        if info.name not in before:
            circleopt.unregister_pass(info)
