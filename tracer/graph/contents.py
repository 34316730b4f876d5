"""Decides from captured values whether equal bytes show dataflow, or may be a coincidence."""

from collections import OrderedDict
from functools import cache

import numpy as np
import xxhash

from tracer.graph.footprint import ITEM_SIZES, Footprint, Overlap, stored_shapes
from tracer.specs.abi import DType
from tracer.trace import schema
from tracer.trace.model import Operand
from tracer.trace.reader import Trace
from tracer.trace.schema import Array

_CACHE_BYTES = 256 << 20
_ENTRY_BYTES = 1024


class Contents:
    """Compares the values of a trace, and keeps the latest that it has read."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._cache: OrderedDict[tuple[int, int], Array] = OrderedDict()
        self._cached = 0
        self._trivial_hashes = cache(_trivial_hashes)

    def is_trivial(self, ids: Array, values: Array) -> Array:
        """Whether each call's output, one of `values`, is what programs also write themselves.

        That is zeros, ones, an identity or a lone number. The hash tells, so nothing is read.
        """
        trivial, held = np.zeros(len(ids), bool), np.flatnonzero(values >= 0)
        _, lines, run = stored_shapes(self._trace, "d", ids[held])
        index = self._trace.values[values[held]]
        forms = (self._trace.calls["d_type"][ids[held]], lines, run, index["size"])
        order = np.lexsort(forms)
        table = np.column_stack(forms)[order]
        starts = np.flatnonzero(np.diff(table, axis=0, prepend=-1).any(axis=1))
        for form, rows in zip(table[starts].tolist(), np.split(order, starts[1:]), strict=False):
            lone = form[-1] == ITEM_SIZES[form[0]]
            trivial[held[rows]] = lone or np.isin(
                index["hash_low"][rows], self._trivial_hashes(*form)
            )
        return trivial

    def is_distinctive(self, value: int, dtype: int) -> bool:
        """Whether a value holds two different elements that are not zero."""
        return len(_some_nonzero(self._bits(value, dtype))) > 1

    def agree(self, source: Footprint, target: Footprint, shared: Overlap, dtype: int) -> bool:
        """Whether the shared elements are equal, and two different ones of them are not zero."""
        written, read = self._bits(source.value, dtype), self._bits(target.value, dtype)
        if ((shared.source | shared.target | shared.length) % written.itemsize).any():
            return False
        seen: set[object] = set()
        for from_source, from_target in shared.elements(written.itemsize):
            elements = written[from_source]
            if elements.tobytes() != read[from_target].tobytes():
                return False
            if len(seen) < 2:
                seen |= _some_nonzero(elements)
        return len(seen) > 1

    def _bits(self, value: int, dtype: int) -> Array:
        key = (value, dtype)
        if key in self._cache:
            self._cache.move_to_end(key)
            return self._cache[key]
        self._cache[key] = bits = read_bits(self._trace, value, dtype)
        self._cached += bits.nbytes + _ENTRY_BYTES
        # Two stay whatever their size, so that a huge output is not read again for each block.
        while self._cached > _CACHE_BYTES and len(self._cache) > 2:
            self._cached -= self._cache.popitem(last=False)[1].nbytes + _ENTRY_BYTES
        return bits


def comparable(trace: Trace, sources: Array, name: str, targets: Array) -> Array:
    """Whether each source's output and its target's operand `name` are captured, in one type."""
    calls = trace.calls
    held: Array = (calls["d_value"][sources] >= 0) & (calls[f"{name}_value"][targets] >= 0)
    held &= calls["d_type"][sources] == calls[f"{name}_type"][targets]
    return held


def read_bits(trace: Trace, value: int, dtype: int) -> Array:
    """A captured value, flat, in a type whose equality is that of the elements' bits."""
    item = ITEM_SIZES.item(dtype)
    count = trace.values["size"].item(value) // item
    flat = Operand(DType(dtype), True, 0, count, 0, value, 1, 1, count, True, False)
    return trace.stored(flat).reshape(-1).view(f"u{item}" if item <= 8 else f"V{item}")


def read_stored(trace: Trace, name: str, call_id: int) -> Array:
    """`Trace.stored` of one call's operand, without `Trace.call`, which reads every column."""
    dtype, value = (trace.calls[f"{name}_{field}"].item(call_id) for field in ("type", "value"))
    members, lines, run = (each.item() for each in stored_shapes(trace, name, np.array([call_id])))
    return trace.stored(
        Operand(DType(dtype), True, 0, run, 0, value, members, lines, run, True, False)
    )


def _some_nonzero(bits: Array) -> set[object]:
    """Different elements that are not zero: at least two, if there are as many."""
    zero = np.zeros((), bits.dtype)
    found = set(bits[:4].tolist()) - {zero.item()}
    if len(found) > 1:
        return found
    rest = bits[bits != zero]
    return {*rest[:1].tolist(), *rest[rest != rest[:1]][:1].tolist()}


def _trivial_hashes(dtype: int, lines: int, run: int, size: int) -> Array:
    """The low halves of the hashes of the trivial values of one form."""
    matrix = np.eye(lines, run, dtype=schema.element_type(DType(dtype)))

    def repeated() -> int:
        state = xxhash.xxh3_128()
        for _ in range(size // matrix.nbytes):
            state.update(matrix.view(np.uint8).data)
        return state.intdigest() % (1 << 64)

    hashes = {repeated()}
    for constant in (0, 1):
        matrix.fill(constant)
        hashes.add(repeated())
    return np.array(list(hashes), np.uint64)
