"""The options by which `refine` and `quantize` choose their products of slices."""

from typing import Annotated

from passes.recipe import MAX_SLICES, Pairs, refinement_pairs, triangle_pairs
from tracer.errors import GemmtraceError

Order = Annotated[int, range(MAX_SLICES)]
Slices = Annotated[int, range(1, MAX_SLICES + 1)]


def chosen_pairs(
    orders: tuple[int | None, ...], defaults: tuple[int, int, int], slices: int | None
) -> Pairs:
    """The pairs for `slices`, or else for p1, p2 and p3. An option that is not given is None."""
    if slices is None:
        given = (d if p is None else p for p, d in zip(orders, defaults, strict=True))
        return refinement_pairs(*given)
    if any(order is not None for order in orders):
        raise GemmtraceError("`slices` chooses all the products: leave out p1, p2 and p3")
    return triangle_pairs(slices)
