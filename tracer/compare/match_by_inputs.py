"""Pairs calls of one shape and type by their inputs, where their order varies between runs.

A wrong pair would give a wrong error with no sign of it, so any doubt leaves a call unpaired.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Protocol

import numpy as np

from tracer.trace.model import Call
from tracer.trace.reader import Trace
from tracer.trace.schema import Array

MARGIN = 8
"""How many times nearer a partner must be than any other candidate."""
NEAR = 0.1
"""The largest relative distance between the inputs of partners."""
_SAMPLES = 256
_MAX_COMPARISONS = 1 << 30
_BLOCK = 1 << 21
_ROUNDING = 1e-14


class Inputs(Protocol):
    """What is known of the inputs of one run's calls."""

    def identities(self, ids: Array) -> dict[int, Hashable]:
        """For each call whose inputs are known, a key that is equal only if they are."""

    def likenesses(self, ids: Array) -> Array | None:
        """Numbers that are near if the inputs are: by call, part and number. None if unknown."""


@dataclass(frozen=True)
class StoredInputs:
    trace: Trace

    def identities(self, ids: Array) -> dict[int, Hashable]:
        calls = self.trace.calls  # most runs store no values, and a `Call` is slow to make
        ids = ids[(calls["a_value"][ids] >= 0) | (calls["a_used"][ids] == 0)]
        return {
            call.id: (repr((call.alpha, call.beta)), *map(self.trace.digest, call.inputs.values()))
            for call in map(self.trace.call, ids.tolist())
            if all(operand.value >= 0 for operand in call.inputs.values())
        }

    def likenesses(self, ids: Array) -> Array:
        """Each call's scalars, and a sample of each of its inputs."""
        known: dict[int, Array] = {}

        def parts(call: Call) -> Iterator[Array]:
            for scalar in (call.alpha, call.beta):
                yield np.resize([scalar.real, scalar.imag], _SAMPLES)
            for operand in call.inputs.values():
                if operand.value not in known:
                    elements = self.trace.stored(operand).reshape(-1)
                    sample = elements[_sample_indices(len(elements))].astype(complex)
                    known[operand.value] = sample.real + sample.imag
                yield known[operand.value]

        return np.array([list(parts(call)) for call in map(self.trace.call, ids.tolist())])


def pair_by_inputs(run: Inputs, ours: Array, reference: Inputs, theirs: Array) -> dict[int, int]:
    """The partner among `theirs` of each of `ours` that has one beyond doubt."""
    mine, other = _by_inputs(run, ours), _by_inputs(reference, theirs)
    pairs = {key: key for key in mine if key in other}
    complete = sum(map(len, (*mine.values(), *other.values()))) == len(ours) + len(theirs)
    # Where some inputs are not known, the true partner may be among those.
    if complete and len(pairs) < len(mine) and 0 < len(mine) * len(other) <= _MAX_COMPARISONS:
        my_keys, other_keys, taken = list(mine), list(other), set(pairs)
        likenesses = run.likenesses(_firsts(mine)), reference.likenesses(_firsts(other))
        for row, column in _mutually_nearest(*likenesses):
            if my_keys[row] not in taken and other_keys[column] not in taken:
                pairs[my_keys[row]] = other_keys[column]
    # Calls that read the same give the same, so any order among them will do.
    return {
        call: partner
        for key, partner_key in pairs.items()
        if len(mine[key]) == len(other[partner_key])
        for call, partner in zip(mine[key], other[partner_key], strict=True)
    }


def _by_inputs(inputs: Inputs, ids: Array) -> dict[Hashable, list[int]]:
    groups = defaultdict(list)
    for call_id, key in inputs.identities(ids).items():
        groups[key].append(call_id)
    return groups


def _firsts(groups: dict[Hashable, list[int]]) -> Array:
    return np.array([ids[0] for ids in groups.values()])


@cache
def _sample_indices(size: int) -> Array:
    """At random, as an even step could fall on one column."""
    indices = np.random.default_rng(0).choice(size, min(size, _SAMPLES), replace=False)
    return np.resize(indices, _SAMPLES)


def _mutually_nearest(ours: Array | None, theirs: Array | None) -> Iterator[tuple[int, int]]:
    if ours is None or theirs is None:
        return
    if not (np.isfinite(ours).all() and np.isfinite(theirs).all()):
        ours, theirs = (np.nan_to_num(each, posinf=0, neginf=0) for each in (ours, theirs))
    # Each input counts alike, whatever its scale.
    scale = np.abs(theirs).mean(axis=(0, 2), keepdims=True)
    scale[scale == 0] = 1
    ours, theirs = ours / scale, theirs / scale
    forward, backward = _nearest(ours, theirs), _nearest(theirs, ours)
    for row, column in enumerate(forward.tolist()):
        if column >= 0 and backward[column] == row:
            distances = np.linalg.norm(ours[row] - theirs[column], axis=1)
            if (distances <= NEAR * np.linalg.norm(theirs[column], axis=1)).all():
                yield row, column


def _nearest(points: Array, candidates: Array) -> Array:
    """For each point, the candidate that is nearest by the margin, or -1."""
    if len(candidates) == 1:
        return np.zeros(len(points), int)
    points, candidates = (each.reshape(len(each), -1) for each in (points, candidates))
    norms, found = (candidates**2).sum(axis=1), []
    step = max(1, _BLOCK // len(candidates))
    for block in np.split(points, range(step, len(points), step)):
        own = (block**2).sum(axis=1)
        squares = own[:, None] + norms - 2 * block @ candidates.T
        best, second = np.partition(squares, 1, axis=1)[:, :2].T
        clear = MARGIN**2 * np.maximum(best, _ROUNDING * own) < second
        found.append(np.where(clear, squares.argmin(axis=1), -1))
    return np.concatenate(found)
