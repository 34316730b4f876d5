"""The part of a square operand that a call touches. The rest of its value is filled in."""

from typing import NamedTuple, Self

import numpy as np

from tracer.graph.footprint import ITEM_SIZES, MAX_RUNS, Overlap, ranges
from tracer.specs.abi import DType, Fill, Operation
from tracer.trace.schema import Array
from tracer.trace.table import Table

FILLS = {"a": "a_fill", "c": "fill", "d": "fill"}
"""The column that names an operand's triangle. B has none."""
_PARTS = {DType.COMPLEX64: DType.FP32, DType.COMPLEX128: DType.FP64}


class Triangle(NamedTuple):
    """It leaves out a unit diagonal, and the imaginary parts of a Hermitian one."""

    members: int
    order: int
    ends_at_diagonal: bool
    """Whether its lines run from their start to the diagonal, and not from there to their end."""
    item: int
    diagonal: int
    """The bytes of an element, and those that are touched of one on the diagonal."""
    dtype: int
    """The type in which its numbers are compared: for a Hermitian matrix, that of their parts."""

    @classmethod
    def of(cls, calls: Table, name: str, call_id: int) -> Self | None:
        """None if the call touches all of the operand, or its footprint is a bounding range."""

        def column(field: str) -> int:
            return int(calls[field].item(call_id))

        if name not in FILLS or not (fill := column(FILLS[name])):
            return None
        members = column("batch") if column(f"{name}_stride") else 1
        order, dtype = column("k" if name == "a" else "n"), DType(column(f"{name}_type"))
        item = diagonal = ITEM_SIZES.item(dtype)
        if members * order > MAX_RUNS or not item:
            return None
        if Operation(column("operation")).is_hermitian:
            diagonal, dtype = item // 2, _PARTS.get(dtype, dtype)
        ends_at_diagonal = (fill == Fill.UPPER) != bool(column("row_major"))
        diagonal = 0 if column("unit_diagonal") else diagonal
        return cls(members, order, ends_at_diagonal, item, diagonal, dtype)

    def whole(self) -> Overlap:
        """All that it shares with a matrix in the same place."""
        size = self.members * self.order**2 * self.item
        return self.clip(Overlap(*np.array([[0], [0], [size]])))

    def clip(self, shared: Overlap) -> Overlap:
        """The parts of an overlap with its operand, as the target, that lie within it."""
        starts, stops = self._runs()
        first = stops.searchsorted(shared.target, "right")
        counts = starts.searchsorted(shared.target + shared.length) - first
        source, target, length = (column.repeat(counts) for column in shared)
        met = ranges(first, counts)
        start, stop = np.maximum(starts[met], target), np.minimum(stops[met], target + length)
        return Overlap(source + start - target, start, stop - start)

    def _runs(self) -> Array:
        """The offsets at which its runs start, and those at which they stop, in order."""
        lines, size = np.arange(self.members * self.order), self.order * self.item
        at = lines * size + lines % self.order * self.item
        if self.ends_at_diagonal:
            bounds = [lines * size, at + self.diagonal]
        else:
            bounds = [at, at + self.diagonal, at + self.item, (lines + 1) * size]
        runs = np.column_stack(bounds).reshape(-1, 2)
        return np.asarray(runs[runs[:, 0] < runs[:, 1]].T)
