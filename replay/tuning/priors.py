"""What can be foreseen of each call's effect on the result, before any trial.

These figures only steer a search: they are its first guess of who is at fault, and say how one
recipe's error compares with another's at the same call.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from passes.plan import DOUBLE
from passes.recipe import Recipe, Scaling
from replay.executor.executor import Executor
from tracer.compare.matching import Matching
from tracer.graph.chains import chain_ids
from tracer.specs.abi import DType, Operation
from tracer.trace.grouping import number_rows
from tracer.trace.reader import Trace
from tracer.trace.schema import Array, Evidence
from tracer.trace.table import Table

_SIDE = 48  # of the random matrices that stand in for a call's operands
_LARGEST_POWER = 30  # of 4, for their scale
_SENSITIVITIES = (1e-4, 1e8)  # squared. The bounds keep a wrong guess from outweighing trials


def local_variances(calls: Table, notes: Array, recipes: Sequence[Recipe]) -> tuple[Array, Array]:
    """By call and recipe, the squared local error, and whether underflow makes most of it.

    The error is the recipe's on random operands of the magnitudes that the call's sketch gives,
    times how far the call's products cancel, or are dwarfed by C.
    """
    m, n, k, batch = (calls[name].astype(float) for name in ("m", "n", "k", "batch"))
    with np.errstate(all="ignore"):
        a, b = notes["a_norm"] / np.sqrt(batch * m * k), notes["b_norm"] / np.sqrt(batch * n * k)
        cancellation = abs(calls["alpha"]) * a * b * np.sqrt(batch * m * n * k) / notes["norm"]
        # A solve's products are those of A with the solution, and they sum to alpha·B.
        of_solve = notes["a_norm"] * notes["norm"] / abs(calls["alpha"]) / notes["b_norm"]
        is_solve = calls["operation"] == Operation.TRSM
        cancellation = np.where(is_solve, of_solve / np.sqrt(batch * k), cancellation)
        magnitudes = np.log2([a, b, notes["a_largest"], notes["b_largest"]]).T
    is_real = np.isin(calls["a_type"], (DType.FP32, DType.FP64))
    known = is_real & np.isfinite(magnitudes.sum(axis=1) + cancellation)
    powers = np.where(known[:, None], magnitudes, 0) // 2
    powers = powers.clip(-_LARGEST_POWER, _LARGEST_POWER).astype(int)
    errors, usual = np.empty((2, len(calls), len(recipes)))
    is_double = np.isin(calls["a_type"], DOUBLE)
    with Executor(recipes) as executor:
        for dtype, own in ((np.float32, ~is_double), (np.float64, is_double)):
            if not own.any():
                continue
            rows = number_rows(*powers[own].T)
            _, firsts, kinds = np.unique(rows, return_index=True, return_inverse=True)
            for column, recipe in enumerate(recipes):
                error_at = partial(_error_at, executor, recipe, dtype)
                errors[own, column] = usual[own, column] = error_at(1, 1, 1, 1)
                if recipe.scaling == Scaling.NONE:  # magnitudes do not matter to the others
                    found = [error_at(*4.0**each) for each in powers[own][firsts]]
                    errors[own, column] = np.array(found)[kinds]
    one_rounding = np.where(is_double, 2.0**-54, 2.0**-25)[:, None]
    variances = np.square(errors * np.where(known, cancellation, 1)[:, None]) + one_rounding**2
    return variances, errors > 2 * usual


def _error_at(
    executor: Executor,
    recipe: Recipe,
    dtype: type[np.floating[Any]],
    a_usual: float,
    b_usual: float,
    a_largest: float,
    b_largest: float,
) -> float:
    """The largest entries have a row and a column of their own, where they can only overflow."""
    a, b = np.random.default_rng(0).standard_normal((2, _SIDE, _SIDE), np.dtype(dtype))
    a, b = a * dtype(a_usual), b * dtype(b_usual)
    a[0], b[:, 0] = 0, 0
    a[0, 0], b[1, 0] = a_largest, b_largest
    exact = a[1:].astype(np.longdouble if dtype == np.float64 else float) @ b[:, 1:]
    output = executor.multiply(recipe, a[None], b[None], np.zeros_like(a[None])).output[0]
    if not np.isfinite(output).all():
        return np.inf
    return float(np.linalg.norm(output[1:, 1:] - exact) / np.linalg.norm(exact))


def sensitivities(recorded: Trace | None, matching: Matching | None, size: int) -> Array:
    """For each call of a re-run, the square of how much its relative error grows on its way out.

    That is the sum over its paths through the recording's probed edges. Without them it is 1.
    """
    if recorded is None or matching is None:
        return np.ones(size)
    edges = recorded.edges
    edges = edges[(edges["evidence"] == Evidence.PROBED) & ~np.isnan(edges["gain"])]
    edges = edges[np.argsort(-edges["source"], kind="stable")]
    squares = np.ones(len(recorded) + 1)  # the last is for calls that the recording lacks
    squares[edges["source"]] = _SENSITIVITIES[0]
    for source, target, gain in edges[["source", "target", "gain"]].tolist():
        squares[source] = min(squares[source] + gain * gain * squares[target], _SENSITIVITIES[1])
    found: Array = squares[matching.positions]
    return found


def along_chains(recorded: Trace | None, matching: Matching | None, ids: Array) -> Array:
    """The calls with each chain's together, as one that amplifies errors does so for them all."""
    if recorded is None or matching is None:
        return ids
    chains = np.append(chain_ids(recorded), -1)[matching.positions[ids]]
    _, firsts, members = np.unique(chains, return_index=True, return_inverse=True)
    starts = np.where(chains >= 0, firsts[members], np.arange(len(ids)))
    return ids[np.argsort(starts, kind="stable")]
