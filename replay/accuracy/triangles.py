"""Products and solves with a triangular matrix, to judge trmm and trsm by."""

from collections.abc import Callable

import numpy as np

from replay.accuracy import precise
from tracer.trace.schema import Array

Multiply = Callable[[Array, Array], Array]


def product(lower: Array, b: Array, multiply: Multiply) -> Array:
    """lower @ b by `multiply`, where no Inf or NaN of `b` meets the zeros above the diagonal."""
    if np.isfinite(b).all():
        return multiply(lower, b)
    plain = _copy(lower, b)
    _multiply_in_place(lower, plain)
    return np.where(np.isfinite(plain), multiply(lower, np.where(np.isfinite(b), b, 0)), plain)


def solution(lower: Array, b: Array, refined: bool) -> Array:
    """The x with lower @ x = b, by substitution in fp64. A zero on the diagonal gives Inf.

    If `refined`, one step on a precise residual leaves a small fraction of that error.
    """
    x = _copy(lower, b)
    _solve_in_place(lower, x)
    if not refined:
        return x
    step = (b - product(lower, x, precise.product)).astype(x.dtype)
    _solve_in_place(lower, step)
    return precise.extend(x) + np.where(np.isfinite(step), step, 0)


def _copy(lower: Array, b: Array) -> Array:
    return np.array(np.broadcast_to(b, (max(len(lower), len(b)), *b.shape[1:])), lower.dtype)


def _multiply_in_place(lower: Array, x: Array) -> None:
    if not (half := lower.shape[1] // 2):
        x *= lower
        return
    _multiply_in_place(lower[:, half:, half:], x[:, half:])
    x[:, half:] += lower[:, half:, :half] @ x[:, :half]
    _multiply_in_place(lower[:, :half, :half], x[:, :half])


def _solve_in_place(lower: Array, x: Array) -> None:
    if not (half := lower.shape[1] // 2):
        x /= lower
        return
    _solve_in_place(lower[:, :half, :half], x[:, :half])
    x[:, half:] -= lower[:, half:, :half] @ x[:, :half]
    _solve_in_place(lower[:, half:, half:], x[:, half:])
