"""Which products a trial times. Each shape stands for a class: the calls that are nearest to it."""

import math
from typing import NamedTuple

import numpy as np

from passes.demote import Demote
from passes.recipe import Format, Integers, Recipe, triangle_pairs
from passes.refine import Refine
from replay.executor.abi import Way
from tracer.specs.abi import DType
from tracer.trace import schema
from tracer.trace.schema import Array


class Shape(NamedTuple):
    m: int
    n: int
    k: int
    batch: int = 1

    @property
    def work(self) -> int:
        return math.prod(self)

    @property
    def is_square(self) -> bool:
        return self.m == self.n == self.k and self.batch == 1


class Case(NamedTuple):
    """A product, and one way to compute it."""

    dtype: DType
    shape: Shape
    way: Way
    recipe: Recipe | None = None
    reads_c: bool = False

    def record(self) -> Array:
        """As a row of a trace's table of calls, with no operands yet."""
        record = np.zeros((), schema.CALL)
        record["m"], record["n"], record["k"], record["batch"] = self.shape
        record["d_type"], record["alpha"], record["beta"] = self.dtype, 1, self.reads_c
        record["row_major"], record["reduced_math"] = True, self.way == Way.VENDOR_TF32
        return record


Times = dict[Case, float | None]
"""The seconds of one call, or None for a class that could not be timed."""

_SQUARES = [Shape(n, n, n) for n in (256, 512, 768, 1024, 1536, 2048)]
_SHORT_K = [
    Shape(n, n, k) for n, k in ((1024, 256), (2048, 64), (2048, 256), (4096, 64), (4096, 256))
]
_LONG_K = [
    Shape(n, n, k)
    for n, depths in (
        (64, [2**16]),
        (128, [2**14, 2**17]),
        (256, [2**12, 2**16]),
        (512, [2**12, 2**15]),
        (1024, [2**13]),
    )
    for k in depths
]
_THIN = [
    Shape(4096, 16, 4096),
    Shape(4096, 64, 1024),
    Shape(4096, 128, 4096),
    Shape(4096, 256, 1024),
    Shape(65536, 64, 64),
    Shape(16384, 128, 256),
    Shape(65536, 256, 256),
    Shape(16384, 384, 384),
    Shape(8192, 1024, 1024),
]
_BATCHES = [
    Shape(32, 32, 64, 4096),
    Shape(64, 64, 256, 256),
    Shape(128, 128, 64, 256),
    Shape(512, 512, 64, 64),
    Shape(512, 64, 512, 64),
    Shape(256, 256, 256, 64),
    Shape(128, 128, 1024, 128),
    Shape(1024, 1024, 1024, 8),
]
SHAPES = [*_SQUARES, *_SHORT_K, *_LONG_K, *_THIN, *_BATCHES]
"""If one of these cannot be timed, its class stays native under `profitable`."""
LARGE_SHAPES = [Shape(4096, 4096, 1024), Shape(4096, 4096, 4096), Shape(8192, 8192, 8192)]
"""A GPU that is too slow or too small for one of these goes by the nearest of the others."""

REFINE, RESIDUES = Refine().recipe, Recipe.residues()
BF16 = Refine(format=Format.BF16).recipe
TF32 = Demote(Format.TF32).recipe
INT8 = Recipe.quantized(triangle_pairs(1), Integers.BOTH, guard=True)
RECIPES = {
    DType.FP32: [REFINE, Refine(0, 0, 0).recipe, BF16, TF32, INT8],
    DType.COMPLEX64: [REFINE],
    DType.FP64: [RESIDUES, REFINE],
    DType.COMPLEX128: [RESIDUES, REFINE],
}
"""Each also stands for the other recipes of its format, which the executor's model scales it to."""
