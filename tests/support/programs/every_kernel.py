"""Runs the kernels of a back end on whole and ragged tiles, with and without the safe path.

python every_kernel.py BACKEND
"""

import sys

import numpy as np

from passes.names import parse_recipe
from replay.costs.measured import random_operands
from replay.executor.abi import Reason
from replay.executor.executor import Executor
from replay.executor.form import Form
from tracer.specs.abi import Backend, DType, Fill, Operation, Side

THREE, ONE, RESIDUES = map(parse_recipe, ("refine(1,1,0)", "refine(0,0,0)", "residues"))
TWO = [parse_recipe("refine(1,0,0)"), parse_recipe("refine(0,1,0)")]
TYPES = (DType.FP32, DType.COMPLEX64, DType.FP64, DType.COMPLEX128)

# Scratch grows as it is needed, so the smallest come first: a sanitizer sees only its end.
CALLS = [
    *((x, (67, 130, 71, 2, DType.FP32), Form()) for x in (ONE, *TWO)),
    *((x, (67, 130, 71, 2, dtype), Form()) for x in (THREE, RESIDUES) for dtype in TYPES),
    (THREE, (70, 33, 70, 1, DType.COMPLEX64), Form(Operation.HEMM, Fill.LOWER, Side.LEFT)),
    (THREE, (300, 300, 40, 1, DType.COMPLEX64), Form(Operation.HERK, Fill.UPPER)),
    (THREE, (100, 900, 900, 1, DType.FP32), Form(Operation.TRSM, Fill.UPPER, Side.RIGHT)),
    (THREE, (128, 256, 64, 70, DType.FP32), Form()),  # several tiles for each block
    (ONE, (128, 256, 70, 100, DType.FP32), Form()),  # wide tiles
    (THREE, (130, 100, 10_001, 1, DType.FP32), Form()),  # in parts
    (THREE, (20, 30, 9000, 2, DType.FP32), Form()),  # lines that are read twice
]


def main(backend):
    with Executor([THREE, ONE, *TWO, RESIDUES], Backend[backend.upper()]) as executor:
        for recipe, call, form in CALLS:
            a, b, c = (x.copy() for x in random_operands(*call, form))
            for spoiled in (None, (0, 1, 0)):
                if spoiled:
                    (b if form.operation.is_triangular else a)[spoiled] = np.inf
                product = executor.multiply(recipe, a, b, c, 1, 0, form=form)
                assert product.reason == Reason.REWRITTEN, (recipe, call)
                assert bool(product.guarded) == bool(spoiled), (recipe, call)
    print("ran", len(CALLS))


if __name__ == "__main__":
    main(*sys.argv[1:])
