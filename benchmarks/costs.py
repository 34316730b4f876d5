"""Holds the estimates of time against the GPU at hand, and fits the rates of its row to it.

python -m benchmarks.costs [--seed N] [--save times.csv]
python -m benchmarks.costs --load times.csv                 needs no GPU
"""

import argparse
import csv
import itertools
import time
from collections import defaultdict
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from scipy.optimize import least_squares

from passes.names import parse_recipe
from replay.costs import Shapes
from replay.costs.measured import random_operands
from replay.costs.model import VENDOR_TF32, Model
from replay.executor.abi import Reason
from replay.executor.executor import Executor
from replay.executor.image import Image
from replay.executor.library import LoadedPlan
from replay.executor.timing import warm_seconds
from replay.gpus.devices import Device, devices
from replay.gpus.table import BY_NAME, DEFAULT_TARGET, Rates
from tracer.specs.abi import Backend, DType
from tracer.support import files
from tracer.support.terminal import table

_FOR_ALL = ["native", "refine(1,1,0)", "demote(fp16)"]
_FOR_WIDE = [*_FOR_ALL, "refine(2,2,1)", "quantize(slices=7)", "residues"]
RECIPES = {
    DType.FP32: [
        *_FOR_ALL,
        *(VENDOR_TF32, "refine(0,0,0)", "refine(1,0,0)", "refine(1,1,1)", "demote(tf32)"),
        *("demote(bf16)", "refine(1,1,0, format=bf16)", "quantize(0,0,0)", "quantize(1,1,0)"),
    ],
    DType.FP64: _FOR_WIDE,
    DType.COMPLEX64: _FOR_WIDE,
    DType.COMPLEX128: ["native", "refine(1,1,0)", "residues"],
}
PROGRAM_TIMES = Path(__file__).parent.parent / "tests/support/recorded/hopper_times.txt"


def calls(seed):
    """The m, n, k, batch, beta and type of squares, and then of random calls without end."""
    for n, dtype in itertools.product((512, 1024, 2048, 4096), RECIPES):
        yield n, n, n, 1, 0, dtype
    rng = np.random.default_rng(seed)
    for dtype in itertools.cycle([DType.FP32] * 4 + [*RECIPES]):
        unit = 8 if rng.random() < 0.75 else 1
        m, n, k = (unit * np.round(np.exp2(rng.uniform(4, 14.3, 3)) / unit)).astype(int).tolist()
        batch = int(rng.choice([1, 1, 1, 1, 1, 1, 4, 16, 64, 256]))
        if batch * max(m * n, m * k, n * k) <= 2**24 and 2 * batch * m * n * k >= 1e8:
            yield m, n, k, batch, int(rng.random() < 0.3), dtype


def recipe_of(name):
    return None if name == VENDOR_TF32 else parse_recipe(name)


def measure(backend, seed, seconds):
    """Rows of a table of costs, for as many calls as fit in the time."""
    device = devices(backend)[0]
    recipes = {name: recipe_of(name) for names in RECIPES.values() for name in names}
    usable = {name for name, x in recipes.items() if not x or x.format in device.gpu.formats}
    if "tf32" not in device.gpu.formats:
        usable.remove(VENDOR_TF32)
    with Executor(filter(None, recipes.values()), backend) as executor:
        deadline = time.monotonic() + seconds
        for *shape, beta, dtype in calls(seed):
            if time.monotonic() > deadline:
                return
            with executor.resident(*random_operands(*shape, dtype), 1, beta) as resident:
                for name in filter(usable.__contains__, RECIPES[dtype]):
                    with executor.vendor_tf32() if name == VENDOR_TF32 else nullcontext():
                        (taken,) = warm_seconds(partial(resident.time, recipes[name]))
                    yield dict(zip(("m", "n", "k", "batch"), shape, strict=True)) | {
                        "beta": beta,
                        "dtype": dtype.name.lower(),
                        "recipe": name,
                        "seconds": taken,
                        "hardware": device.name,
                        "architecture": device.architecture,
                        "multiprocessors": device.multiprocessors,
                    }


def by_recipe(rows):
    """For each type and recipe, its shapes and their times."""
    groups = defaultdict(list)
    for row in rows:
        numbers = [float(row[key]) for key in ("m", "n", "k", "batch", "beta", "seconds")]
        groups[row["dtype"], row["recipe"]].append(numbers)
    found = {}
    for (dtype, name), numbers in groups.items():
        *sizes, beta, seconds = np.transpose(numbers)
        found[dtype, name] = Shapes(*sizes, DType[dtype.upper()], reads_c=beta != 0), seconds
    return found


