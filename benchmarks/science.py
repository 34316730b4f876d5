"""Times an unmodified program's fp64, complex and triangular calls on an NVIDIA GPU, natively and
under `replay apply`.

python -m benchmarks.science [--rounds N] [--calls CALL...]
"""

import argparse
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.speed import HERE
from benchmarks.suite.workers import Worker, close_all, take_turns
from replay.gpus.devices import devices
from tracer.specs.abi import Backend
from tracer.support.terminal import table

WIDE = "where: {dtype: [fp64, complex128]}"
NO_LOSS = 0.97

# Sizes on both sides of where `profitable` starts to rewrite.
BORDERLINE = (
    *("dgemm 1024", "dgemm 2048", "dgemm 2560", "dgemm 3072", "dgemm 4097"),
    *("dgemm 16384 16384 1024", "dgemm 16384 16384 2048", "dgemm 16384 1536 16384"),
    *("dgemm 2048 2048 65536", "dgemm 1024 1024 131072", "dgemm 2560 8192 4000"),
    *("zgemm 1024", "zgemm 1280", "zgemm 1536", "zgemm 2048"),
    *("zgemm 8192 8192 256", "zgemm 8192 8192 512", "zgemm 768 768 65536"),
    *("zgemm 65536 768 768", "zgemm 16384 512 16384"),
)
# For each pipeline, its calls and the speed-up that each should reach.
TARGETS = {
    "fast64.yaml": {
        **{"dgemm 4096": 1.15, "dgemm 8192": 1.45, "dgemm 16384": 1.65},
        **{"zgemm 4096": 1.5, "zgemm 8192": 1.9},
        **dict.fromkeys(BORDERLINE, NO_LOSS),
        **{"dgemm 8192 unsafe": None, "zgemm 4096 unsafe": None},
    },
    f"residues: {{moduli: 11, {WIDE}}}": {"dgemm 8192": 1.9},
    f"residues: {{moduli: 10, {WIDE}}}": {"dgemm 8192": None},
    f"refine: {{{WIDE}}}": {"dgemm 8192": 3.0, "zgemm 8192": 3.0},
    "fast.yaml": {"cgemm 4096": 3.5, "strsm 8192": 1.7, "ssyrk 8192": 3.0},
    "residues": dict.fromkeys(("sgemm 2048", "sgemm 4096", "sgemm 8192", "cgemm 4096")),
}


def start_workers(folder, names):
    """One for each pipeline, and a native one. They start together, and are timed in turns."""
    command = [sys.executable, HERE / "science_calls.py"]
    workers = {None: Worker(command, None)}
    for index, name in enumerate(names):
        pipeline = Path(folder, f"{index}.yaml")
        pipeline.write_text(f"passes:\n  - {name}\n")
        workers[name] = Worker(command, name if name.endswith(".yaml") else pipeline)
    with ThreadPoolExecutor(len(workers)) as pool:
        list(pool.map(lambda worker: worker.exchange("sgemm 1024"), workers.values()))
    return workers


def row_of(workers, name, call, rounds):
    turns = take_turns([workers[name], workers[None]], call, rounds)
    (time, error, _), (native, native_error, _) = np.quantile(turns, 0.5, axis=0, method="lower")
    scratch = max(turns[-1][0][2], 0) / 2**30
    gain, target = native / time, TARGETS[name][call]
    return (
        *(name, call, f"{native / 1e3:.2f}", f"{gain:.2f}"),
        *((f"{target}", "met" if gain >= target else "missed") if target else ("", "")),
        *(f"{native_error:.1e}", "the same" if error == native_error else f"{error:.1e}"),
        f"{scratch:.1f}",
    )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--rounds", type=int, default=3)
    every = {call for calls in TARGETS.values() for call in calls}
    parser.add_argument("--calls", nargs="+", choices=sorted(every), default=every, metavar="CALL")
    options = parser.parse_args()
    cases = [(name, call) for name in TARGETS for call in TARGETS[name] if call in options.calls]
    device = devices(Backend.CUDA)[0]
    with tempfile.TemporaryDirectory() as folder:
        workers = start_workers(folder, dict(cases))
        try:
            rows = [row_of(workers, *case, options.rounds) for case in cases]
        finally:
            close_all(workers.values())
    head = ("pass", "call", ">native ms", ">speed-up", ">target", "verdict")
    head += (">native error", ">ours", ">GiB held so far")
    print(device.name, *table(head, rows), sep="\n")


if __name__ == "__main__":
    main()
