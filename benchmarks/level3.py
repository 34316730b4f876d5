"""Times symm, syrk, syr2k, trmm and trsm on a GPU, natively and rewritten, beside the estimates.

python -m benchmarks.level3                       # sizes on both sides of where rewriting pays
python -m benchmarks.level3 'dtrsm 8192 4096'     # the order of the square, and the other size
python -m benchmarks.level3 --leaves 128 256 512 1024 -- 'strsm 8192 8192'

fp32 and complex64 take `refine`, and the others `residues`. With --leaves, the speed-up is also
timed for each order of the diagonal blocks of trsm and trmm.
"""

import argparse
import os
from functools import partial

from passes.names import parse_recipe
from replay.costs.measured import random_operands
from replay.costs.model import Model
from replay.costs.shapes import Shapes
from replay.executor.abi import Reason
from replay.executor.compile import image_for
from replay.executor.executor import Executor
from replay.executor.form import Form
from replay.executor.timing import warm_seconds
from replay.gpus.devices import devices
from tracer.specs.abi import Backend, DType, Fill, Operation, Side
from tracer.support.terminal import table

REFINE, RESIDUES = parse_recipe("refine"), parse_recipe("residues")
TYPES = {
    "s": (DType.FP32, REFINE),
    "c": (DType.COMPLEX64, REFINE),
    "d": (DType.FP64, RESIDUES),
    "z": (DType.COMPLEX128, RESIDUES),
}
SIZES = ("1024 1024", "2048 2048", "4096 4096", "4096 256", "512 16384")
CALLS = [
    f"s{name} {sizes}" for name in ("trsm", "trmm", "symm", "syrk", "syr2k") for sizes in SIZES
]


def parse_call(call):
    """Its shapes, form and recipe."""
    routine, *sizes = call.split()
    (dtype, recipe), operation = TYPES[routine[0]], Operation[routine[1:].upper()]
    (order, other), updates = map(int, sizes), operation.is_rank_update
    form = Form(operation, Fill.LOWER, Side.NONE if updates else Side.LEFT)
    m, n, k = (order, order, other) if updates else (order, other, order)
    terms = (k + 1) / 2 if operation.is_triangular else k * (1 + operation.is_rank_2k)
    return Shapes(m, n, terms, 1, dtype, updates, operation=operation), form, recipe


def row_of(executor, model, call, leaves):
    shapes, form, recipe = parse_call(call)
    guesses = [model.seconds(shapes, each)[0] for each in (None, recipe)]
    *sizes, dtype = shapes.records()[["m", "n", "k", "batch", "d_type"]].item()
    a, b, c = random_operands(*sizes, DType(dtype), form)
    by_columns = (x.reshape(x.mT.shape).mT for x in (a, b, c))
    with executor.resident(*by_columns, form=form) as resident:

        def seconds(recipe):
            return warm_seconds(partial(resident.time, recipe))[0]

        native = seconds(None)
        row = [call, f"{1e3 * native:.3f}", f"{1e3 * guesses[0]:.3f}"]
        row += [f"{native / seconds(recipe):.2f}", f"{guesses[0] / guesses[1]:.2f}"]
        pays = executor.plan.profit(recipe, shapes.records()) == Reason.REWRITTEN
        row.append("rewrites" if pays else "leaves")
        for leaf in leaves:
            os.environ["GEMMTRACE_LEAF"] = leaf
            row.append(f"{native / seconds(recipe):.2f}")
            del os.environ["GEMMTRACE_LEAF"]
    return row


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("calls", nargs="*", default=CALLS)
    parser.add_argument("--leaves", nargs="+", default=[])
    parser.add_argument("--backend", choices=("cuda", "rocm"), default="cuda")
    options = parser.parse_args()
    backend = Backend[options.backend.upper()]
    device = devices(backend)[0]
    image = image_for(device, "auto")
    with Executor([REFINE, RESIDUES], backend, image=image) as executor:
        rows = [row_of(executor, Model(image), call, options.leaves) for call in options.calls]
    head = ("call", ">native ms", ">estimate", ">speed-up", ">estimate", "profitable")
    print(device.name, *table((*head, *(f">leaf {x}" for x in options.leaves)), rows), sep="\n")


if __name__ == "__main__":
    main()
