"""Which bytes an operand covers, and which of them two operands share."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from tracer.specs.abi import DType, Op
from tracer.trace import schema
from tracer.trace.reader import Trace
from tracer.trace.schema import Array
from tracer.trace.table import operand_sizes

MAX_RUNS = 1 << 23
"""An operand of more separate runs is taken for its bounding range, with unknown contents."""

ITEM_SIZES = np.array([schema.ITEM_SIZES[dtype] for dtype in DType])

# A piece of this many elements is worth a slice of its own; shorter ones are gathered in groups.
_LONG_PIECE = 512
_GROUP = 2048


class Footprint(NamedTuple):
    """`members` × `lines` runs of `run` bytes, `stride` and `ld` bytes apart, and their contents.

    Runs that follow each other with no gap are merged, so a dense operand is one run whatever its
    shape. An *offset* counts bytes in the packed value, in which the runs lie end to end.
    """

    address: int
    run: int
    """0 for an operand that the call does not touch, or whose address is not known."""
    lines: int
    ld: int
    members: int
    stride: int
    dtype: int
    value: int
    """Its row in the trace's value index, or -1."""

    @property
    def size(self) -> int:
        return self.members * self.lines * self.run

    def starts(self) -> Array:
        """The address of each run, in packed order."""
        lines = self.address + self.ld * np.arange(self.lines)
        if self.members == 1:
            return lines
        return np.add.outer(self.stride * np.arange(self.members), lines).ravel()

    def bounds(self) -> Array:
        """The addresses at which a run starts or ends, unsorted."""
        starts = self.starts()
        return np.concatenate((starts, starts + self.run))

    def cut(self, bounds: Array) -> Pieces:
        """Its runs in packed order, split at each of the sorted, distinct addresses `bounds`."""
        starts = self.starts()
        first = bounds.searchsorted(starts, "right")
        counts = bounds.searchsorted(starts + self.run) - first + 1
        segment = ranges(first, counts)
        address = bounds[segment - 1]
        address[counts.cumsum() - counts] = starts
        offset = address + (self.run * np.arange(len(starts)) - starts).repeat(counts)
        return Pieces(segment, address, offset, np.append(offset[1:], self.size) - offset)

    def locate(self, addresses: Array) -> Array:
        """The offset of each address, or -1 for one outside the footprint."""
        order, starts = _sorted_runs(self)
        # Runs have one length, so the last to start also reaches furthest.
        run = starts.searchsorted(addresses, "right") - 1
        within = addresses - starts[run]
        return np.where((run >= 0) & (within < self.run), order[run] * self.run + within, -1)


class Pieces(NamedTuple):
    """Parts of a footprint. Segment i is the memory between bounds i - 1 and i."""

    segment: Array
    address: Array
    offset: Array
    length: Array


class Overlap(NamedTuple):
    """Ranges of memory that two footprints share, as offsets into each and lengths, in bytes."""

    source: Array
    target: Array
    length: Array

    def elements(self, itemsize: int) -> Iterator[tuple[slice | Array, slice | Array]]:
        """Matching indices into the two flat values, a bounded number at a time."""
        table = np.array(self) // itemsize
        long = table[2] >= _LONG_PIECE
        for source, target, length in table[:, long].T.tolist():
            yield slice(source, source + length), slice(target, target + length)
        short = table[:, ~long]
        for first in range(0, short.shape[1], _GROUP):
            sources, targets, lengths = short[:, first : first + _GROUP]
            indices = ranges(sources, lengths)
            yield indices, indices + (targets - sources).repeat(lengths)


def overlap(source: Footprint, target: Footprint) -> Overlap:
    """All that two footprints share. Each byte of the target's value is named at most once."""
    pieces = target.cut(distinct(source.bounds()))
    offsets = source.locate(pieces.address)
    shared = offsets >= 0
    return Overlap(offsets[shared], pieces.offset[shared], pieces.length[shared])


def stored_shapes(trace: Trace, name: str, ids: Array) -> tuple[Array, Array, Array]:
    """The members, lines and run of operand `name` of the calls `ids`, as `Trace.stored` has."""
    calls = trace.calls
    rows, cols = operand_sizes(calls, name, ids)
    by_rows = calls["row_major"][ids] != 0
    if name in ("a", "b"):
        by_rows ^= calls[f"trans_{name}"][ids] != Op.N
    members = np.where(calls[f"{name}_stride"][ids] != 0, calls["batch"][ids], 1)
    return members, np.where(by_rows, rows, cols), np.where(by_rows, cols, rows)


def footprints(trace: Trace, name: str, ids: Array) -> Array:
    """Operand `name` ("a" to "d") of the calls `ids`: a row of `Footprint`'s fields for each.

    Of an operand of unknown type, only the first byte is known to be touched.
    """

    def column(field: str) -> Array:
        return np.asarray(trace.calls[field][ids], np.int64)

    members, lines, run = stored_shapes(trace, name, ids)
    used = (column(f"{name}_used") != 0) & (lines > 0) & (run > 0) & (column("batch") > 0)
    dtype, address, value = (column(f"{name}_{field}") for field in ("type", "address", "value"))
    item = ITEM_SIZES[dtype]
    run *= item
    ld, stride = column(f"{name}_ld") * item, column(f"{name}_stride") * item
    used &= address != 0

    for count, step in ((lines, ld), (members, stride)):
        dense = (step == run) & ((lines == 1) | (count is lines))
        run[dense] *= count[dense]
        count[dense] = 1
        step[count == 1] = 0

    vague = (item == 0) | (lines * members.astype(float) > MAX_RUNS)
    reaches = np.array(((lines - 1) * ld, (members - 1) * stride))[:, vague]
    address[vague] += np.minimum(reaches, 0).sum(axis=0)
    run[vague] = np.maximum(run[vague] + np.abs(reaches).sum(axis=0), 1)
    lines[vague], ld[vague], members[vague], stride[vague] = 1, 0, 1, 0

    held = used & ~vague & (value >= 0)
    held[held] = trace.values["size"][value[held]] == (run * lines * members)[held]
    return np.column_stack(
        (address, run * used, lines, ld, members, stride, dtype, np.where(held, value, -1))
    )


def ranges(starts: Array, counts: Array) -> Array:
    """The concatenation of `range(start, start + count)` for each pair."""
    shifts = (starts - counts.cumsum() + counts).repeat(counts)
    indices: Array = shifts + np.arange(len(shifts))
    return indices


def distinct(numbers: Array) -> Array:
    """As `np.unique`, which hashes integers and is many times slower on nearly sorted ones."""
    ordered = np.sort(numbers)
    return np.concatenate((ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]))


@lru_cache(maxsize=8)
def _sorted_runs(footprint: Footprint) -> tuple[Array, Array]:
    starts = footprint.starts()
    order = starts.argsort(kind="stable")
    return order, starts[order]
