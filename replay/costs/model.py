"""A GPU's times as sums of a few terms, whose constants `benchmarks/costs.py` fits to it."""

import itertools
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
TERMS = ("call", "depth", "operand_byte", "output_byte", "flop", "wave")

_TILE = 128
# Hopper's peak rates over that for fp32, for the types whose native calls were not measured.
_NATIVE_SPEEDS = np.array(
    [{DType.FP16: 14.8, DType.BF16: 14.8, DType.INT8: 29.5}.get(dtype, 1) for dtype in DType]
)


def terms(shapes: Shapes, multiprocessors: int) -> Array:
    """A row for each call, and a column for each of TERMS.

    `depth` is k, which one tile, or a chain of launches, must walk however narrow the call is.
    `wave` is k for each round of tiles over the multiprocessors, full or not.
    """
    tiles = shapes.batch * np.ceil(shapes.m / _TILE) * np.ceil(shapes.n / _TILE)
    depth = shapes.k * shapes.real_products
    columns = (
        np.ones(len(shapes)),
        depth,
        shapes.operand_bytes,
        shapes.output_bytes,
        shapes.flop / shapes.share,
        depth * np.ceil(tiles / multiprocessors),
    )
    return np.stack(columns, axis=1) * (shapes.outputs > 0)[:, None]


def predict(shapes: Shapes, constants: ArrayLike, multiprocessors: int) -> Array:
    return np.asarray(terms(shapes, multiprocessors) @ np.asarray(constants))


def fit(shapes: Shapes, seconds: Array, multiprocessors: int) -> Array:
    """The constants with the least relative error, none of them negative.

    There are so few that every choice of which are zero can be tried.
    """
    relative = terms(shapes, multiprocessors) / seconds[:, None]
    scales = relative.max(axis=0)
    fits = []
    for used in itertools.product((0, 1), repeat=len(TERMS)):
        found = np.linalg.lstsq(relative / scales * used, np.ones(len(seconds)))[0] * used / scales
        if found.min() >= 0:
            fits.append(found)
    return np.asarray(min(fits, key=lambda found: np.square(relative @ found - 1).sum()))


@dataclass(frozen=True)
class Kind:
    """What of a recipe bears on its time."""

    format: str
    accumulate: str
    products: int
    slices: int

    @classmethod
    def of(cls, recipe: Recipe) -> "Kind":
        slices = recipe.slices_a + recipe.slices_b
        return cls(str(recipe.format), str(recipe.accumulate), len(recipe.pairs), slices)

    def distance(self, other: "Kind") -> tuple[bool, bool, float, int]:
        return (
            self.format != other.format,
            self.accumulate != other.accumulate,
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
            return predict(shapes, self._constants(recipe), self.multiprocessors)
        counts = terms(shapes, self.multiprocessors)
        counts[:, -2:] *= (shapes.share / _NATIVE_SPEEDS[shapes.dtype])[:, None]
        return np.asarray(counts @ self.constants[NATIVE])

    def vendor_tf32(self, shapes: Shapes) -> Array:
        return predict(shapes, self.constants[VENDOR_TF32], self.multiprocessors)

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

    def _constants(self, recipe: Recipe) -> Array:
        """Its own, or those of the most similar recipe, scaled by their products and slices."""
        if recipe.name in self.constants:
            return np.array(self.constants[recipe.name])
        kind = Kind.of(recipe)
        name, known = min(self.kinds.items(), key=lambda item: kind.distance(item[1]))
        products, slices = kind.products / known.products, kind.slices / known.slices
        return np.multiply(self.constants[name], [1, products, slices, 1, products, products])


@cache
def load_hopper() -> Model:
    return Model.read(HOPPER)
