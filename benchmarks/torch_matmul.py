"""An ordinary PyTorch program, which prints what cublas_sgemm.c prints."""

import statistics
import sys
from itertools import pairwise

import torch

WARM_UP, REPEATS = 10, 41

torch.manual_seed(0)
for n in map(int, sys.argv[1:]):
    a, b = torch.randn(2, n, n, device="cuda")
    events = [torch.cuda.Event(enable_timing=True) for _ in range(WARM_UP + REPEATS + 1)]
    for event in events:
        c = a @ b
        event.record()
    torch.cuda.synchronize()
    times = [start.elapsed_time(stop) for start, stop in pairwise(events[WARM_UP:])]
    exact = a.double() @ b.double()
    print(n, statistics.median(times), float((c - exact).norm() / exact.norm()))
