"""The calls whose time a plan is to shorten: the tuned run's own, or those of a larger run."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from passes.plan import DOUBLE, SINGLE, Rule
from passes.recipe import FLOOR
from replay.costs.attention import attention_tiles
from replay.costs.larger import LargerRun
from replay.tuning.groups import Group
from replay.tuning.trials import multiplies
from tracer.specs.abi import Backend
from tracer.trace.reader import Trace
from tracer.trace.schema import Array


@dataclass(frozen=True, eq=False)
class Workload:
    trace: Trace
    calls: list[Array]
    """For each group, the ids in `trace` of the calls that its rule rewrites."""
    larger: LargerRun | None = None

    @classmethod
    def of_larger(cls, larger: LargerRun, groups: Sequence[Group], on_gpu: bool) -> Self:
        """Each group must be a whole site: another run has other shapes and occurrences."""
        wanted = tunable(larger.trace, on_gpu)
        calls = []
        for group in groups:
            ids = group.where.ids(larger.trace)
            calls.append(ids[wanted[ids] & Rule(group.where, FLOOR).takes(larger.trace.calls[ids])])
        return cls(larger.trace, calls, larger)

    @property
    def members(self) -> Array:
        """For each call, whether it is in a group."""
        found = np.zeros(len(self.trace), bool)
        found[np.concatenate(self.calls)] = True
        return found

    def by_group(self, seconds: Array) -> Array:
        return np.array([seconds[ids].sum(axis=0) for ids in self.calls])


def is_double(trace: Trace) -> Array:
    """For each call, whether it is in fp64 or complex128."""
    return np.isin(trace.calls["a_type"], DOUBLE)


def tunable(trace: Trace, on_gpu: bool) -> Array:
    """For each call, whether a recipe could speed it up."""
    wanted: Array = np.isin(trace.calls["a_type"], SINGLE + DOUBLE) & multiplies(trace)
    wanted &= ~attention_tiles(trace)
    if on_gpu:  # its calls on the CPU stay there, and so can gain nothing
        wanted &= trace.calls["backend"] != Backend.CPU
    return wanted
