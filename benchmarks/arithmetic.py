"""Prints the speed of each emulated matrix unit, and the errors that each predicts.

python -m benchmarks.arithmetic [--size N] [--gpu]

GFLOP/s count the 2n³ operations of one product of slices, splitting included. "A core" divides
by CPU time with one thread; the gain is that of the wall time with all threads.
"""

import argparse
import time

import numpy as np
from threadpoolctl import threadpool_limits

from passes.names import parse_recipe
from replay.executor.abi import Reason
from replay.executor.executor import Executor
from tests.support import oracle
from tracer.specs.abi import Backend
from tracer.support.terminal import table

ARITHMETICS = ("ieee", "hopper", "mi100", "mi200", "mi300")
TIMED = ("demote(fp16)", "demote(bf16)", "demote(tf32)", "refine(1,1,0)")
JUDGED = (
    ("refine(1,1,0)", "normal", "auto"),
    ("refine(1,1,0)", "positive", "auto"),
    ("refine(1,1,0)", "normal", "library"),
    ("refine(1,1,0)", "positive", "library"),
    ("refine(1,1,0, scaling=none)", "normal", "auto"),
    ("refine(1,1,0, scaling=none, accumulate=plain)", "positive", "auto"),
)


def multiply(executor, recipe, a, b):
    c = np.zeros((1, len(a), b.shape[1]), np.float32)
    return executor.multiply(recipe, a[None], b[None], c)


def least(clock, work):
    def once():
        started = clock()
        work()
        return clock() - started

    return min(once() for _ in range(5))


def speeds(arithmetic, size):
    a, b = oracle.operands("normal", size, size, size)
    recipes = [parse_recipe(text) for text in TIMED]
    with Executor(recipes, arithmetic=arithmetic) as executor:
        for recipe in recipes:

            def work(recipe=recipe):
                return multiply(executor, recipe, a, b)

            if work().reason != Reason.REWRITTEN:
                yield "-"
                continue
            with threadpool_limits(1):
                seconds = least(time.process_time, work)
            yield f"{2 * size**3 * len(recipe.pairs) / seconds / 1e9:.1f}"
        with threadpool_limits(1):
            alone = least(time.perf_counter, work)
        yield f"{alone / least(time.perf_counter, work):.1f}"


def errors(text, family, kernel, gpu):
    """Of a corner of the product, which is large so that a GPU's library does not split k."""
    recipe, corner = parse_recipe(text), 64
    a, b = oracle.operands(family, 2048, 2048, 8192)
    left, right = a[:corner], b[:, :corner]
    emulations = (Executor([recipe], kernel=kernel, arithmetic=x) for x in ARITHMETICS)
    outputs = [multiply(each, recipe, left, right) for each in emulations]
    if gpu:
        outputs.append(multiply(Executor([recipe], Backend.CUDA, kernel), recipe, a, b))
    return [f"{oracle.errors(x.output[0, :corner, :corner], left, right)[0]:.2e}" for x in outputs]


def long_sums(family, k):
    """Of two sgemms, and of MI300's two paths."""
    recipe, (a, b) = parse_recipe("refine(1,1,0)"), oracle.operands(family, 64, 64, k)
    in_order = np.zeros((64, 64), np.float32)  # one fused multiply-add at a time
    for column, row in zip(np.float64(a.T), np.float64(b), strict=True):
        in_order = np.float32(in_order + np.outer(column, row))
    paths = (Executor([recipe], kernel=x, arithmetic="mi300") for x in ("auto", "library"))
    outputs = in_order, a @ b, *(multiply(each, recipe, a, b).output[0] for each in paths)
    return [f"{oracle.errors(x, a, b)[0]:.1e}" for x in outputs]


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--size", type=int, default=512)
    parser.add_argument("--gpu", action="store_true", help="add the errors of an NVIDIA GPU")
    options = parser.parse_args()
    heads = ("GFLOP/s a core", *(f">{text}" for text in TIMED), ">gain by threads")
    print(*table(heads, [(x, *speeds(x, options.size)) for x in ARITHMETICS]), "", sep="\n")
    heads = (
        "error at k = 8192",
        "inputs",
        "--kernel",
        *(f">{x}" for x in ARITHMETICS + ("GPU",) * options.gpu),
    )
    print(*table(heads, [(*case, *errors(*case, options.gpu)) for case in JUDGED]), sep="\n")
    heads = ("inputs", ">k", ">sgemm in order", ">this CPU's", ">mi300 fused", ">library path")
    cases = [(family, k) for family in ("normal", "positive") for k in (2048, 16384, 65536)]
    print("", *table(heads, [(x, str(k), *long_sums(x, k)) for x, k in cases]), sep="\n")


if __name__ == "__main__":
    main()
