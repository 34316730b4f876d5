"""Measures the host's time in a call, with and without us, between separate processes.

One process is steadily faster or slower than the next, by more than we add. So the unit of the
statistics is a pair of processes. They are all alive at once, and take short turns on one core.
Other work on the machine only ever adds time, so each process's fastest turn counts.
"""

import os
import statistics
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import stdtrit

from benchmarks.suite.workers import Worker, close_all, take_turns
from tests.support.standin import build_cuda_program

HERE = Path(__file__).parent
LEFT_NATIVE, REWRITTEN = 64, 1024
WITHIN = f"{LEFT_NATIVE}, in one process"
"""Pairs of a direct call and a usual one, which miss whatever slows the whole process."""
TURNS = {LEFT_NATIVE: 40, REWRITTEN: 2}

Pairs = list[list[float]]
"""The microseconds of a call in each pair's native process, and in its process under our plan."""


def in_pairs(command: Sequence[Any], pairs: int, sizes: Sequence[int]) -> dict[str, Pairs]:
    workers = [Worker(command, pipeline) for _ in range(pairs) for pipeline in (None, "fast.yaml")]
    found = {}
    try:
        with ThreadPoolExecutor(len(workers)) as pool:
            list(pool.map(lambda worker: worker.exchange(str(sizes[-1])), workers))
        for n in sizes:
            # By process, turn, and way of calling.
            turns = np.swapaxes(take_turns(workers, str(n), TURNS[n]), 0, 1)
            found[str(n)] = turns[..., 0].min(axis=1).reshape(pairs, 2).tolist()
            if n == LEFT_NATIVE and turns.shape[2] > 1:
                found[WITHIN] = turns[1::2, :, ::-1].mean(axis=1).tolist()
    finally:
        close_all(workers)
    return found


def last_core() -> str:
    return str(max(os.sched_getaffinity(0)))


def from_c(folder: Path, pairs: int) -> dict[str, Pairs]:
    client = build_cuda_program(HERE / "small_calls.c", folder / "small_calls")
    return in_pairs([client, last_core()], pairs, [LEFT_NATIVE, REWRITTEN])


def from_pytorch(device: str, pairs: int) -> dict[str, Pairs]:
    command = [sys.executable, HERE / "small_calls.py", last_core(), device]
    return in_pairs(command, pairs, [LEFT_NATIVE])


def added(pairs: Pairs) -> tuple[float, float]:
    """The mean microseconds that we add, and half the width of its 95% confidence interval."""
    differences = [ours - native for native, ours in pairs]
    spread = stdtrit(len(pairs) - 1, 0.975) * statistics.stdev(differences) / len(pairs) ** 0.5
    return statistics.mean(differences), float(spread)
