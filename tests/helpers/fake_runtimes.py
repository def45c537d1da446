"""Runtimes that misbehave to order. They run in a child process, as the real ones do."""

import os
import resource
import signal
import time
from dataclasses import replace

import numpy as np

from circleopt._run.runner import InterpreterRunner
from circleopt._run.runtimes import RUNTIMES


def install(monkeypatch, name, make):
    """Puts one of the functions below in the place of a real runtime."""
    monkeypatch.setitem(RUNTIMES, name, replace(RUNTIMES[name], package="numpy", make=make))


class _Spoilt(InterpreterRunner):
    def __init__(self, model, spoil):
        super().__init__(model)
        self.spoil = spoil

    def run(self, inputs, signature=None):
        return [self.spoil(value) for value in super().run(inputs, signature)]


def always_five(model, content, threads):
    return _Spoilt(model, lambda value: np.full_like(value, 5))


def wrong_without_neg(model, content, threads):
    has_neg = any(op.code == "NEG" for op in model.operators)
    return InterpreterRunner(model) if has_neg else always_five(model, content, threads)


def crashing(model, content, threads):
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    return _Spoilt(model, lambda _: os.kill(os.getpid(), signal.SIGSEGV))


def hanging(model, content, threads):
    return _Spoilt(model, lambda _: time.sleep(600))


def short_of_memory(model, content, threads):
    raise MemoryError
