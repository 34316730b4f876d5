"""Holds the times of this GPU's trial against calls that it did not time.

    python -m benchmarks.trial [--seed N] [--seconds S]

The calls have random shapes, layouts and betas, and the recipes of fast64.yaml. For each type it
prints how far the estimates are off, what `profitable` gains on the calls that it rewrites, and
which share it takes of the time that the best choices would save. On a Hopper GPU, which needs no
trial, set GEMMTRACE_AS_GPU=sm_80.
"""

import argparse
import itertools
import time
from collections import defaultdict
from functools import partial

import numpy as np

from replay.costs import Shapes
from replay.costs.measured import random_operands
from replay.costs.model import Model
from replay.executor.abi import Limit, Reason
from replay.executor.compile import image_for, image_notes
from replay.executor.executor import Executor
from replay.executor.timing import warm_seconds
from replay.executor.trial.times import REFINE, RESIDUES
from replay.gpus.devices import devices
from tracer.specs.abi import Backend, DType
from tracer.support.terminal import table

RECIPES = {
    DType.FP32: REFINE,
    DType.COMPLEX64: REFINE,
    DType.FP64: RESIDUES,
    DType.COMPLEX128: RESIDUES,
}


def calls(seed):
    """The type, the m, n, k and batch, the beta and which operands are transposed, without end."""
    rng = np.random.default_rng(seed)
    for dtype in itertools.cycle([DType.FP32] * 4 + [*RECIPES]):
        while True:
            unit = 8 if rng.random() < 0.75 else 1
            m, n, k = (unit * np.round(np.exp2(rng.uniform(5, 14.3, 3)) / unit)).astype(int)
            batch = rng.choice([1, 1, 1, 1, 1, 1, 4, 16, 64, 256])
            fits = batch * max(m * n, m * k, n * k) <= 2**24
            if fits and 2 * batch * m * n * k >= Limit.LEAST_FLOP:
                break
        yield (
            dtype,
            np.array([m, n, k, batch]).tolist(),
            int(rng.random() < 0.3),
            rng.random(3) < 0.5,
        )


def measure(image, seed, seconds):
    """By type: each call's measured times, its estimated gain, and whether it is rewritten."""
    model, found = Model(image), defaultdict(list)
    with Executor(RECIPES.values(), image.device.backend, image=image) as executor:
        deadline = time.monotonic() + seconds
        for dtype, shape, beta, turned in calls(seed):
            if time.monotonic() > deadline:
                return found
            recipe, shapes = RECIPES[dtype], Shapes(*shape, dtype, reads_c=bool(beta))
            operands = zip(random_operands(*shape, dtype), turned, strict=True)
            laid_out = (x.reshape(x.mT.shape).mT if turn else x for x, turn in operands)
            with executor.resident(*laid_out, 1, beta) as resident:
                native, ours = warm_seconds(*(partial(resident.time, x) for x in (None, recipe)))
            (guess,) = model.seconds(shapes, None) / model.seconds(shapes, recipe)
            taken = executor.plan.profit(recipe, np.array(shapes.records()[0])) == Reason.REWRITTEN
            found[dtype].append((native, ours, guess, taken))
            if taken and ours > native:
                print(f"lost: {dtype.name.lower()} {shape}, {native / ours:.2f} for {guess:.2f}")


def row(dtype, measured):
    native, ours, guess, taken = np.transpose(measured)
    gains, saved = (native / ours)[taken > 0], native - ours
    errors = np.quantile(np.abs(guess * ours / native - 1), (0.5, 0.9))
    cells = [dtype.name.lower(), str(len(native)), *(f"{x:.0%}" for x in errors), str(len(gains))]
    if not len(gains):
        return [*cells, "", "", ""]
    share = saved @ taken / max(saved.clip(0).sum(), 1e-9)
    return [*cells, f"{gains.min():.2f}", f"{np.median(gains):.2f}", f"{share:.0%}"]


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--seed", type=int, default=0, help="of the shapes")
    parser.add_argument("--seconds", type=float, default=30, help="start no call after this long")
    parser.add_argument("--backend", choices=["cuda", "rocm"], default="cuda")
    options = parser.parse_args()
    image = image_for(devices(Backend[options.backend.upper()])[0], "auto")
    print(*image_notes([image]), sep="\n")
    if not image.timings:
        parser.error("this GPU has no trial's times")
    found = measure(image, options.seed, options.seconds)
    heads = ("type", ">calls", ">median error", ">90%", ">rewritten", ">least gain", ">median")
    print(*table((*heads, ">saving taken"), itertools.starmap(row, found.items())), sep="\n")


if __name__ == "__main__":
    main()
