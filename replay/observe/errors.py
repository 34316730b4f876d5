"""The errors of an array of any size, and those of its cells that one norm would hide.

Arrays are taken a chunk at a time, so that no copy of one is made in fp64.
"""

import math
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from tracer.trace.metrics import FAILED, ZERO, Metrics, widen
from tracer.trace.schema import Array

_CHUNK = 1 << 16
_LOWEST_POWER, _POWERS = -1073, 2098  # of two, in fp64

_GAP = 8
"""Powers of two with no cell between them, which set smaller cells apart as another quantity."""
_CHANCE = 1e-3
"""A gap counts if n cells of one distribution would leave it with a chance under this over n."""
_SMALL, _MANY, _FEWEST = 1e-2, 0.1, 3
"""Printed numbers under this share of their root mean square are another quantity too, if they are
this share of all and at least so many. Under 1% of normally distributed ones are so small."""
_MOST_SCALES = 6
_WHOLE, _ZEROS = (256, 2**21), 4
"""Whole numbers of these sizes, with so many decimals if printed, may be ids. Smaller ones may be
an image's, and larger ones are often whole in fp32."""

Cells = Callable[[Array, Array], Array]
"""Chooses cells, given a chunk of the result and of the reference."""


def chunks(*arrays: Array) -> Iterator[list[Array]]:
    """Like parts of arrays of one shape, in the order of C."""
    flat = [array.reshape(-1) for array in arrays]
    for start in range(0, max(1, flat[0].size), _CHUNK):
        yield [array[start : start + _CHUNK] for array in flat]


def unequal(x: Array, ref: Array) -> Array:
    """NaN equals NaN."""
    differs = np.asarray(x != ref)
    return differs & ~(np.isnan(x) & np.isnan(ref)) if ref.dtype.kind in "fc" else differs


def count_unequal(result: Array, reference: Array) -> tuple[int, int]:
    """How many cells differ, and the flat index of the first."""
    count, first = 0, -1
    for number, (x, ref) in enumerate(chunks(result, reference)):
        if (differs := unequal(x, ref)).any():
            count += int(np.count_nonzero(differs))
            first = number * _CHUNK + int(differs.argmax()) if first < 0 else first
    return count, first


def error_of(result: Array, reference: Array) -> Metrics:
    """As `tracer.trace.metrics.compare`."""
    return _metrics(_measured(x, ref) for x, ref in chunks(result, reference))


def error_within(result: Array, reference: Array, digits: Array | None, cells: Cells) -> Metrics:
    """The error of some cells, less a unit in the last place of each.

    Any change at all may flip the last digit of a few numbers, which says nothing of its size.
    """

    def measured(x: Array, ref: Array, last: Array | None = None) -> tuple[Array, Array]:
        kept = cells(x, ref) & np.isfinite(ref)
        errors, sizes = _measured(x[kept], ref[kept])
        units = sizes * float(np.finfo(ref.dtype).eps)
        if last is not None:
            units = 4 * units + 10.0 ** last[kept].astype(float)
        return np.maximum(errors - units, 0), sizes

    arrays = (result, reference) if digits is None else (result, reference, digits)
    return _metrics(measured(*each) for each in chunks(*arrays))


def _measured(x: Array, ref: Array) -> tuple[Array, Array]:
    """Each cell's error and size. The error is infinite for a NaN or Inf that only one has."""
    if x.dtype == ref.dtype and x.dtype.kind in "iu" and x.itemsize == 8:  # fp64 has too few digits
        distance = (np.maximum(x, ref) - np.minimum(x, ref)).astype(np.uint64)
        return distance.astype(float), np.abs(widen(ref))
    errors, sizes = np.abs(widen(x) - widen(ref)), np.abs(widen(ref))
    if (odd := ~np.isfinite(errors)).any():
        errors[odd], sizes[odd] = np.where(unequal(x[odd], ref[odd]), np.inf, 0), 0
    return errors, sizes


