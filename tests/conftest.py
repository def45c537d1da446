"""Fixtures that all tests share."""

import os
from typing import NamedTuple

import pytest

import circleopt
from circleopt.cli import main
from helpers import RES


def _fail_a_skip_in_ci(report):
    """CI installs everything, so a skip there is a check that silently did not run.

    A skip that no package could prevent, as for an instruction set that the processor lacks, says "not applicable".
    """
    is_skip = report.skipped and not hasattr(report, "wasxfail")
    if is_skip and os.environ.get("CI") and "not applicable" not in (reason := report.longrepr[-1]):
        report.outcome = "failed"
        report.longrepr = f"nothing may be skipped when CI is set. {reason}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _fail_a_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_a_skip_in_ci((yield))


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
