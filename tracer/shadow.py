"""Shadow memory: which call last wrote each byte of one address space."""

from collections.abc import Iterator

import numpy as np

from tracer.footprint import Footprint, Pieces, distinct
from tracer.schema import Array

_NOBODY = -1
_BUDGET = 1 << 24
"""How many 8-byte words may be cached, or wait to be merged."""
_ENTRY_COST = 64


class Shadow:
    """Keeps one writer for each segment, a range of memory in which no output's run starts or ends.

    So an operation costs as much as the operand has segments, however many calls came before.
    """

    def __init__(self, outputs: Array) -> None:
        """`outputs` are the footprints, as rows, of all that will be written."""
        self._bounds = _bounds(outputs[outputs[:, 1] > 0])
        self._writers = np.full(len(self._bounds) + 1, _NOBODY)
        self._cache: dict[tuple[int, ...], slice | Array] = {}
        self._cached = 0

    def write(self, footprint: Footprint, call: int) -> None:
        self._writers[self._segments(footprint)] = call

    def writers(self, footprint: Footprint) -> set[int]:
        """The calls that were the last to write some byte of the footprint."""
        writers = self._writers[self._segments(footprint)]
        found = set((writers if len(writers) < 256 else distinct(writers)).tolist())
        found.discard(_NOBODY)
        return found

    def pieces(self, footprint: Footprint) -> Iterator[tuple[int, Pieces]]:
        """Each of `writers(footprint)`, with the parts of the footprint that it wrote last."""
        pieces = footprint.cut(self._bounds)
        writers = self._writers[pieces.segment]
        order = writers.argsort(kind="stable")
        writers, table = writers[order], np.array(pieces)[:, order]
        changes = ((writers[1:] != writers[:-1]).nonzero()[0] + 1).tolist()
        for start, stop in zip([0, *changes], [*changes, len(order)], strict=True):
            if (writer := int(writers[start])) != _NOBODY:
                yield writer, Pieces(*table[:, start:stop])

    def _segments(self, footprint: Footprint) -> slice | Array:
        place = footprint[:6]
        segments = self._cache.get(place)
        if segments is None:
            if self._cached > _BUDGET:
                self._cache.clear()
                self._cached = 0
            if footprint.size == footprint.run:
                ends = (footprint.address, footprint.address + footprint.run - 1)
                first, last = self._bounds.searchsorted(ends, "right").tolist()
                segments = slice(first, last + 1)
            else:
                segments = footprint.cut(self._bounds).segment
                self._cached += len(segments)
            self._cache[place] = segments
            self._cached += _ENTRY_COST
        return segments


def _bounds(outputs: Array) -> Array:
    address, run, lines, _, members = outputs.T[:5]
    dense = lines * members == 1
    parts, waiting = [address[dense], (address + run)[dense]], 0
    for place in {tuple(row.tolist()) for row in outputs[~dense, :6]}:
        parts.append(Footprint._make((*place, 0, -1)).bounds())
        waiting += len(parts[-1])
        if waiting > max(_BUDGET, len(parts[0])):
            parts, waiting = [distinct(np.concatenate(parts))], 0
    return distinct(np.concatenate(parts))
