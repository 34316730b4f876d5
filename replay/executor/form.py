"""Which operation a call of the executor is, and how its arrays are laid out for that."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tracer.specs.abi import Fill, Op, Operation, Side
from tracer.trace.model import Call
from tracer.trace.schema import Array

_WHOLE = (Operation.GEMM, Operation.GEMMT)
"""Few libraries have a gemmt, so that is run as a whole product, to be masked afterwards."""


@dataclass(frozen=True)
class Form:
    """Matrices go with it as the operation sees them: transposes are applied, as in a trace.

    So B of a rank update is k×n, and syrk and herk ignore it.
    """

    operation: Operation = Operation.GEMM
    fill: Fill = Fill.FULL
    """The triangle of A that is read if there is a `side`, and else that of D that is written."""
    side: Side = Side.NONE
    unit_diagonal: bool = False

    @classmethod
    def of(cls, call: Call) -> Self:
        if call.operation in _WHOLE:
            return cls()
        return cls(call.operation, call.product_fill, call.side, call.unit_diagonal)

    @classmethod
    def of_record(cls, record: np.void) -> Self:
        """For a row of a table of calls in which A is not transposed."""
        if (operation := Operation(record["operation"])) in _WHOLE:
            return cls()
        fill = Fill(record["fill"] or record["a_fill"])
        return cls(operation, fill, Side(record["side"]), bool(record["unit_diagonal"]))

    def lay_out(self, record: Array, a: Array, b: Array, c: Array) -> dict[str, Array]:
        """Describes the call in `record`, and returns the arrays to place, by operand.

        The call has the layout and type of `c`. "d" is what the output must hold beforehand.
        """
        operation = self.operation
        record["batch"], record["m"], record["n"] = c.shape
        record["k"], record["operation"], record["side"] = a.shape[2], operation, self.side
        # By strides, as a single row or column is contiguous both ways.
        record["row_major"] = row_major = c.strides[1] >= c.strides[2]

        def stored(x: Array, turned: bool = False) -> Array:
            x = x.conj() if turned and operation.is_hermitian else x
            return np.ascontiguousarray(x if row_major != turned else x.mT, c.dtype)

        a_turned, b_turned = (_by_rows(x) != row_major for x in (a, b))
        fill = self.fill
        if operation.is_rank_update:
            b, b_turned = b.mT.conj() if operation.is_hermitian else b.mT, a_turned
        elif self.side:
            a_turned, b_turned = a_turned and operation.is_triangular, False
            fill = fill.transposed if a_turned else fill
        record["a_fill" if self.side else "fill"] = fill
        record["unit_diagonal"] = self.unit_diagonal
        transpose = Op.C if operation.is_hermitian else Op.T
        record["trans_a"], record["trans_b"] = a_turned * transpose, b_turned * transpose
        if operation.is_triangular:  # in place
            return {"a": stored(a, a_turned), "d": stored(np.broadcast_to(b, c.shape))}
        return {"a": stored(a, a_turned), "b": stored(b, b_turned), "d": stored(c)}


GEMM = Form()


def _by_rows(array: Array) -> bool:
    return bool(array.flags.c_contiguous or not array.mT.flags.c_contiguous)