def ratios(image, measured):
    """Estimates over measured times, for each type and recipe."""
    model = Model(image)
    return {
        (dtype, name): (
            model.vendor_tf32(shapes)
            if name == VENDOR_TF32
            else model.seconds(shapes, recipe_of(name))
        )
        / seconds
        for (dtype, name), (shapes, seconds) in measured.items()
    }


def fitted_rates(image, measured):
    """Those with the least relative error. Long calls weigh more: they take a program's time."""
    seconds = np.concatenate([each for _, each in measured.values()])
    weights = np.clip(np.cbrt(seconds / 50e-6), 0.4, 3)
    start = np.array(image.rates or BY_NAME[DEFAULT_TARGET].rates)

    def errors(steps):
        gpu = replace(image.gpu, rates=Rates(*start * np.exp(steps)), fit=None)
        found = ratios(replace(image, gpu=gpu), measured)
        misses = weights * np.log(np.concatenate(list(found.values())))
        return np.append(misses, 0.01 * steps)  # so that a rate with no bearing stays as it is

    steps = least_squares(errors, np.zeros(len(start)), loss="soft_l1", f_scale=0.15, max_nfev=15).x
    return Rates(*(float(f"{rate:.3g}") for rate in start * np.exp(steps)))


def gains_under_profitable(image, measured, name):
    """The measured gains of the fp32 calls that it rewrites."""
    (shapes, seconds), (_, native) = measured["fp32", name], measured["fp32", "native"]
    plan, records = LoadedPlan([parse_recipe(name)], [image]), shapes.records()
    taken = [plan.profit(parse_recipe(name), np.array(x)) == Reason.REWRITTEN for x in records]
    return (native / seconds)[taken]


def against_a_program(model):
    """The model's speed-ups of (1,1,0) over those that a C program had, and the program's."""
    m, n, k, batch, beta, native, refined, _ = np.loadtxt(PROGRAM_TIMES).T
    shapes = Shapes(m, n, k, batch, reads_c=beta != 0)
    guess = model.seconds(shapes, None) / model.seconds(shapes, parse_recipe("refine"))
    return guess / (native / refined), native / refined


def error_lines(image, measured):
    errors = {key: np.abs(each - 1) for key, each in ratios(image, measured).items()}
    errors["all", ""] = np.concatenate(list(errors.values()))
    rows = []
    for (dtype, name), each in errors.items():
        row = [dtype, name, str(len(each)), *(f"{x:.0%}" for x in np.quantile(each, (0.5, 0.9, 1)))]
        gains = []
        if dtype == "fp32" and recipe_of(name):
            gains = gains_under_profitable(image, measured, name)
        rows.append([*row, *((str(len(gains)), f"{min(gains):.2f}") if len(gains) else ("", ""))])
    heads = ("type", "recipe", ">calls", ">median", ">90%", ">worst", ">profitable", ">least gain")
    return table(heads, rows)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--save", type=Path, help="keep the times, as a table for --costs")
    parser.add_argument("--load", type=Path, help="use such a table, and measure nothing")
    parser.add_argument("--seed", type=int, default=0, help="of the shapes")
    parser.add_argument("--seconds", type=float, default=45, help="start no call after this long")
    parser.add_argument("--backend", choices=["cuda", "rocm"], default="cuda")
    options = parser.parse_args()
    if options.load:
        rows = list(csv.DictReader(options.load.read_text().splitlines()))
    else:
        rows = list(measure(Backend[options.backend.upper()], options.seed, options.seconds))
    if options.save:
        with files.replacing(options.save) as path, path.open("w", newline="") as file:
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            writer.writerows(rows)
    first, measured = rows[0], by_recipe(rows)
    device = Device(
        Backend.CPU, first["hardware"], first["architecture"], int(first["multiprocessors"])
    )
    image = Image(device, device.gpu, fused_path=device.gpu.fused_path)
    if image.rates:
        print(
            f"How far the estimates are off on {device.name}",
            *error_lines(image, measured),
            sep="\n",
        )
    rates = fitted_rates(image, measured)
    print(f"\nWith {device.multiprocessors} multiprocessors, these fit best:")
    print(*(f"    {name}={rate:g}," for name, rate in rates._asdict().items()), sep="\n")


if __name__ == "__main__":
    main()
