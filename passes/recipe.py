"""Recipes: every way to compute a GEMM from products of slices is a value of one type."""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Literal


class Format(StrEnum):
    """The type in which the matrix unit takes the slices."""

    FP16 = "fp16"
    BF16 = "bf16"
    TF32 = "tf32"
    INT8 = "int8"
    FP32 = "fp32"


class Scaling(StrEnum):
    """What is done before slicing to bring entries into the format's range."""

    ROWS = "rows"  # each row of A and column of B, by a factor of its own
    NONE = "none"


class Accumulate(StrEnum):
    """How products are summed along k."""

    CHUNKED = "chunked"  # in short runs, whose sums are added in ordinary fp32
    PLAIN = "plain"  # in one run, as the matrix unit does it
    FP64 = "fp64"


class Integers(StrEnum):
    """The operands whose slices are 8-bit integers times a scale, whatever format carries them."""

    NONE = ""
    A = "a"
    B = "b"
    AUTO = "auto"  # A of a column-major call and B of a row-major one: where weights are
    BOTH = "both"


Pairs = tuple[tuple[int, int], ...]
MAX_SLICES = 9
MIN_MODULI, MAX_MODULI = 2, 16


def refinement_pairs(p1: int, p2: int, p3: int) -> Pairs:
    """A0·B0, then A0·Bi for i = 1..p1, Ai·B0 for i = 1..p2 and Ai·Bi for i = 1..p3."""
    return (
        (0, 0),
        *((0, i) for i in range(1, p1 + 1)),
        *((i, 0) for i in range(1, p2 + 1)),
        *((i, i) for i in range(1, p3 + 1)),
    )


def triangle_pairs(slices: int) -> Pairs:
    """Every Ai·Bj with i + j < slices: all the products that are as large as the last slices."""
    pairs = refinement_pairs(slices - 1, slices - 1, (slices - 1) // 2)
    return (*pairs, *((i, j) for i in range(1, slices) for j in range(1, slices - i) if i != j))


@dataclass(frozen=True)
class Recipe:
    """A·B as the sum of Ai·Bj over `pairs`, where each slice rounds what those before it left."""

    format: Format
    pairs: Pairs
    scaling: Scaling
    guard: bool
    """Whether operands whose range the slices cannot hold are sent to a safe path."""
    accumulate: Accumulate
    integers: Integers = Integers.NONE
    moduli: int | Literal["auto"] | None = None
    """Set for `residues`, whose one product is of integers of many bytes, found modulo each."""

    def __post_init__(self) -> None:
        """A user's pass may give these as the strings that a pipeline has."""
        for kind in (Format, Scaling, Accumulate, Integers):
            name = kind.__name__.lower()
            object.__setattr__(self, name, kind(getattr(self, name)))
        if self.moduli not in (None, "auto", *range(MIN_MODULI, MAX_MODULI + 1)):
            raise ValueError(f"moduli must be 'auto' or from {MIN_MODULI} to {MAX_MODULI}")

    @classmethod
    def cast(cls, format: Format) -> Recipe:
        """One plain cast and one product."""
        return cls(format, ((0, 0),), Scaling.NONE, False, Accumulate.PLAIN)

    @classmethod
    def quantized(cls, pairs: Pairs, integers: Integers, guard: bool) -> Recipe:
        """Products in int8 if both operands are integers, and else in fp16, which holds them."""
        format = Format.INT8 if integers == Integers.BOTH else Format.FP16
        return cls(format, pairs, Scaling.ROWS, guard, Accumulate.PLAIN, integers)

    @classmethod
    def residues(cls, moduli: int | Literal["auto"] = "auto") -> Recipe:
        return replace(cls.quantized(((0, 0),), Integers.BOTH, guard=True), moduli=moduli)

    @property
    def slices_a(self) -> int:
        return 1 + max(i for i, _ in self.pairs)

    @property
    def slices_b(self) -> int:
        return 1 + max(j for _, j in self.pairs)

    @property
    def name(self) -> str:
        """A short name for reports, such as `refine(1,1,0)`. Unequal recipes' names differ."""
        if self == FLOOR:
            return "fp64-accumulate"
        name, options = self.as_pass()
        if name == "demote":
            return f"demote({self.format})"
        if name == "residues":
            return name if self.moduli == "auto" else f"residues({self.moduli})"
        orders = [options.pop(key) for key in ("p1", "p2", "p3") if key in options]
        arguments = filter(None, [",".join(orders), *map("=".join, options.items())])
        return f"{name}({', '.join(arguments)})"

    def as_pass(self) -> tuple[str, dict[str, str]]:
        """The pass that gives this recipe, and its options as a pipeline spells them."""
        if self.moduli:
            if self != Recipe.residues(self.moduli):
                raise ValueError(f"no pass gives {self}")
            return "residues", {} if self.moduli == "auto" else {"moduli": str(self.moduli)}
        is_float = self.format not in (Format.INT8, Format.FP32)
        if is_float and self == Recipe.cast(self.format):
            return "demote", {"format": self.format.value}
        if self.integers and self == Recipe.quantized(self.pairs, self.integers, self.guard):
            return "quantize", self._products() | self._quantize_options()
        can_guard = self.scaling == Scaling.ROWS or not self.guard
        if is_float and can_guard and not self.integers and self.accumulate != Accumulate.FP64:
            return "refine", self._products() | self._refine_options()
        raise ValueError(f"no pass gives {self}")

    def _products(self) -> dict[str, str]:
        p1 = sum(i == 0 < j for i, j in self.pairs)
        p2 = sum(j == 0 < i for i, j in self.pairs)
        p3 = sum(i == j > 0 for i, j in self.pairs)
        if max(p1, p2, p3) < MAX_SLICES:
            if self.pairs == refinement_pairs(p1, p2, p3):
                return {"p1": str(p1), "p2": str(p2), "p3": str(p3)}
            if self.pairs == triangle_pairs(p1 + 1):
                return {"slices": str(p1 + 1)}
        raise ValueError(f"no pass gives {self}")

    def _quantize_options(self) -> dict[str, str]:
        options = {} if self.integers == Integers.BOTH else {"weights": self.integers.value}
        return options if self.guard else options | {"guard": "false"}

    def _refine_options(self) -> dict[str, str]:
        options = {}
        if self.format != Format.FP16:
            options["format"] = self.format.value
        if self.scaling != Scaling.ROWS:
            options["scaling"] = self.scaling.value
        if self.guard != (self.scaling == Scaling.ROWS):
            options["guard"] = str(self.guard).lower()
        if self.accumulate != Accumulate.CHUNKED:
            options["accumulate"] = self.accumulate.value
        return options


FLOOR = Recipe(Format.FP32, ((0, 0),), Scaling.NONE, False, Accumulate.FP64)
"""The same product rounded differently, which measures the rounding floor. No pass gives it."""
