"""The `residues` pass."""

from dataclasses import dataclass
from typing import Annotated, Literal

from passes.plan import Plan, Rule
from passes.recipe import MAX_MODULI, MIN_MODULI, Recipe
from tracer.selector import EVERY_CALL, Selector
from tracer.trace.reader import Trace


@dataclass(frozen=True)
class Residues:
    """Rounds the operands to integers, and multiplies those exactly from their int8 residues."""

    moduli: Annotated[int, range(MIN_MODULI, MAX_MODULI + 1)] | Literal["auto"] = "auto"
    """Each gives about four bits. `auto` holds every output to the native call's error bound."""
    where: Selector = EVERY_CALL

    @property
    def recipe(self) -> Recipe:
        return Recipe.residues(self.moduli)

    def apply(self, plan: Plan, trace: Trace | None) -> Plan:
        return plan.with_rule(Rule(self.where, self.recipe))
