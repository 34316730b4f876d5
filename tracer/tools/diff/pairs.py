"""Compares the calls of two traces that are known to correspond."""

from dataclasses import dataclass

import h5py
import numpy as np

from tracer.trace import schema
from tracer.trace.metrics import Metrics, compare
from tracer.trace.reader import Trace
from tracer.trace.schema import Array

_INPUTS = {"a": "A", "b": "B", "c": "C", "bias": "bias"}
_ARGUMENTS = {
    "shape": ("m", "n", "k", "batch", "trans_a", "trans_b", "fill", "a_fill", "unit_diagonal"),
    "scalars": ("alpha", "beta"),
    "mode": ("compute_type", "reduced_math", "emulated_math", "epilogue", "state"),
}


@dataclass(frozen=True)
class FirstDifference:
    """Ids are those of the second trace."""

    call: int
    kind: str
    """`path`, `shape`, `scalars`, `mode` or `values`."""
    text: str
    inputs_differ: bool | None = None
    """None if that cannot be told."""


@dataclass(frozen=True)
class Pairs:
    """Calls that correspond. A `row` indexes both lists of ids."""

    a: Trace
    b: Trace
    in_a: Array
    in_b: Array

    def column(self, name: str) -> tuple[Array, Array]:
        return self.a.calls[name][self.in_a], self.b.calls[name][self.in_b]

    def unequal(self, name: str) -> Array:
        old, new = self.column(name)
        different: Array = (old != new) & ~(np.isnan(old) | np.isnan(new))  # NaN is "unknown"
        return different

    def values(self, operand: str) -> tuple[Array, Array]:
        """For each pair, whether both traces hold the operand, and whether its bytes differ."""
        old, new = self.column(f"{operand}_value")
        held = (old >= 0) & (new >= 0)
        changed = np.zeros_like(held)
        for half in ("hash_high", "hash_low"):
            changed[held] |= self.a.values[half][old[held]] != self.b.values[half][new[held]]
        return held, changed

    def error(self, row: int, operand: str) -> Metrics:
        old, new = (
            trace.matrix(getattr(trace.call(ids[row]), operand))
            for trace, ids in ((self.a, self.in_a), (self.b, self.in_b))
        )
        return compare(new, old)

    def first_difference(self) -> FirstDifference | None:
        unequal = {name: self.unequal(name) for names in _ARGUMENTS.values() for name in names}
        values = {x: self.values(x) for x in (*_INPUTS, "d")}
        differs = np.any([*unequal.values(), *(changed for _, changed in values.values())], axis=0)
        if not differs.any():
            return None
        row = int(differs.argmax())
        call = self.b.call(self.in_b[row])
        read = [x for x, name in _INPUTS.items() if name in call.inputs]
        changed = [x for x in read if values[x][1][row]]
        inputs_differ = bool(changed) if changed or all(values[x][0][row] for x in read) else None
        inputs = ", ".join(
            f"operand {_INPUTS[x]} {_difference_text(self.error(row, x))}" for x in changed
        )
        cause = {
            True: f"its inputs already differed ({inputs})",
            False: "its inputs are equal bit for bit",
            None: "whether its inputs already differed is not known",
        }[inputs_differ]
        where = f"{call.shape} at {call.site.source}"
        for kind, names in _ARGUMENTS.items():
            if changes := [self._change(row, name) for name in names if unequal[name][row]]:
                text = f"{where}: {', '.join(changes)}; {cause}"
                return FirstDifference(call.id, kind, text, inputs_differ)
        if values["d"][1][row]:
            cause = f"its output differs {_difference_text(self.error(row, 'd'))}; {cause}"
        return FirstDifference(call.id, "values", f"{where}: {cause}", inputs_differ)

    def _change(self, row: int, name: str) -> str:
        members = h5py.check_enum_dtype(schema.CALL[name]) or {}
        names = {code: member for member, code in members.items()}
        old, new = (column[row].item() for column in self.column(name))
        old, new = (names.get(x, x if x.imag else x.real) for x in (old, new))
        return f"{name} was {old} and is now {new}"


def _difference_text(error: Metrics) -> str:
    return "in NaN, Inf or size" if error.failed else f"by {error.rel_fro:.1e}"
