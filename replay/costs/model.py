"""A GPU's times as sums of a few terms, whose constants `benchmarks/costs.py` fits to it."""

import json
import math
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from passes.recipe import Recipe
from replay.costs.shapes import Shapes
from tracer.abi import DType
from tracer.schema import Array

NATIVE = "native"
VENDOR_TF32 = "vendor-tf32"
HOPPER = Path(__file__).with_name("hopper.json")
TERMS = (
    "call",
    "depth",
    "operand_byte",
    "tiled_byte",
    "output_byte",
    "ramp",
    "flop",
    "tiled_flop",
    "wave",
)

_TILE, _TILE_K = 128, 64
_NO_GAIN = 1.01  # over 1, so that a tie goes to native
_ARITHMETIC = slice(TERMS.index("ramp"), None)
# Hopper's peak rates over that for fp32, for the types whose native calls were not measured.
_NATIVE_SPEEDS = np.array(
    [{DType.FP16: 14.8, DType.BF16: 14.8, DType.INT8: 29.5}.get(dtype, 1) for dtype in DType]
)


def terms(shapes: Shapes, multiprocessors: int) -> Array:
    """A row for each call, and a column for each of TERMS.

    `depth` is k, which one tile, or a chain of launches, must walk however narrow the call is.
    `tiled` terms count whole tiles. `wave` is k for each round of tiles over the multiprocessors.
    `ramp` grows more slowly than the operations, as only large calls reach the full rate.
    """
    m, n = (np.ceil(x / _TILE) * _TILE for x in (shapes.m, shapes.n))
    tiled = Shapes(m, n, np.ceil(shapes.k / _TILE_K) * _TILE_K, shapes.batch, shapes.dtype)
    depth = shapes.k * shapes.real_products
    columns = (
        np.ones(len(shapes)),
        depth,
        shapes.operand_bytes,
        tiled.operand_bytes,
        shapes.output_bytes,
        (shapes.flop / shapes.share) ** (2 / 3),
        shapes.flop / shapes.share,
        tiled.flop,
        depth * np.ceil(tiled.outputs / _TILE**2 / multiprocessors),
    )
    return np.stack(columns, axis=1) * (shapes.outputs > 0)[:, None]


def without_false_gains(shapes: Shapes, seconds: Array, native: Array) -> Array:
    """A recipe's times, made no shorter than native's where both are only those of launching."""
    return np.where(shapes.launch_bound, np.maximum(seconds, native * _NO_GAIN), seconds)


def predict(shapes: Shapes, constants: ArrayLike, multiprocessors: int) -> Array:
    return np.asarray(terms(shapes, multiprocessors) @ np.asarray(constants))


@dataclass(frozen=True)
class Kind:
    """What of a recipe bears on its time."""

    format: str
    accumulate: str
    products: int
    slices: int
    deep: bool
    """Whether it has a product of a third size, which keeps it off a fused kernel."""

    @classmethod
    def of(cls, recipe: Recipe) -> "Kind":
        slices = recipe.slices_a + recipe.slices_b
        deep = max(map(sum, recipe.pairs)) > 1
        return cls(str(recipe.format), str(recipe.accumulate), len(recipe.pairs), slices, deep)

    def distance(self, other: "Kind") -> tuple[bool, bool, bool, float, int]:
        return (
            self.format != other.format,
            self.accumulate != other.accumulate,
            self.deep != other.deep,
            abs(math.log(self.products / other.products)),
            abs(self.slices - other.slices),
        )


@dataclass(frozen=True)
class Model:
    hardware: str
    multiprocessors: int
    constants: dict[str, list[float]]
    """Seconds for one of each of TERMS, by recipe."""
    kinds: dict[str, Kind]
    held_out: dict[str, float]
    """The `median` and the `worst` relative error on shapes that were not fitted."""

    @classmethod
    def read(cls, path: Path) -> "Model":
        members = json.loads(path.read_bytes())
        kinds = {name: Kind(**kind) for name, kind in members["kinds"].items()}
        return cls(**members | {"kinds": kinds})

    @property
    def label(self) -> str:
        return f"estimated for {self.hardware} by a model"

    def seconds(self, shapes: Shapes, recipe: Recipe | None) -> Array:
        if recipe:
            return self._rewritten(shapes, self._constants(recipe))
        counts = terms(shapes, self.multiprocessors)
        counts[:, _ARITHMETIC] *= (shapes.share / _NATIVE_SPEEDS[shapes.dtype])[:, None]
        return np.asarray(counts @ self.constants[NATIVE])

    def vendor_tf32(self, shapes: Shapes) -> Array:
        return self._rewritten(shapes, self.constants[VENDOR_TF32])

    def notes(self, shapes: Shapes) -> list[str]:
        notes = []
        if self.held_out:
            notes.append(
                f"on shapes that it was not fitted to, the model is off by "
                f"{self.held_out['median']:.0%} at the median and {self.held_out['worst']:.0%} at "
                "worst"
            )
        if np.any(shapes.dtype != DType.FP32):
            notes.append("only fp32 calls were measured: the others' times are scaled from theirs")
        return notes

    def _rewritten(self, shapes: Shapes, constants: ArrayLike) -> Array:
        seconds = predict(shapes, constants, self.multiprocessors)
        return without_false_gains(shapes, seconds, self.seconds(shapes, None))

    def _constants(self, recipe: Recipe) -> Array:
        """Its own, or those of the most similar recipe, scaled by their products and slices."""
        if recipe.name in self.constants:
            return np.array(self.constants[recipe.name])
        kind = Kind.of(recipe)
        name, known = min(self.kinds.items(), key=lambda item: kind.distance(item[1]))
        products, slices = kind.products / known.products, kind.slices / known.slices
        scales = [1, products, slices, slices, 1, products, products, products, products]
        return np.multiply(self.constants[name], scales)


@cache
def load_hopper() -> Model:
    return Model.read(HOPPER)
