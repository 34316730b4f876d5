"""The functions of the native executor that Python calls (native/executor/offline.c)."""

import ctypes
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from passes.plan import DOUBLE, SINGLE, Plan, Rule
from passes.recipe import Recipe
from replay.executor.abi import Reason, Way
from replay.executor.image import Image
from replay.executor.planfile import executor_library, write_plan
from tracer.errors import GemmtraceError
from tracer.selector import Selector
from tracer.trace.schema import Array


class LoadedPlan:
    """A plan with a rule for each recipe. It lasts as long as the process.

    A call is a row of a trace's table of calls, and a recipe of None is the native GEMM.
    """

    def __init__(self, recipes: Iterable[Recipe], images: Sequence[Image]) -> None:
        where = Selector(dtype=SINGLE + DOUBLE)
        rules = tuple(Rule(where, recipe) for recipe in dict.fromkeys(recipes))
        self._rules = {None: -1} | {rule.recipe: index for index, rule in enumerate(rules)}
        self._native = ctypes.CDLL(str(executor_library()))
        self._native.gemmtrace_open.restype = ctypes.c_void_p
        self._native.gemmtrace_guarded.restype = ctypes.c_int64
        self._native.gemmtrace_path.restype = ctypes.c_char_p
        with tempfile.TemporaryDirectory(prefix="gemmtrace-") as folder:
            write_plan(path := Path(folder, "plan"), Plan(rules), images)
            self._plan = ctypes.c_void_p(self._native.gemmtrace_open(bytes(path)))
        if not self._plan:
            raise GemmtraceError("the executor could not load the plan")

    def multiply(
        self, recipe: Recipe | None, blas: ctypes.Structure, call: Array, times: int
    ) -> tuple[Reason, int]:
        """Runs the call back to back. Returns the reason, and on a CPU the guard's count."""
        guarded = ctypes.c_int64()
        rule, pointers = self._rules[recipe], (ctypes.byref(blas), _address(call))
        for _ in range(times):
            code = self._native.gemmtrace_multiply(
                self._plan, rule, *pointers, ctypes.byref(guarded)
            )
        return Reason(code), guarded.value

    def guarded_on_gpu(self, blas: ctypes.Structure) -> int:
        """Waits for the GPU, and returns the guard's count since the last time."""
        return int(self._native.gemmtrace_guarded(self._plan, ctypes.byref(blas)))

    def profit(self, recipe: Recipe, call: Array) -> Reason:
        """REWRITTEN if `profitable` would let the recipe take the call."""
        return Reason(
            self._native.gemmtrace_profit(self._plan, self._rules[recipe], _address(call))
        )

    def path(self, recipe: Recipe, call: Array) -> tuple[str, Way]:
        """The title of the path that would run the call on the plan's one GPU, and its kind."""
        way, rule = ctypes.c_int(), self._rules[recipe]
        title = self._native.gemmtrace_path(self._plan, rule, _address(call), ctypes.byref(way))
        return title.decode(), Way(way.value)

    def seconds(self, recipe: Recipe | None, calls: Array, rejected: ArrayLike = 0) -> Array:
        """Each call's estimated time on the plan's one GPU, by the path that would run it.

        `rejected` is the share of its outputs that the recipe's guard sends to the safe path. On a
        GPU that a trial has timed, it is NaN for a class that the trial left out.
        """
        shares = np.full(len(calls), rejected, float)
        seconds, count = np.empty(len(calls)), ctypes.c_int64(len(calls))
        self._native.gemmtrace_seconds(
            self._plan,
            self._rules[recipe],
            _address(calls),
            _address(shares),
            count,
            _address(seconds),
        )
        return seconds


def _address(array: Array) -> ctypes.c_void_p:
    return ctypes.c_void_p(array.ctypes.data)