def _metrics(measured: Iterable[tuple[Array, Array]]) -> Metrics:
    error = size = largest = relative = nonzero = 0.0
    with np.errstate(all="ignore"):
        for errors, sizes in measured:
            if math.isinf(largest := max(largest, float(errors.max(initial=0)))):
                return FAILED
            error, size = math.hypot(error, _norm(errors)), math.hypot(size, _norm(sizes))
            relative += float(np.divide(errors, sizes, out=errors * 0, where=sizes > 0).sum())
            nonzero += int(np.count_nonzero(sizes))
    if not largest:
        return ZERO
    return (
        Metrics(error / size, largest, relative / nonzero) if size else Metrics(1.0, largest, 1.0)
    )


def _norm(sizes: Array) -> float:
    scale = float(sizes.max(initial=0))  # the squares of fp64 data could overflow or vanish
    # Not by a BLAS, whose threads would have to be woken, and would then spin beside a callable's.
    return scale * math.sqrt(np.square(sizes / scale).sum()) if scale else 0.0


def changed_whole_numbers(result: Array, reference: Array, digits: Array | None) -> int:
    """How many cells went from one whole number to another, if that seems to be no chance.

    Ids are stored so when they share an array with fractions, and `np.savetxt` prints them so.
    """
    count, largest_whole, largest_other = 0, 0.0, 0.0
    arrays = (result, reference) if digits is None else (result, reference, digits)
    for x, ref, *last in chunks(*arrays):
        sizes, changed = np.abs(ref), unequal(x, ref)
        whole = changed & (x == np.round(x)) & (ref == np.round(ref)) & (sizes < _WHOLE[1])
        whole &= (last[0] <= -_ZEROS) & np.isfinite(last[0]) if last else True
        count += int(np.count_nonzero(whole))
        largest_whole = float(sizes.max(initial=largest_whole, where=whole))
        largest_other = float(sizes.max(initial=largest_other, where=changed & ~whole))
    return count if largest_whole >= max(_WHOLE[0], 2 * largest_other) else 0


def typical_size(result: Array, reference: Array, cells: Cells | None = None) -> float:
    """The root mean square of the reference's chosen cells."""
    size, count = 0.0, 0
    for x, ref in chunks(result, reference):
        kept = ref[np.isfinite(ref) & (cells(x, ref) if cells else True)]
        size, count = math.hypot(size, _norm(np.abs(widen(kept)))), count + len(kept)
    return size / math.sqrt(count or 1)


def smaller_scales(reference: Array, is_printed: bool) -> list[float]:
    """Sizes, largest first, under which the cells seem to be another quantity than those above.

    An array is taken for one quantity unless its sizes leave a gap. Printed numbers are named by
    guesswork, and so need none.
    """
    counts = np.zeros(_POWERS, int)
    for (ref,) in chunks(reference):
        sizes = np.abs(widen(ref[np.isfinite(ref) & (ref != 0)]))
        counts += np.bincount(np.frexp(sizes)[1] - _LOWEST_POWER, minlength=_POWERS)
    powers = np.flatnonzero(counts)
    counts, found = counts[powers], list[float]()
    while len(powers) > 1 and len(found) < _MOST_SCALES:
        below, total, gaps = np.cumsum(counts)[:-1], counts.sum(), np.diff(powers) - 1
        cuts = (gaps >= _GAP) & (below * gaps >= math.log2(total / _CHANCE))
        if is_printed:
            squares = 4.0 ** (powers - powers[-1])
            is_small = squares[:-1] <= _SMALL**2 * np.average(squares, weights=counts)
            cuts |= is_small & (below >= max(_MANY * total, _FEWEST))
        if not cuts.any():
            break
        last = np.flatnonzero(cuts)[-1]
        found.append(math.ldexp(1, int(powers[last]) + _LOWEST_POWER))
        powers, counts = powers[: last + 1], counts[: last + 1]
    return found
