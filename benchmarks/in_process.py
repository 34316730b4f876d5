"""What tuning a loaded all-MiniLM-L6-v2 costs beside its forward passes, and if the plan serves.

    python -m benchmarks.in_process [--random] [--batch N] [--budget ERROR]

It tunes a callable, and times each of its calls from within. The target for the whole is 1.5 times
their sum, plus 2 s. It then runs minilm.py under `replay apply --strict` on other passages and
batch sizes, and compares its embeddings with native ones.

It uses a GPU if there is one, whose kernels should have been compiled by an earlier run.
--random needs no download: it takes the same architecture, with seeded weights and tokens.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

from benchmarks import minilm
from benchmarks.speed import REPLAY
from tracer.support.terminal import table


def clocks():
    """Elapsed time, and the processor time of this process and its children."""
    return np.array([time.perf_counter(), time.process_time() + sum(os.times()[2:4])])


def time_tuning(model, batch, budget, plan):
    passes = []

    def step():
        started = clocks()
        embeddings = minilm.embed(model, batch)
        passes.append(clocks() - started)
        return embeddings

    step(), step()
    native = passes.pop()
    passes.clear()
    started = clocks()
    from gemmtrace import tune

    imported = clocks()
    report = tune(None, budget, command=step, output=plan)
    rows = [
        ("importing `tune`", imported - started),
        ("one forward pass without gemmtrace", native),
        (f"the {len(passes)} forward passes of `tune`", sum(passes)),
        ("all of `tune`", clocks() - imported),
        ("its target", 1.5 * sum(passes) + 2),
    ]
    heads = f"seconds, batch {len(batch)} on {minilm.DEVICE}", ">elapsed", ">processor"
    print(report, end="\n\n", flush=True)
    if not report.beats_native:
        sys.exit("there is no plan to serve with")
    return table(heads, [(name, *(f"{x:.3f}" for x in times)) for name, times in rows])


def replay_again(model, batch, plan):
    """Scratch and kernels are kept from one trial to the next, and must not pile up."""
    from gemmtrace import replay

    free = []
    for _ in range(3):
        replay(None, plan, command=lambda: minilm.embed(model, batch), quick=True)
        free.append(torch.cuda.mem_get_info()[0])
    print(f"Two more replays keep {(free[0] - free[-1]) / 1e6:.0f} MB more of the GPU's memory.")


def serve(model, tokens, batches, random, plan):
    output = plan.with_name("served.npy")
    script = [sys.executable, minilm.__file__, output, *map(str, batches)]
    script += ["--random"] if random else []
    if subprocess.call([REPLAY, "apply", "--strict", "--pass", plan, "--", *script]):
        sys.exit(f"this plan does not serve:\n{plan.read_text()}")
    native = minilm.serve(model, tokens, batches)
    error = np.linalg.norm(np.load(output) - native) / np.linalg.norm(native)
    print(f"Serving batches of {', '.join(map(str, batches))}, the plan errs by {error:.1e}.")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--random", action="store_true")
    parser.add_argument("--batch", type=int, default=256 if minilm.DEVICE == "cuda" else 16)
    parser.add_argument("--budget", type=float, default=1e-4)
    options = parser.parse_args()
    model, tokens = minilm.load(options.random)
    batch = minilm.passages(tokens, 0, options.batch)
    others = [max(1, int(options.batch * factor)) for factor in (0.5, 1.5, 0.7)]
    with tempfile.TemporaryDirectory() as folder:
        plan = Path(folder, "plan.yaml")
        times = time_tuning(model, batch, options.budget, plan)
        if minilm.DEVICE == "cuda":
            replay_again(model, batch, plan)
        serve(model, tokens, others, options.random, plan)
    print("", *times, sep="\n")


if __name__ == "__main__":
    main()
