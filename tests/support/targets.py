"""The executor on each back end, for the tests that hold them all to the same bounds."""

import functools
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager

import pytest

from replay.executor.executor import Executor
from tests.support import skip_without_gpu, standin
from tracer.specs.abi import Backend

_AS_AMPERE = {"GEMMTRACE_AS_GPU": "sm_80", "GEMMTRACE_TRIAL": "check"}  # fused on every shape
# The back end, its --kernel, its stand-in, and its variables.
_TARGETS = {
    "cpu": (Backend.CPU, "auto", None, {}),
    "cpu-portable": (Backend.CPU, "auto", None, {"GEMMTRACE_NO_F16C": "1"}),
    "standin-mi300": (Backend.ROCM, "auto", "host", {}),
    "standin-mi200": (Backend.ROCM, "auto", "host", {"STANDIN_ARCH": "gfx90a"}),
    "gpu-forwarder": (Backend.ROCM, "auto", "forwarder", {}),
    "gpu-library": (Backend.CUDA, "library", None, {}),
    "gpu-portable": (Backend.CUDA, "auto", None, _AS_AMPERE),
    "gpu-fused": (Backend.CUDA, "auto", None, {}),
}


def params(but=()):
    """For a fixture whose value comes from `Target.opened`."""
    names = (name for name in _TARGETS if name not in but)
    return [pytest.param(name, marks=[pytest.mark.gpu] * name.startswith("gpu")) for name in names]


class Target:
    """All but the plain CPU have a process of their own, as a process loads only one stand-in."""

    def __init__(self, name, pool):
        self.name, self._pool = name, pool
        self.is_gpu = name.startswith("gpu")

    @classmethod
    @contextmanager
    def opened(cls, request):
        *_, libraries, variables = _TARGETS[request.param]
        if request.param.startswith("gpu"):
            skip_without_gpu()
        if libraries:
            variables = variables | standin.environment(request.getfixturevalue(libraries))
        spawn = multiprocessing.get_context("spawn")
        with ProcessPoolExecutor(1, spawn, _set_variables, (variables,)) as pool:
            yield cls(request.param, pool)

    def run(self, function, recipe, *arguments):
        """`function(executor, *arguments)`, with an executor that has this recipe."""
        work = functools.partial(_run, self.name, function, recipe, arguments)
        return work() if self.name == "cpu" else self._pool.submit(work).result()

    def multiply(self, recipe, a, b, c, alpha, beta):
        # Pickling keeps the order of a 2-D array, but not that of a batch of them.
        packed = [(x.mT.copy(), True) if x.mT.flags.c_contiguous else (x, False) for x in (a, b, c)]
        return self.run(_multiply, recipe, recipe, packed, alpha, beta)


def _set_variables(variables):
    os.environ.update(variables)


@functools.cache
def _executor(name, recipe):
    return Executor([recipe] if recipe else [], *_TARGETS[name][:2])


def _run(name, function, recipe, arguments):
    return function(_executor(name, recipe), *arguments)


def _multiply(executor, recipe, packed, alpha, beta):
    return executor.multiply(recipe, *(x.mT if turned else x for x, turned in packed), alpha, beta)
