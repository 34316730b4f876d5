"""Finds one value within another: as a block, a transpose, or members of a batch."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from tracer.abi import DType
from tracer.schema import Array

SEARCHED = (DType.FP32, DType.FP64, DType.COMPLEX64, DType.COMPLEX128)
"""Shorter types have too few different numbers for an element to identify a value."""
MIN_MARKS = 4
_MAX_REPEATS = 8
_TABLE_MASK = (1 << 20) - 1
_PIECE = 1 << 16


class View(NamedTuple):
    """Where a value of (members, lines, run) elements lies in a flat one."""

    start: int
    strides: tuple[int, ...]
    shape: tuple[int, ...]

    def of(self, flat: Array) -> Array:
        return as_strided(
            flat[self.start :], self.shape, [flat.strides[0] * s for s in self.strides]
        )

    def fits(self, size: int) -> bool:
        reach = sum(s * (n - 1) for s, n in zip(self.strides, self.shape, strict=True))
        return 0 <= self.start < size - reach


def find_view(part: Array, whole: Array, places: Iterable[int] | None = None) -> View | None:
    """Where `part` lies in `whole`, bit for bit. Both are in `Trace.stored` form.

    `places` are those at which `whole` has the first mark of `part`, if they are known.
    """
    if not (marked := _marked(part)):
        return None
    flat, first = whole.reshape(-1), [int(i) for i in np.unravel_index(marked[0], part.shape)]
    if places is None:
        places = np.flatnonzero(_keys(flat) == _keys(part)[marked[0]])[:_MAX_REPEATS].tolist()
    _, lines, run = whole.shape
    steps = dict.fromkeys((1, run, lines * run, *part.shape[1:], part.shape[1] * part.shape[2]))

    def holds(view: View, expected: Array) -> bool:
        return view.fits(len(flat)) and view.of(flat).tobytes() == expected.tobytes()

    def strides(place: int, axis: int) -> list[int]:
        """Those with which the line through the mark along one axis is found."""
        line = part[tuple(slice(None) if i == axis else at for i, at in enumerate(first))]
        if len(line) == 1:
            return [0]
        at = first[axis]
        return [s for s in steps if holds(View(place - at * s, (s,), line.shape), line)]

    for place in places:
        for chosen in product(*(strides(place, axis) for axis in range(3))):
            if holds(view := View(place - int(np.dot(first, chosen)), chosen, part.shape), part):
                return view
    return None


class Finder:
    """Says in which of many values each of many parts may lie, with one pass over them."""

    def __init__(self, parts: Iterable[tuple[int, Array]]) -> None:
        """Parts and values are named by numbers of the caller's choice."""
        self._marks = {
            number: _keys(part)[marked].tolist()
            for number, part in parts
            if (marked := _marked(part))
        }
        self._places: dict[int, dict[int, list[int]]] = {
            key: defaultdict(list) for keys in self._marks.values() for key in keys
        }
        self._table = np.zeros(_TABLE_MASK + 1, bool)
        self._table[[key & _TABLE_MASK for key in self._places]] = True
        self._common: set[int] = set()

    def __len__(self) -> int:
        return len(self._marks)

    def scan(self, number: int, value: Array) -> None:
        flat = value.reshape(-1)
        for start in range(0, len(flat), _PIECE):
            keys = _keys(flat[start : start + _PIECE])
            hits = np.flatnonzero(self._table.take(keys & _TABLE_MASK))
            for at, key in zip(hits.tolist(), keys[hits].tolist(), strict=True):
                if key in self._places and key not in self._common:
                    self._places[key][number].append(start + at)
                    if len(self._places[key][number]) > _MAX_REPEATS:
                        self._common.add(key)

    def candidates(self) -> Iterator[tuple[int, dict[int, list[int]]]]:
        """Each part, with the values that hold both its marks and the places of the first."""
        for number, (first, last) in self._marks.items():
            if not {first, last} & self._common:
                firsts, lasts = self._places[first], self._places[last]
                yield number, {each: firsts[each] for each in firsts.keys() & lasts.keys()}


def _keys(value: Array) -> Array:
    """For each element, 32 bits of its real part, which end with the first 23 of the fraction."""
    real = value.reshape(-1).real
    if real.itemsize == 4:
        return real.view(np.uint32)
    return (real.view(np.uint64) >> 29).astype(np.uint32)


def _marked(value: Array) -> list[int]:
    """The indices of two marks, or none if it has too few different ones to rule out chance.

    A mark is a number that needs more than 17 bits, as integers and simple fractions do not.
    """
    flat = value.reshape(-1)
    for keys in map(_keys, (flat[:64], flat)):
        marks = np.flatnonzero(keys & 0x7F)
        found = dict(zip(keys[marks[:256]].tolist(), marks.tolist(), strict=False))
        if len(found) >= MIN_MARKS:
            return [min(found.values()), max(found.values())]
    return []
