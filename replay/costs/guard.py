"""What a run's guard sent to the safe path, in a form that prices other calls like its own."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from tracer.specs.abi import Fill
from tracer.trace.flops import call_flops
from tracer.trace.schema import Array
from tracer.trace.table import Table


class Trips(NamedTuple):
    """How the guard treats calls. Each field is one number, or has one for each call.

    One mean would not do, as a few outputs can make the safe path recompute a whole call.
    """

    often: ArrayLike = 0.0
    """The share of the calls in which it rejects an output."""
    outputs: ArrayLike = 0.0
    """The share of the outputs that it rejects in those."""

    @classmethod
    def of(cls, shares: Array, weights: Array) -> Self:
        """Sums up calls from their `rejected_shares`, each weighted by its size."""
        if not (tripped := weights[shares > 0].sum()):
            return cls()
        return cls(float(tripped / weights.sum()), float(shares @ weights / tripped))


def rejected_shares(calls: Table, counts: ArrayLike) -> Array:
    """For each call, the guard's count as a share of its outputs. An unknown count is negative."""
    m, n = calls["m"].astype(float), calls["n"]
    outputs = calls["batch"] * m * np.where(calls["fill"] == Fill.FULL, n, (n + 1) / 2)
    return np.where(call_flops(calls) > 0, np.clip(counts / np.maximum(outputs, 1), 0, 1), 0)
