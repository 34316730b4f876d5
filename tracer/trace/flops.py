"""Counts the arithmetic that calls ask for, whatever a library or a recipe then executes."""

import numpy as np

from tracer.specs.abi import DType, Fill, Operation, State
from tracer.trace.schema import Array
from tracer.trace.table import Table


def product_flops(
    m: Array, n: Array, k: Array, batch: Array, dtype: Array, triangle: Array
) -> Array:
    """The real multiplications and additions of each product, as floats.

    A multiply-add is 2, or 8 if it is complex. A triangle includes its diagonal. Scaling by alpha
    and beta, and epilogues, are not counted.
    """
    # As floats, whose products cannot wrap around. An invalid call may have a negative size.
    m, n, k, batch = (np.maximum(size.astype(float), 0) for size in (m, n, k, batch))
    entries = np.where(triangle, m * (n + 1) / 2, m * n)
    is_complex = np.isin(dtype, (DType.COMPLEX64, DType.COMPLEX128))
    return np.asarray(np.where(is_complex, 8, 2) * entries * k * batch)


def terms_per_output(calls: Table | Array) -> Array:
    """How many products each output sums, on average: the k of a GEMM that does the same work."""
    factors = np.array([2 if x.is_rank_2k else 1 for x in Operation], float)
    is_triangular = np.array([x.is_triangular for x in Operation])[calls["operation"]]
    k = calls["k"].astype(float)
    return np.asarray(np.where(is_triangular, (k + 1) / 2, k * factors[calls["operation"]]))


def call_flops(calls: Table) -> Array:
    """Those of each call. One that was refused, or whose alpha is 0, multiplies nothing."""
    m, n, k, batch = calls["m"], calls["n"], terms_per_output(calls), calls["batch"]
    flops = product_flops(m, n, k, batch, calls["a_type"], calls["fill"] != Fill.FULL)
    idle = np.isin(calls["state"], (State.INVALID, State.FAILED)) | (calls["alpha"] == 0)
    return np.where(idle, 0.0, flops)
