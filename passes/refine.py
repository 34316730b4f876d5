"""The `refine` pass."""

from dataclasses import dataclass
from typing import Annotated, Literal

from passes.plan import Plan, Rule
from passes.recipe import Accumulate, Format, Recipe, Scaling, refinement_pairs
from tracer.errors import GemmtraceError
from tracer.selector import EVERY_CALL, Selector
from tracer.trace import Trace

Order = Annotated[int, range(9)]


@dataclass(frozen=True)
class Refine:
    """Sums A0·B0, A0·Bi for i = 1..p1, Ai·B0 for i = 1..p2 and Ai·Bi for i = 1..p3."""

    p1: Order = 1
    p2: Order = 1
    p3: Order = 0
    format: Literal[Format.FP16, Format.BF16, Format.TF32] = Format.FP16
    scaling: Scaling = Scaling.ROWS
    guard: bool | None = None
    """By default, on wherever there is scaling."""
    accumulate: Literal[Accumulate.CHUNKED, Accumulate.PLAIN] = Accumulate.CHUNKED
    where: Selector = EVERY_CALL

    def __post_init__(self) -> None:
        if self.guard and self.scaling == Scaling.NONE:
            raise GemmtraceError("`guard: true` needs `scaling: rows`: it checks scaled operands")

    @property
    def recipe(self) -> Recipe:
        guard = self.scaling == Scaling.ROWS if self.guard is None else self.guard
        pairs = refinement_pairs(self.p1, self.p2, self.p3)
        return Recipe(self.format, pairs, self.scaling, guard, self.accumulate)

    def apply(self, plan: Plan, trace: Trace | None) -> Plan:
        return plan.with_rule(Rule(self.where, self.recipe))
