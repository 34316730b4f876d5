"""The recipes that `tune` chooses among."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from passes.names import FOR_DOUBLE, parse_recipe, split_recipes
from passes.plan import DOUBLE, SINGLE, Rule
from passes.recipe import Recipe
from replay.costs import Costs
from replay.costs.model import VENDOR_TF32
from replay.costs.table import CostTable
from tracer.errors import GemmtraceError
from tracer.specs.abi import DType
from tracer.trace.schema import Array

FOR_SINGLE = ("demote(fp16)", "refine(0,0,0)", "refine(1,0,0)", "refine(0,1,0)", "refine(1,1,0)")
MAX_RECIPES = 32


def named_recipes(texts: Sequence[str], costs: Costs) -> list[Recipe]:
    """Those of `--recipes`, else those of a user's table of costs, else none."""
    texts = split_recipes(texts)
    if not texts:
        if not isinstance(costs, CostTable):
            return []
        texts = [name for name in costs.recipes if name != VENDOR_TF32] or [*FOR_SINGLE]
    recipes = _parsed(texts)
    if not 0 < len(recipes) <= MAX_RECIPES:
        raise GemmtraceError(
            f"tune chooses among native and 1 to {MAX_RECIPES} other recipes, and was given "
            f"{len(recipes)}. Name them with --recipes"
        )
    return recipes


@dataclass(frozen=True)
class Menu:
    """The recipes for calls of each precision."""

    single: list[Recipe]
    double: list[Recipe]
    unguarded: dict[Recipe, Recipe]
    """Each with its guarded form. They are tried only where the guard is seen to cost time."""

    @classmethod
    def of(cls, named: list[Recipe], is_double: Array, earlier: Sequence[Rule] = ()) -> Self:
        """For the groups to be tuned: those `named` or else the default ones, and a plan's."""

        def listed(default: Sequence[str], dtypes: Sequence[DType]) -> list[Recipe]:
            own = (x.recipe for x in earlier if x.recipe and set(x.dtypes) & set(dtypes))
            return list(dict.fromkeys([*(named or _parsed(default)), *own]))[:MAX_RECIPES]

        single = [] if is_double.all() else listed(FOR_SINGLE, SINGLE)
        double = listed(FOR_DOUBLE, DOUBLE) if is_double.any() else []
        guarded = [] if named else [x for x in single + double if x.guard and not x.moduli]
        unguarded = {replace(each, guard=False): each for each in guarded}
        return cls(single, double, {x: y for x, y in unguarded.items() if x not in single + double})

    @property
    def recipes(self) -> list[Recipe]:
        """Option i, from 1, is `recipes[i - 1]`."""
        return list(dict.fromkeys([*self.single, *self.double, *self.unguarded]))

    def offered(self, is_double: Array) -> Array:
        """By call or group and by recipe, whether it is on offer at first."""
        single, double = ([x in own for x in self.recipes] for own in (self.single, self.double))
        return np.where(is_double[:, None], double, single)


def _parsed(texts: Sequence[str]) -> list[Recipe]:
    return list(dict.fromkeys(filter(None, map(parse_recipe, texts))))
