"""An ordinary NumPy program, which prints what cublas_sgemm.c prints."""

import statistics
import sys
import timeit
from functools import partial

import numpy as np

for n in map(int, sys.argv[1:]):
    a, b, c = np.random.default_rng(0).standard_normal((3, n, n), np.float32)
    times = timeit.repeat(partial(np.matmul, a, b, out=c), number=1, repeat=71)[10:]
    exact = np.float64(a) @ np.float64(b)
    print(n, 1e3 * statistics.median(times), np.linalg.norm(c - exact) / np.linalg.norm(exact))
