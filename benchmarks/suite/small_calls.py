"""small_calls.c's first figure, for a PyTorch layer: python small_calls.py CORE DEVICE"""

import os
import statistics
import sys
import time

import torch

BURST, BURSTS = 20, 5


def main(core: str, device: str) -> None:
    for n in map(int, sys.stdin):
        x, weight = torch.randn(2, n, n, device=device)
        bias = torch.randn(n, device=device)
        times = []
        for _ in range(BURSTS):
            started = time.perf_counter()
            for _ in range(BURST):
                y = torch.nn.functional.linear(x, weight, bias)
            times.append(1e6 * (time.perf_counter() - started) / BURST)
            y[0, 0].item()  # waits for the GPU
        os.sched_setaffinity(0, [int(core)])
        print([statistics.median(times)], flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
