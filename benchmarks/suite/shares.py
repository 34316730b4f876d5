"""Sorts a profile's kernels by what they are, to show where a program's time goes."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

# The first pattern that matches "KERNEL for OPERATOR" counts.
KINDS = {
    "splitting": r"^gt_\w*(split|scan|cut|scale|convert|widen|cast)",
    "products": r"^gt_",  # and our solves with diagonal blocks
    "attention": r"fmha|flash|attention",
    "convolutions": r"for aten::\w*convolution",
    "native BLAS": r"gemm|gemv|trsm|trsv|trmm|syrk|herk|nvjet|cublas|cutlass|splitK",
    "solver": r"getr[fs]|potrf|geqr|orgqr|larf|lasw|ipiv|pivot|cusolver",
    "other": "",
}
UNSEEN = ("attention", "convolutions", "solver", "other")
"""The kinds that no BLAS call shows."""
TOP = 12


def kind_of(kernel: str, operator: str) -> str:
    text = f"{kernel} for {operator}"
    return next(kind for kind, pattern in KINDS.items() if re.search(pattern, text))


def summarise(
    kernels: Iterable[tuple[int, int, str, str]], steps: int, step_seconds: float
) -> dict[str, Any]:
    """Shares of a step's time, which add up to 1, and the kernels that take the most.

    Time in which kernels overlap goes to the one that started first. Idle time is the lesser of two
    overestimates: the profile's gaps, as the profiler slows the host, and what the kernels leave of
    `step_seconds`, which was measured without it, on a GPU that was hotter and so slower.
    """
    seconds: Counter[tuple[str, str]] = Counter()
    launches: Counter[tuple[str, str]] = Counter()
    kernels, reached = sorted(kernels), 0
    for start, end, name, operator in kernels:
        key = name, kind_of(name, operator)
        seconds[key] += max(0, end - max(start, reached)) / 1e9 / steps
        launches[key] += 1
        reached = max(reached, end)
    if not seconds:
        return {}
    profiled_seconds = (reached - kernels[0][0]) / 1e9 / steps
    whole = max(min(step_seconds, profiled_seconds), seconds.total())
    shares = dict.fromkeys(KINDS, 0.0) | {"idle": 1 - seconds.total() / whole}
    for (_, kind), time in seconds.items():
        shares[kind] += time / whole
    top = [
        {"name": key[0][:160], "kind": key[1], "seconds": time, "launches": launches[key] / steps}
        for key, time in seconds.most_common(TOP)
    ]
    return {"shares": shares, "kernels": top}


def unseen(shares: dict[str, float]) -> float:
    return sum(shares[kind] for kind in UNSEEN)
