"""Shadow memory: which call last wrote each byte of one address space."""

from collections.abc import Iterator

import numpy as np

from tracer.footprint import Footprint, Pieces, distinct
from tracer.schema import Array

_NOBODY = -1
_OUTPUT = 3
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
        self._writers = np.full(len(self._bounds) + 1, _NOBODY, np.int32)
        self._cache: dict[tuple[int, ...], Array] = {}
        self._cached = 0

    def run(self, calls: Array, first: int) -> Iterator[tuple[int, int, list[int], set[int]]]:
        """Plays calls, numbered from `first`, given as their footprints: (calls, A to D, fields).

        Yields (call, operand, footprint, last writers) for each input that a call has written,
        before the reading call's own output is written.
        """
        table = calls.reshape(-1, calls.shape[-1])
        used = np.flatnonzero(table[:, 1] > 0)
        address, run, lines, _, members = table[used].T[:5]
        starts = self._bounds.searchsorted(address, "right")
        stops = self._bounds.searchsorted(address + run) + 1
        columns = (first + used // 4, used % 4, table[used], lines * members == 1, starts, stops)
        for call, operand, row, dense, start, stop in zip(
            *(column.tolist() for column in columns), strict=True
        ):
            segments = slice(start, stop) if dense else self._segments(row)
            if operand == _OUTPUT:
                self._writers[segments] = call
                continue
            writers = self._writers[segments]
            # Shifted bytes are the cheapest test for a sole writer, which is the usual case.
            raw = writers.tobytes()
            if raw[writers.itemsize :] == raw[: -writers.itemsize]:
                found = {writers.item(0)}
            else:
                found = set((writers if len(writers) < 256 else distinct(writers)).tolist())
            found.discard(_NOBODY)
            if found:
                yield call, operand, row, found

    def pieces(self, footprint: Footprint) -> Iterator[tuple[int, Pieces]]:
        """Each last writer of the footprint, with the parts of it that it wrote."""
        pieces = footprint.cut(self._bounds)
        writers = self._writers[pieces.segment]
        order = writers.argsort(kind="stable")
        writers, table = writers[order], np.array(pieces)[:, order]
        changes = ((writers[1:] != writers[:-1]).nonzero()[0] + 1).tolist()
        for start, stop in zip([0, *changes], [*changes, len(order)], strict=True):
            if (writer := int(writers[start])) != _NOBODY:
                yield writer, Pieces(*table[:, start:stop])

    def _segments(self, row: list[int]) -> Array:
        place = tuple(row[:6])
        segments = self._cache.get(place)
        if segments is None:
            if self._cached > _BUDGET:
                self._cache.clear()
                self._cached = 0
            segments = self._cache[place] = Footprint(*row).cut(self._bounds).segment
            self._cached += len(segments) + _ENTRY_COST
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
