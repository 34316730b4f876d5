"""Times unmodified programs natively and under `replay apply`, and prints the ratios.

python -m benchmarks.speed cuda [N...]     a C cuBLAS program and a PyTorch one
python -m benchmarks.speed cpu [N...]      a NumPy one
"""

import argparse
import os
import platform
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import numpy as np

from replay.devices import devices
from tests.standin import build_cuda_program
from tracer.abi import Backend
from tracer.terminal import table

HERE = Path(__file__).parent
REPLAY = Path(sysconfig.get_path("scripts"), "replay")


def measure(command):
    """Milliseconds and error, by size."""
    lines = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return {
        int(n): (float(time), float(error)) for n, time, error in map(str.split, lines.splitlines())
    }


def rows(name, command, options):
    apply = [REPLAY, "apply", "--pass", options.pipeline, "--kernel", options.kernel, "--"]
    # In turns, so that a change in the machine's load falls on both.
    rounds = [(measure(command), measure([*apply, *command])) for _ in range(options.rounds)]
    for n in rounds[0][0]:
        medians = np.median([(native[n], refined[n]) for native, refined in rounds], axis=0)
        (native_time, native_error), (time, error) = medians
        rates = [f"{2 * n**3 / each / 1e9:.3g}" for each in (native_time, time)]
        ratio = native_time / time if options.backend == "cuda" else time / native_time
        yield name, str(n), *rates, f"{ratio:.2f}", f"{native_error:.1e}", f"{error:.1e}"


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("backend", choices=["cuda", "cpu"])
    parser.add_argument("sizes", nargs="*")
    parser.add_argument("--pass", dest="pipeline", default="refine.yaml")
    parser.add_argument("--kernel", default="auto")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if options.backend == "cuda":
            hardware, ratio = devices(Backend.CUDA)[0].name, ">speed-up"
            sizes = options.sizes or ["1024", "2048", "4096", "8192"]
            programs = {
                "C, cuBLAS": [build_cuda_program(HERE / "cublas_sgemm.c", Path(folder, "sgemm"))],
                "PyTorch": [sys.executable, HERE / "torch_matmul.py"],
            }
        else:
            hardware, ratio = f"{platform.machine()}, {os.cpu_count()} cores", ">cost"
            sizes = options.sizes or ["1024"]
            programs = {"NumPy": [sys.executable, HERE / "numpy_matmul.py"]}
        found = [
            row for name, each in programs.items() for row in rows(name, [*each, *sizes], options)
        ]
    heads = ("program", ">n", ">native TFLOP/s", ">rewritten", ratio, ">native error", ">rewritten")
    print(f"{options.pipeline} on {hardware}", *table(heads, found), sep="\n")


if __name__ == "__main__":
    main()
