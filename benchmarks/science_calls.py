"""An ordinary GPU program, for `benchmarks.science`. For each call that it reads, it prints the
median microseconds, the relative error of a sample of the result, and the GPU memory that it has
gained outside PyTorch.

echo 'dgemm 4096' | python benchmarks/science_calls.py

A call has one size or m, n and k. With `unsafe` after them, its data trip the guard everywhere.
"""

import statistics
import sys
import time

import cupy
import numpy as np
import torch
from cupy import cublas

TYPES = {"s": torch.float32, "d": torch.float64, "c": torch.complex64, "z": torch.complex128}
BURST_SECONDS, BURSTS = 0.02, 3
SAMPLE = 24


def timed(step):
    """The median microseconds of a call within a burst, and the last result."""
    calls, times = 1, []
    for _ in range(2 + BURSTS):
        torch.cuda.synchronize()
        started = time.perf_counter()
        for _ in range(calls):
            result = step()
        torch.cuda.synchronize()
        times.append((time.perf_counter() - started) / calls)
        calls = 1 + int(BURST_SECONDS / times[-1])
    return 1e6 * statistics.median(times[2:]), result


def extended(x):
    """NumPy multiplies these by itself, and not through a BLAS."""
    return x.cpu().numpy().astype(np.clongdouble if x.is_complex() else np.longdouble)


def distance(found, exact):
    return float(np.linalg.norm(found - exact) / np.linalg.norm(exact))


def gemm(a, b):
    took, d = timed(lambda: a @ b)
    rows, columns = (slice(None, None, max(1, size // SAMPLE)) for size in d.shape)
    return took, distance(extended(d[rows, columns]), extended(a[rows]) @ extended(b[:, columns]))


def syrk(a, _):
    x = cupy.asfortranarray(cupy.from_dlpack(a))
    d = cupy.zeros((len(a), len(a)), x.dtype, order="F")
    took = timed(lambda: cublas.syrk("N", x, out=d, lower=True))[0]
    found = extended(torch.from_dlpack(d)[-SAMPLE:, :SAMPLE])
    return took, distance(found, extended(a[-SAMPLE:]) @ extended(a[:SAMPLE]).T)


def trsm(a, b):
    a = a.tril() + 2 * len(a) ** 0.5 * torch.eye(len(a), device="cuda")
    took, x = timed(lambda: torch.linalg.solve_triangular(a, b, upper=False))
    exact = torch.linalg.solve_triangular(a.double(), b[:, :SAMPLE].double(), upper=False)
    return took, distance(extended(x[:, :SAMPLE]), extended(exact))


def measure(routine, *words):
    sizes = [word for word in words if word != "unsafe"]
    m, n, k = sizes * (3 // len(sizes))
    torch.manual_seed(0)
    dtype = TYPES[routine[0]]
    a, b = (torch.randn(int(x), int(y), dtype=dtype, device="cuda") for x, y in ((m, k), (k, n)))
    if "unsafe" in words:
        span = torch.logspace(-100, 100, int(k), base=2, dtype=dtype, device="cuda")
        a, b = a * span, b / span[:, None]
    return {"gemm": gemm, "syrk": syrk, "trsm": trsm}[routine[1:]](a, b)


def held_by_others():
    free, total = torch.cuda.mem_get_info()
    return total - free - torch.cuda.memory_reserved()


if __name__ == "__main__":
    gained = 0
    for turn, call in enumerate(sys.stdin):
        before = held_by_others()
        figures = measure(*call.split())
        torch.cuda.empty_cache()
        cupy.get_default_memory_pool().free_all_blocks()
        gained += (held_by_others() - before) * (turn > 0)  # at first, other processes start too
        print([*figures, gained], flush=True)
