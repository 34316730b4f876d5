"""What the time of a call depends on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from replay.executor.abi import Limit
from tracer.specs.abi import DType, Fill, Op, Operation, Side
from tracer.trace.flops import product_flops, terms_per_output
from tracer.trace.grouping import number_rows
from tracer.trace.model import Site
from tracer.trace.schema import CALL, ITEM_SIZES, Array
from tracer.trace.table import Table

_NO_GAIN = 1.01  # over 1, so that a tie goes to native
_ITEM_SIZES = np.array([size or 4 for size in ITEM_SIZES.values()], float)


@dataclass(init=False)
class Shapes:
    """The dimensions of some calls, as arrays of one length. Scalars are repeated to fit."""

    m: Array
    n: Array
    k: Array
    batch: Array
    dtype: Array
    triangle: Array
    """Whether the call writes only a triangle."""
    site: Array
    """Its `Site`, or None. Only a user's table may tell sites apart."""
    reads_c: Array
    by_columns: Array
    """Bits 0, 1 and 2 are set if A, B and D are stored by columns. Only a timer heeds them."""
    operation: Array

    def __init__(
        self,
        m: ArrayLike,
        n: ArrayLike,
        k: ArrayLike,
        batch: ArrayLike = 1,
        dtype: ArrayLike = DType.FP32,
        triangle: ArrayLike = False,
        site: Any = None,
        reads_c: ArrayLike = False,
        by_columns: ArrayLike = 0,
        operation: ArrayLike = Operation.GEMM,
    ) -> None:
        given = m, n, k, batch, dtype, triangle, site, reads_c, by_columns, operation
        *sizes, types, triangles, self.site, self.reads_c, self.by_columns, self.operation = (
            np.broadcast_arrays(*np.atleast_1d(*given))
        )
        # As floats, whose products cannot wrap around. An invalid call may have a negative size.
        self.m, self.n, self.k, self.batch = (np.maximum(x.astype(float), 0) for x in sizes)
        self.dtype, self.triangle = types.astype(np.intp), triangles.astype(bool)

    @classmethod
    def of(cls, calls: Table | Array, sites: Sequence[Site] = ()) -> Self:
        """Those of a trace's table of calls, or of some of its rows, given the trace's sites.

        Another operation has the k of a GEMM that does as much work.
        """
        site = np.array(sites, object)[calls["site"]] if sites else None
        m, n, k, batch = calls["m"], calls["n"], terms_per_output(calls), calls["batch"]
        triangle, reads_c = calls["fill"] != Fill.FULL, calls["c_used"] != 0
        d = calls["row_major"] == 0
        a, b = ((calls[name] == Op.N) == d for name in ("trans_a", "trans_b"))
        layout, operation = a + 2 * b + 4 * d, calls["operation"]
        return cls(m, n, k, batch, calls["a_type"], triangle, site, reads_c, layout, operation)

    def __len__(self) -> int:
        return len(self.m)

    def __getitem__(self, which: Any) -> Self:
        columns = (getattr(self, each.name) for each in fields(self))
        return type(self)(*(column[which] for column in columns))

    def distinct(self, *more: Array) -> tuple[Array, Array]:
        """The index of one call of each shape, type and operation, and which each call has.

        Calls that differ in one of the `more` columns are told apart too.
        """
        kinds = number_rows(self.m, self.n, self.k, self.batch, self.dtype, self.operation, *more)
        return np.unique(kinds, return_index=True)[1], kinds

    def rows(self) -> list[tuple[int, ...]]:
        """The m, n, k, batch and type of each call."""
        columns = self.m, self.n, self.k, self.batch, self.dtype
        return [tuple(map(int, row)) for row in zip(*columns, strict=True)]

    def records(self) -> Array:
        """As rows of a trace's table of calls, which is how the executor takes them."""
        records = np.zeros(len(self), CALL)
        for name in ("m", "n", "batch", "operation"):
            records[name] = getattr(self, name)
        k = np.where(self._is(lambda x: x.is_rank_2k), self.k / 2, self.k)
        records["k"] = k = np.where(self._is(lambda x: x.is_triangular), 2 * k - 1, k)
        has_side = self._is(lambda x: x >= Operation.SYMM)
        records["side"] = has_side * np.where(k == self.m, Side.LEFT, Side.RIGHT)
        records["a_fill"] = has_side * Fill.UPPER
        records["d_type"], records["alpha"], records["beta"] = self.dtype, 1, self.reads_c
        records["fill"] = np.where(self.triangle, Fill.UPPER, Fill.FULL)
        return records

    def _is(self, test: Callable[[Operation], bool]) -> Array:
        return np.isin(self.operation, [*filter(test, Operation)])

    @property
    def outputs(self) -> Array:
        """The entries of the whole of D."""
        return np.asarray(self.batch * self.m * self.n)

    @property
    def item_size(self) -> Array:
        return _ITEM_SIZES[self.dtype]

    @property
    def flop(self) -> Array:
        """The real operations of the native call."""
        return product_flops(self.m, self.n, self.k, self.batch, self.dtype, self.triangle)

    @property
    def operand_bytes(self) -> Array:
        """Those of A and B."""
        return np.asarray(self.batch * (self.m + self.n) * self.k * self.item_size)

    @property
    def output_bytes(self) -> Array:
        """Those of D, and of C if it is read."""
        return np.asarray(self.outputs * self.item_size * (1 + self.reads_c))

    @property
    def launch_bound(self) -> Array:
        """Whether a GPU does the call's arithmetic in less time than a recipe takes to launch.

        Such a call's time is the host's, and depends on the caller. In a program no recipe has been
        seen to gain on one, and `profitable` draws the same line.
        """
        return np.asarray(self.flop < Limit.LEAST_FLOP)


def without_false_gains(shapes: Shapes, seconds: Array, native: Array) -> Array:
    """A recipe's times, made no shorter than native's where both are only those of launching."""
    return np.where(shapes.launch_bound, np.maximum(seconds, native * _NO_GAIN), seconds)
